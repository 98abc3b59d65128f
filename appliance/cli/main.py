"""The `endowatch` command. Exit status: 0 for success, 1 if a check failed, 2 for invalid input."""

import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import typer

from appliance import __version__
from appliance.common.errors import EndowatchError

INVALID_INPUT_EXIT_CODE = 2

# Each command is the module of that name, whose `run_command` is a function or a Typer group.
COMMANDS = {
    "demo": "Process a synthetic colonoscopy. Start here.",
    "replay": "Find and mark polyps in a video or a directory of videos.",
    "detect": "Find polyps in still images.",
    "scene": "Tell whether images are from inside the body, and their light mode.",
    "run": "Run the appliance: live capture, display and sound.",
    "doctor": "Diagnose this appliance and suggest fixes.",
    "score": "Score markers against ground truth, by ENDOTEST's rules.",
    "tune": "Find better marker settings from a journal and annotations.",
    "read-markers": "Extract another system's markers from a screen recording.",
    "to-cvat": "Convert markers to a CVAT file, as a basis for annotation.",
    "cleansing": "Grade bowel cleansing in images, directories and videos.",
    "cleansing-fit": "Fit a cleansing profile to your annotations and grades.",
    "cleansing-agreement": "Compare cleansing grades with readers' grades.",
    "report": "Write a printable page for each procedure in a journal.",
    "latency": "Measure an appliance's latency externally.",
    "setup": "Name an appliance, and set or reset its passphrase.",
    "ctl": "Configure and query an appliance, over serial or locally.",
    "export": "Create an audit bundle from a journal.",
    "verify": "Verify an audit bundle.",
    "show": "Report what an appliance displayed at a given time.",
    "fleet": "Merge bundles into Parquet tables.",
}


def _get_command_name(arguments: list[str]) -> str:
    return next((argument for argument in arguments if not argument.startswith("-")), "")


def _import_command(name: str) -> Any:
    return import_module(f"appliance.cli.{name.replace('-', '_')}").run_command


def _build_app(selected_name: str) -> typer.Typer:
    """Import only the selected command, so that help is fast and a laptop needs no drivers."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.callback()
    def _declare_global_options(
        version: bool = typer.Option(False, "--version", help="Show the version."),
    ) -> None:
        """Real-time polyp detection for colonoscopy. Not a certified medical device."""

    for name, summary in COMMANDS.items():
        if name != selected_name:
            app.command(name, short_help=summary)(lambda: None)
            continue
        command = _import_command(name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run(arguments: list[str]) -> int:
    """Run the command line `arguments` and return the exit status.

    An expected error is printed as one line on standard error, without a traceback.
    """
    if arguments[:1] == ["--version"]:
        print(__version__)
        return 0
    arguments = arguments or ["--help"]
    try:
        app = _build_app(_get_command_name(arguments))
        return app(arguments, prog_name="endowatch", standalone_mode=False) or 0
    except EndowatchError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except typer.TyperException as error:
        message = error.format_message()
    print("endowatch:", " ".join(message.splitlines()), file=sys.stderr)
    return INVALID_INPUT_EXIT_CODE


def prepare_process(arguments: list[str]) -> None:
    """Configure a process that exists only to run the command line `arguments`."""
    # The matrices are tiny, so NumPy's BLAS threads would only spin and compete with the video.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Objects created by imports are never freed. Scanning them for garbage takes a fifth of a short
    # command's time, and would later delay a live frame.
    gc.disable()
    name = _get_command_name(arguments)
    if name in COMMANDS:
        with suppress(EndowatchError, OSError):  # `run` gets the same error, and reports it
            _import_command(name)
    gc.freeze()
    gc.enable()


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows uses a legacy code page
        sys.stdout.reconfigure(errors="backslashreplace")
    prepare_process(sys.argv[1:])
    sys.exit(run(sys.argv[1:]))
