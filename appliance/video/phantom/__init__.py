"""The phantom: a synthetic colonoscopy on a video processor's screen, with exact ground truth."""

from collections.abc import Iterator
from dataclasses import replace

from appliance.common.boxes import Box
from appliance.video.frame import Frame
from appliance.video.phantom.screen import ProcessorScreen
from appliance.video.phantom.view import EndoscopeView


class Phantom:
    """A synthetic video with three lesions every 20 s.

    Args:
        seed: With a frame's time, determines its content at any size, rate and format.
        size_wh: The size of the screen.
        fps: The frame rate.
        format: The pixel format, a key of `PLANE_LAYOUTS`.
        duration_s: Limits iteration only: the methods accept any frame number.
    """

    def __init__(
        self,
        seed: int = 0,
        size_wh: tuple[int, int] = (1280, 720),
        fps: float = 30.0,
        format: str = "I420",
        duration_s: float = 20.0,
    ) -> None:
        self.fps, self.duration_s = fps, duration_s
        self._view = EndoscopeView(seed)
        self._screen = ProcessorScreen(size_wh, format)
        self.area = self._screen.area

    def __len__(self) -> int:
        return round(self.duration_s * self.fps)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.render_frame, range(len(self)))

    def render_frame(self, number: int) -> Frame:
        """Return frame `number` in new memory, which the caller may draw on."""
        frame = self._screen.compose_frame(self._view.render_image(number / self.fps))
        return replace(frame, number=number, time_us=round(number * 1e6 / self.fps))

    def get_lesion_boxes(self, number: int) -> dict[int, Box]:
        """Return the screen box of each lesion visible in frame `number`, by lesion ID from 1."""
        width, height = self.area.width, self.area.height
        boxes = {}
        for lesion_id, (x1, y1, x2, y2) in self._view.get_lesion_boxes(number / self.fps).items():
            box = Box(x1 * width, y1 * height, x2 * width, y2 * height)
            boxes[lesion_id] = box.translate_by(self.area.x1, self.area.y1).round_coordinates()
        return boxes
