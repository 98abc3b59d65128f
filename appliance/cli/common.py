"""Options, output functions and progress bars that several commands share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from appliance.common.errors import InputError

ItemT = TypeVar("ItemT")

ConfigOption = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A setting for this run only: detection.preset=quiet."
    ),
]
ModelOption = Annotated[
    Path | None, typer.Option("--model", help="large, small, or a YOLOv5 file: ONNX or TFLite.")
]
WholeScreenOption = Annotated[
    bool,
    typer.Option("--whole-screen", help="Do not redact the output. It can then show a name."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def require_linux() -> None:
    """Raise `InputError` on any other operating system."""
    if sys.platform != "linux":
        raise InputError("the appliance runs on Linux only; `endowatch replay` works anywhere")


def track_progress(
    items: Iterable[ItemT],
    title: str,
    total: float | None,
    position: Callable[[ItemT], float] | None = None,
) -> Iterator[ItemT]:
    """Yield `items`, and show a progress bar with `title` if standard error is a terminal.

    `position(item)` is the progress out of `total`. By default it is the number of items yielded.
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        for item_count, item in enumerate(items, 1):
            yield item
            progress.update(task, completed=position(item) if position else item_count)


def print_notes(notes: Sequence[str]) -> None:
    """Print each distinct one of `notes` on standard error."""
    for note in dict.fromkeys(notes):
        print("Note:", note, file=sys.stderr)
