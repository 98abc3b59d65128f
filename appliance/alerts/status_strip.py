"""The status strip: system state, time, activity indicator, usage notice and procedure progress."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from appliance.alerts.overlay import Rgb, fill_box, get_line_width
from appliance.alerts.progress import NO_PROGRESS, CleansingGauge, ProcedureProgress
from appliance.common.boxes import Box
from appliance.records.enums import StateName, SystemState
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import ColourMatrix, Frame, Pixels

USAGE_NOTICE = "Colon only. Research use."
BLACK, GREY, WHITE = (0, 0, 0), (45, 45, 48), (235, 235, 235)
AMBER, RED = (255, 190, 0), (200, 20, 20)
BAR_BACKGROUND, ORANGE, BLUE = (105, 105, 110), (224, 130, 20), (142, 195, 222)
GRADE_COLOURS = (ORANGE, ORANGE, BLUE, BLUE)
STATE_COLOURS: dict[StateName, Rgb] = {"off": RED, "no signal": RED, "slow": AMBER, "paused": AMBER}
MAX_NOTE_LENGTH = 44
MAX_FONT_REDUCTIONS = 5  # small glyphs have integer sizes, so one reduction can be insufficient
LINE_ASPECT = 10  # a line's preferred width, in line heights
MIN_MARGIN_FRACTION = 0.7  # of that width, for the strip to use a side margin
INDICATOR_POSITION_COUNT, RESULTS_PER_INDICATOR_STEP = 12, 4

PixelEncoding = tuple[str, ColourMatrix, bool]  # a frame's format, matrix and full_range


class _GaugeBar(NamedTuple):
    filled_fraction: float
    colour: Rgb


class _StripLine(NamedTuple):
    text: str
    background: Rgb = GREY
    bar: _GaugeBar | None = None  # drawn below the text


class _RenderedStrip(NamedTuple):
    line_boxes: list[Box]
    bounds: Box
    planes: list[Pixels]
    indicator_boxes: list[Box]  # the successive positions of the activity indicator


def draw_status_strip(
    frame: Frame,
    area: Box,
    state: SystemState,
    clock: str,
    notes: tuple[str, ...],
    result_count: int,
    progress: ProcedureProgress = NO_PROGRESS,
) -> list[Box]:
    """Draw the strip, and return the box of each line. Nothing is drawn on a very small frame.

    Args:
        frame: The frame to draw on.
        area: The picture area, which the strip avoids if there is a margin.
        state: The system state.
        clock: The time to show beside the state.
        notes: Warnings, one per line.
        result_count: The number of detection results so far. The activity indicator moves only
            when it increases.
        progress: The procedure's progress.
    """
    lines = _build_lines(state, clock, notes, progress)
    strip = _render_strip(frame.bounds, area, lines, (frame.format, frame.matrix, frame.full_range))
    if strip is None:
        return []
    for cells, plane in zip(frame.crop_planes(strip.bounds), strip.planes, strict=True):
        cells[:] = plane[: len(cells)]  # a long column extends beyond a short screen
    position = result_count // RESULTS_PER_INDICATOR_STEP % INDICATOR_POSITION_COUNT
    fill_box(frame, strip.indicator_boxes[position], WHITE)
    return strip.line_boxes


def draw_area_corners(frame: Frame, area: Box) -> None:
    """Draw the corners of `area` on `frame`, to show a technician which pixels are analysed."""
    line_width = get_line_width(frame)
    x1, y1, x2, y2 = (int(edge) & ~1 for edge in area)
    for width, height in ((8 * line_width, line_width), (line_width, 8 * line_width)):
        for x in (x1, x2 - width):
            for y in (y1, y2 - height):
                fill_box(frame, Box(x, y, x + width, y + height), WHITE)


@lru_cache(maxsize=4)
def _build_lines(
    state: SystemState, clock: str, notes: tuple[str, ...], progress: ProcedureProgress
) -> tuple[_StripLine, ...]:
    title = "DETECTION OFF" if state.name == "off" else state.name.upper()
    lines = [
        _StripLine(f"{title}  {clock}", STATE_COLOURS.get(state.name, GREY)),
        _StripLine(USAGE_NOTICE),
        _StripLine(_truncate_note(state.cause), AMBER),
    ]
    if progress.gauge:
        lines.append(_build_gauge_line(progress.gauge))
    lines.append(_StripLine(progress.withdrawal_label))
    lines += [_StripLine(_truncate_note(note), AMBER) for note in notes]
    lines.append(_StripLine(progress.message, WHITE))
    return tuple(line for line in lines if line.text)


def _build_gauge_line(gauge: CleansingGauge) -> _StripLine:
    if gauge.clean is None or gauge.grade is None:
        return _StripLine(gauge.label)
    bar = _GaugeBar(round(gauge.clean, 2), GRADE_COLOURS[gauge.grade])
    return _StripLine(gauge.label, GREY, bar)


def _truncate_note(note: str) -> str:
    """Keep the end of `note`, where an error states its cause. The journal has the whole text."""
    return note if len(note) <= MAX_NOTE_LENGTH else "..." + note[3 - MAX_NOTE_LENGTH :]


@lru_cache(maxsize=4)
def _render_strip(
    screen: Box, area: Box, lines: tuple[_StripLine, ...], encoding: PixelEncoding
) -> _RenderedStrip | None:
    """Return all `lines` as one image, which seldom changes, or None if `screen` is too small."""
    line_height = 2 * max(7, round(screen.height / 68))
    if screen.height < 8 * line_height or screen.width < 16 * len(lines):
        return None
    boxes = _compute_line_boxes(screen, area, line_height, len(lines))
    first = boxes[0]
    stacking_axis = 1 if first.y1 == boxes[1].y1 else 0
    tiles = [_render_line(line, int(first.width), line_height, encoding).planes for line in lines]
    step = int(first.width) // INDICATOR_POSITION_COUNT & ~1
    indicator = Box(first.x1, first.y2 - 2 * (1 + line_height // 24), first.x1 + step, first.y2)
    return _RenderedStrip(
        boxes,
        first.compute_union(boxes[-1]),
        [np.concatenate(planes, stacking_axis) for planes in zip(*tiles, strict=True)],
        [indicator.translate_by(step * index, 0) for index in range(INDICATOR_POSITION_COUNT)],
    )


def _compute_line_boxes(screen: Box, area: Box, height: int, line_count: int) -> list[Box]:
    """Lay the lines out in the wider side margin if they fit, and otherwise along an edge."""
    width = LINE_ASPECT * height
    left_margin, right_margin = area.x1, screen.x2 - area.x2
    margin = max(left_margin, right_margin)
    if margin >= MIN_MARGIN_FRACTION * width:
        width = min(width, int(margin) & ~1)
        x = 0 if left_margin >= right_margin else (int(screen.x2) & ~1) - width
        # Below the patient's details, which video processors print at the top, and above the inset.
        y = int(screen.y2 * 0.4) & ~1
        return [Box(x, y + i * height, x + width, y + (i + 1) * height) for i in range(line_count)]
    width = min(width, int(screen.x2) // line_count & ~1)
    y = 0 if area.y1 > screen.y2 - area.y2 else (int(screen.y2) & ~1) - height
    return [Box(i * width, y, (i + 1) * width, y + height) for i in range(line_count)]


@lru_cache(maxsize=32)
def _render_line(line: _StripLine, width: int, height: int, encoding: PixelEncoding) -> Frame:
    image = np.full((height, width, 3), line.background, np.uint8)
    font, font_scale, thickness = cv2.FONT_HERSHEY_SIMPLEX, height / 46, 1 + height // 48
    max_text_width = width - height / 2
    for _ in range(MAX_FONT_REDUCTIONS):
        (text_width, _), _ = cv2.getTextSize(line.text, font, font_scale, thickness)
        if text_width <= max_text_width:
            break
        font_scale *= min(0.97, max_text_width / text_width)
    if line.bar:
        bar = image[height * 8 // 10 : -1, height // 4 : width - height // 4]
        bar[:] = BAR_BACKGROUND
        bar[:, : round(line.bar.filled_fraction * bar.shape[1])] = line.bar.colour
    origin = (height // 4, height * (6 if line.bar else 7) // 10)
    text_colour = BLACK if line.background in (AMBER, WHITE) else WHITE
    cv2.putText(image, line.text, origin, font, font_scale, text_colour, thickness, cv2.LINE_AA)
    return convert_rgb_to_frame(image, *encoding)
