"""Reading and grading of an image file, a directory of images or a video."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.profile import Method
from appliance.cleansing.segments import WHOLE_VIDEO, VideoSegment
from appliance.cleansing.series import FramePosition, MeasurementSeries
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.video.frame import Frame
from appliance.video.image_files import (
    IMAGE_SUFFIXES,
    describe_unsupported_format,
    find_images,
    read_image,
)
from appliance.video.picture_area import PictureAreaTracker, get_still_image_area


class RecordingFrame(NamedTuple):
    """A decoded `frame`, with its `position` in the recording and its picture `area`."""

    position: FramePosition
    frame: Frame
    area: Box


def is_video_path(path: Path) -> bool:
    """Return whether `path` is neither a directory nor a file with an image extension."""
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return False
    return not describe_unsupported_format(path)


class CleansingRecording:
    """The frames at `path` that lie within `segments`, and their measurements.

    `area` overrides the detection of the picture area. Read errors are collected in `errors`, so
    that one bad file does not discard the results of the others. `progress` goes from 0 to 1.
    """

    def __init__(
        self, path: Path, segments: Sequence[VideoSegment] = (WHOLE_VIDEO,), area: Box | None = None
    ) -> None:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        try:
            self._image_paths = [] if is_video_path(path) else find_images([path])
        except InputError as error:
            raise InputError(f"{error}; pass each video as a separate argument") from error
        if self._image_paths and not all(segment.is_unbounded for segment in segments):
            raise InputError(f"{path} is not a video, so it has no times or segments")
        self.path = path
        self.segments = segments
        self.series_by_method: dict[Method, MeasurementSeries] = {}
        self.errors: list[str] = []
        self.progress = 0.0
        self._area = area

    @property
    def is_single_image(self) -> bool:
        """Whether `path` is one image file."""
        return self._image_paths == [self.path]

    def measure_frames(self, graders: Sequence[CleansingGrader]) -> Iterator[RecordingFrame]:
        """Yield each frame after adding its measurements by `graders` to `series_by_method`.

        The graders must have the same profile, because each frame is preprocessed once.
        """
        self.series_by_method = {grader.method: MeasurementSeries(grader) for grader in graders}
        for item in self._read_images() if self._image_paths else self._read_video():
            preprocessed = graders[0].preprocess_frame(item.frame, item.area)
            for series in self.series_by_method.values():
                measurement = series.grader.measure_preprocessed(preprocessed)
                series.frames.append((item.position, measurement))
            yield item

    def _validate_area(self, frame: Frame) -> None:
        if self._area and not self._area.is_within(frame.bounds):
            size = f"{frame.width}×{frame.height} pixels"
            raise InputError(f"--area is outside {self.path}, which is {size}")

    def _read_images(self) -> Iterator[RecordingFrame]:
        for index, image_path in enumerate(self._image_paths):
            self.progress = index / len(self._image_paths)
            try:
                frame = read_image(image_path)
                self._validate_area(frame)
            except (InputError, OSError) as error:
                self.errors.append(str(error))
                continue
            position = FramePosition(image_path, index, None)
            yield RecordingFrame(position, frame, get_still_image_area(frame, self._area))

    def _read_video(self) -> Iterator[RecordingFrame]:
        from appliance.video.file_source import VideoFile  # FFmpeg is slow to import.

        area_tracker = PictureAreaTracker(self._area)
        start_s = min(segment.start_s for segment in self.segments)
        end_s = max(segment.end_s for segment in self.segments)
        time_s = 0.0
        try:
            with VideoFile(self.path) as video:
                for frame in video.read_frames_from(start_s):
                    time_s = frame.time_us / 1e6
                    if time_s >= end_s:
                        return
                    self.progress = time_s / min(end_s, video.duration_s or end_s)
                    if any(segment.contains_time(time_s) for segment in self.segments):
                        self._validate_area(frame)
                        position = FramePosition(self.path, frame.number, time_s)
                        yield RecordingFrame(position, frame, area_tracker.update_area(frame))
        except InputError as error:
            # The hint about still images refers to other commands.
            self.errors.append(str(error).partition(" (for still images")[0])
            return
        for segment in reversed(self.segments):
            if overrun := segment.describe_overrun(time_s):
                self.errors.append(f"{self.path} ends at {time_s:.1f} s, and {overrun}")
                break
