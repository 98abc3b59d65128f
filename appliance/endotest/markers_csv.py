"""Formatting of `markers.csv`, which has a row for each displayed marker."""

from collections.abc import Sequence

from appliance.common.boxes import Box
from appliance.records.frame_events import DisplayedFrame

HEADER = "frame,time_ms,track,x1,y1,x2,y2,score\n"
SCREEN_HEADER = HEADER.replace("\n", ",kind,read_from,read_to,resolution\n")


def format_marker_rows(displayed_frame: DisplayedFrame, line_end: str = "\n") -> str:
    """Return a CSV row for each marker of `displayed_frame`, each followed by `line_end`."""
    return "".join(
        f"{displayed_frame.frame},{displayed_frame.time_us / 1000:.3f},{track},"
        f"{x1:g},{y1:g},{x2:g},{y2:g},{score:g}{line_end}"
        for track, (x1, y1, x2, y2), score in displayed_frame.markers
    )


def format_screen_markers(displayed_frames: Sequence[DisplayedFrame], screen: Box) -> str:
    """Return a complete `markers.csv` for `displayed_frames` that were read from `screen`.

    Four extra columns give `score` the marker kind, the range of frames and the resolution.
    """
    first_frame, last_frame = displayed_frames[0].frame, displayed_frames[-1].frame
    line_end = f",seen on screen,{first_frame},{last_frame},{screen.x2:g}x{screen.y2:g}\n"
    rows = (format_marker_rows(displayed_frame, line_end) for displayed_frame in displayed_frames)
    return SCREEN_HEADER + "".join(rows)
