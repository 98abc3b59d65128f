"""Detection of interlaced video, and deinterlacing for a progressive display."""

import cv2
import numpy as np

from appliance.video.frame import FieldOrder, Frame, Pixels

INTERLACED_HEIGHTS = (480, 486, 576, 1080)
CHECK_INTERVAL_FRAMES = 12
SUSPECTED_CHECK_INTERVAL_FRAMES = 3  # while there is some evidence of combing
INTERLACED_EVIDENCE = 3  # each combed frame adds 1
# Combing is visible only during fast motion, so a frame without it subtracts little.
EVIDENCE_DECAY = 0.05
SAMPLED_COLUMN_COUNT = 24
MOTION_THRESHOLD = 10  # in 8-bit levels; a smaller change is noise


def has_combing(frame: Frame) -> bool:
    """Return whether the lines of `frame` differ more from adjacent lines than from the next ones.

    In a progressive image the adjacent lines are the more similar.
    """
    plane = frame.planes[0]
    column_step = max(1, plane.shape[1] // SAMPLED_COLUMN_COUNT)
    channels = frame.layout[0].channels
    luma_index = max(channels.find("Y"), channels.find("G"))
    lines = plane[:, ::column_step, luma_index].astype(np.int16)
    doubled = 2 * lines[2:-2]
    other_field_difference = np.abs(lines[1:-3] + lines[3:-1] - doubled).mean()
    same_field_difference = np.abs(lines[:-4] + lines[4:] - doubled).mean()
    return bool(other_field_difference > 1.2 * same_field_difference + 0.4)


class InterlaceDetector:
    """Detects interlacing from combing too, since many capture cards flag it as progressive."""

    def __init__(self) -> None:
        self._evidence = 0.0
        self._height = 0

    def detect_field_order(self, frame: Frame) -> FieldOrder:
        """Add `frame`, the next of the video, to the evidence, and return its field order."""
        if frame.height != self._height:
            self._height, self._evidence = frame.height, 0
        if frame.field_order != "progressive" or frame.height not in INTERLACED_HEIGHTS:
            return frame.field_order
        interval = SUSPECTED_CHECK_INTERVAL_FRAMES if self._evidence else CHECK_INTERVAL_FRAMES
        if self._evidence < INTERLACED_EVIDENCE and frame.number % interval == 0:
            change = 1 if has_combing(frame) else -EVIDENCE_DECAY
            self._evidence = max(0.0, self._evidence + change)
        return "top-first" if self._evidence >= INTERLACED_EVIDENCE else "progressive"


class Deinterlacer:
    """A motion-adaptive deinterlacer that copies the later field unchanged, so it adds no delay.

    The earlier field is interpolated only where it differs from the previous frame's. Otherwise
    the video processor's text would lose its thin strokes.
    """

    def __init__(self) -> None:
        self._previous_fields: list[Pixels] = []

    def copy_frame(self, frame: Frame, canvas: Frame, field_order: FieldOrder) -> None:
        """Copy `frame` to `canvas`, deinterlacing it unless `field_order` is progressive."""
        if field_order == "progressive":
            frame.copy_to(canvas)
            return
        later_row = 1 if field_order == "top-first" else 0
        for target, plane in zip(canvas.planes, frame.planes, strict=True):
            field = plane[later_row::2]
            target[0], target[-1], target[later_row::2] = field[0], field[-1], field
            interpolated = target[later_row + 1 :: 2][: len(field) - 1]
            cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0, interpolated)
        self._restore_static_pixels(frame, canvas, earlier_row=1 - later_row)

    def _restore_static_pixels(self, frame: Frame, canvas: Frame, earlier_row: int) -> None:
        fields = [plane[earlier_row::2] for plane in frame.planes]
        if [field.shape for field in fields] != [field.shape for field in self._previous_fields]:
            self._previous_fields = [field.copy() for field in fields]
            return
        for target, field, previous in zip(
            canvas.planes, fields, self._previous_fields, strict=True
        ):
            # In place: new arrays of this size cost more in page faults than all the arithmetic.
            change = cv2.absdiff(field, previous, previous)
            _, static_mask = cv2.threshold(
                change, MOTION_THRESHOLD, 255, cv2.THRESH_BINARY_INV, change
            )
            cv2.copyTo(field, static_mask, target[earlier_row::2])
            previous[:] = field
