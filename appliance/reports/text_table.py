"""A table of formatted text, for the terminal and for HTML pages."""

from typing import NamedTuple

REDIRECTED_WIDTH = 200  # characters, so that rows are not wrapped in a file or a pipe


class TextTable(NamedTuple):
    """A `title`, `header` and `rows`, with an explanatory `caption` and a warning `caveat`."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    caveat: str | None = None


def print_table(table: TextTable) -> None:
    """Print `table` on standard output. Its text is never interpreted as Rich markup."""
    # Rich is slow to import, and is not needed for `--json`.
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (
        Column(Text(title), justify="right" if index else "left", overflow="fold")
        for index, title in enumerate(table.header)
    )
    rich_table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in table.rows:
        rich_table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = REDIRECTED_WIDTH
    console.print(Text(table.title, "bold"))
    console.print(rich_table)
    for footnote in (table.caption, table.caveat):
        if footnote:
            console.print(Text(footnote, "dim"))
    console.print()
