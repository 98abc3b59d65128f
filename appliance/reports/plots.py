"""The style that all plots share, in a report or in a file."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

PLOT_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#59636d")
FIGURE_WIDTH_INCHES = 9
MAX_LABEL_LENGTH = 30
MATPLOTLIB_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label can contain dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "endowatch",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def _create_styled_figure(height_inches: float) -> Iterator[Figure]:
    with matplotlib.rc_context(MATPLOTLIB_STYLE), warnings.catch_warnings():
        # A glyph that Matplotlib's font lacks is drawn by the browser's fonts.
        warnings.filterwarnings("ignore", "Glyph")
        yield Figure((FIGURE_WIDTH_INCHES, height_inches), layout="constrained")


@contextmanager
def create_svg_figure(height_inches: float, svg: io.BytesIO) -> Iterator[Figure]:
    """Yield a figure of `height_inches`, and write it to `svg` on exit."""
    with _create_styled_figure(height_inches) as figure:
        yield figure
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})


@contextmanager
def create_file_figure(height_inches: float, path: Path, dpi: int) -> Iterator[Figure]:
    """Yield a figure of `height_inches`, and save it to `path` at `dpi` on exit."""
    with _create_styled_figure(height_inches) as figure:
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=dpi)


def encode_svg_data_url(svg: io.BytesIO) -> str:
    """Return the contents of `svg` as a data URL."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def truncate_label(name: str) -> str:
    """Return the printable characters of `name`, with the middle elided if it is too long."""
    label = "".join(filter(str.isprintable, name))
    if len(label) <= MAX_LABEL_LENGTH:
        return label
    half_length = MAX_LABEL_LENGTH // 2
    return f"{label[: half_length - 1]}…{label[-half_length:]}"
