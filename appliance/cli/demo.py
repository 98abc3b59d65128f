"""The `demo` command."""

from hashlib import sha256
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import SetOption, WholeScreenOption
from appliance.cli.replay import OutputDirectoryOption, RealtimeOption, replay_and_report
from appliance.common.errors import InputError
from appliance.procedure.commands import ScheduledCommand
from appliance.records.enums import ProcedureCommand
from appliance.reports.demo import render_demo_page
from appliance.settings.parsing import read_settings
from appliance.video.phantom import Phantom
from appliance.video.phantom.ground_truth import format_ground_truth_csv

# Each command with its time, as a fraction of the phantom's duration.
DEMO_COMMANDS: tuple[tuple[float, ProcedureCommand], ...] = (
    (0.05, "caecum"),
    (0.35, "segment"),
    (0.65, "segment"),
    (0.95, "end"),
)


def run_command(
    output_directory: OutputDirectoryOption,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the synthetic colon.")] = 2,
    realtime: RealtimeOption = False,
    whole_screen: WholeScreenOption = False,
    assignments: SetOption = None,
) -> None:
    """Replay a synthetic colonoscopy.

    Writes overlay.mp4, markers.csv, journal/, truth.csv and report.html.
    """
    settings = read_settings(None, assignments or ())
    phantom = Phantom(seed)
    truth_csv = format_ground_truth_csv(phantom).encode()
    truth_path, report_path = output_directory / "truth.csv", output_directory / "report.html"
    has_previous_demo = _is_demo_output(truth_path, report_path)
    if truth_path.exists() and not has_previous_demo and truth_path.read_bytes() != truth_csv:
        raise InputError(f"{truth_path} was not written by a demo: move it, or change --out")

    commands = [
        ScheduledCommand(round(fraction * phantom.duration_s * 1e6), name)
        for fraction, name in DEMO_COMMANDS
    ]
    existing_directories = set(output_directory.glob("*/"))
    try:
        replay_and_report(
            phantom,
            phantom.fps,
            phantom.duration_s,
            settings,
            output_directory,
            realtime=realtime,
            whole_screen=whole_screen,
            commands=commands,
        )
    finally:  # if the previous results were archived, their ground truth goes with them
        for archived_report in output_directory.glob(f"*/{report_path.name}"):
            if has_previous_demo and archived_report.parent not in existing_directories:
                truth_path.rename(archived_report.with_name(truth_path.name))
    if not truth_path.exists():
        with truth_path.open("xb") as file:
            file.write(truth_csv)
    truth_sha256 = sha256(truth_csv).hexdigest()
    page = render_demo_page(output_directory / "journal", phantom, seed, truth_sha256)
    report_path.write_text(page, encoding="utf-8")
    print(f"Open {report_path} to watch it.")


def _is_demo_output(truth_path: Path, report_path: Path) -> bool:
    """Return whether a demo wrote `truth_path`, whose hash is then in `report_path`."""
    if not (truth_path.exists() and report_path.is_file()):
        return False
    return sha256(truth_path.read_bytes()).hexdigest().encode() in report_path.read_bytes()
