"""Draws a frame's output on a copy of the frame."""

from appliance.alerts.overlay import MARKER_COLOURS, draw_marker
from appliance.alerts.status_strip import draw_area_corners, draw_status_strip
from appliance.pipeline.frame_output import FrameOutput
from appliance.settings.schema import Settings
from appliance.video.frame import Frame
from appliance.video.interlacing import Deinterlacer, InterlaceDetector

CORNERS_DURATION_US = 2_000_000


class FrameRenderer:
    """Deinterlaces the frames of one video, and draws the status strip and the markers."""

    def __init__(self) -> None:
        self._interlace_detector = InterlaceDetector()
        self._deinterlacer = Deinterlacer()
        self._corners_end_us = 0

    def show_area_corners(self, start_us: int) -> None:
        """Draw the corners of the picture area for `CORNERS_DURATION_US` from `start_us`."""
        self._corners_end_us = start_us + CORNERS_DURATION_US

    def copy_frame(self, frame: Frame, canvas: Frame, settings: Settings) -> None:
        """Copy `frame` to `canvas`, deinterlaced according to `settings.video.fields`."""
        field_order = settings.video.fields
        if field_order == "auto":
            field_order = self._interlace_detector.detect_field_order(frame)
        self._deinterlacer.copy_frame(frame, canvas, field_order)

    def draw_overlay(
        self,
        canvas: Frame,
        output: FrameOutput,
        settings: Settings,
        clock_text: str,
        notices: tuple[str, ...],
    ) -> None:
        """Draw `output` on `canvas`, with `clock_text` and further `notices` in the status strip.

        The markers have the colour in `settings`, and are drawn last so that nothing covers them.
        """
        area = output.area or canvas.bounds
        if output.displayed.time_us < self._corners_end_us:
            draw_area_corners(canvas, area)
        lines = output.notices + notices
        draw_status_strip(
            canvas, area, output.state, clock_text, lines, output.result_count, output.progress
        )
        for marker in output.displayed.markers:
            draw_marker(canvas, marker.box, MARKER_COLOURS[settings.overlay.colour])
