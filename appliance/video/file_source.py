"""Input of frames from a video file, with the file's own timestamps."""

from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from appliance.common.errors import InputError
from appliance.video.av_frames import convert_av_frame, read_orientation
from appliance.video.frame import Frame

# PyAV 17, the last for Python 3.10, rejects metadata that is not UTF-8. PyAV 19 lacks the option.
METADATA_ARGUMENTS: dict[str, Any] = (
    {"metadata_errors": "replace"} if hasattr(av.container.Container, "metadata_errors") else {}
)
MIN_SIDE, MAX_SIDE = 16, 8192  # in pixels
DEFAULT_FPS = 25
MIN_FRAME_INTERVAL_US = 1000
# A larger timestamp step means that recordings with independent clocks were concatenated.
MAX_BACKWARD_STEP_US, MAX_FORWARD_STEP_US = 1_000_000, 10_000_000
DURATION_TOLERANCE_S = 0.25  # a container's stated duration is approximate


def _open_container(path: Path) -> InputContainer:
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
    try:
        # Without the whitelist, a playlist could name a network address.
        options = {"protocol_whitelist": "file"}
        container: InputContainer = av.open(
            f"file:{path}", "r", options=options, **METADATA_ARGUMENTS
        )
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a video, or is truncated before its index") from error
    return container


def _select_video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    stream = container.streams.best("video")
    if stream is None and container.streams.audio:
        raise InputError(f"{path} is not a video: it has only audio")
    is_image_or_text = (
        container.format.name in ("tty", "image2") or "_pipe" in container.format.name
    )
    if not isinstance(stream, av.VideoStream) or is_image_or_text:
        raise InputError(f"{path} is not a video (for still images, use `endowatch detect`)")
    if stream.disposition & Disposition.attached_pic:
        raise InputError(f"{path} is not a video: it has only a cover image")
    codec = stream.codec_context
    if codec is None:
        raise InputError(f"{path} has video in a codec that cannot be decoded")
    # A dimension of 0 is unknown until the first frame is decoded.
    if any(side and not MIN_SIDE <= side <= MAX_SIDE for side in (codec.width, codec.height)):
        raise InputError(
            f"{path} is {codec.width}x{codec.height}, outside the limits of {MIN_SIDE} to"
            f" {MAX_SIDE} pixels per side"
        )
    return stream


class _TimestampNormalizer:
    """Maps a stream's timestamps to strictly increasing times that start at 0."""

    def __init__(self, fps: float, may_be_concatenated: bool) -> None:
        self._frame_interval_us = round(1e6 / fps)
        self._may_be_concatenated = may_be_concatenated
        self._time_us: int | None = None
        self._offset_us: int | None = None

    def compute_next_time_us(self, timestamp_us: int | None) -> int:
        """Return the time of the next frame, whose `timestamp_us` is None if it has none."""
        if self._time_us is not None and timestamp_us is not None and self._offset_us is not None:
            time_us = timestamp_us - self._offset_us
            if not self._is_discontinuity(time_us - self._time_us):
                self._time_us = max(self._time_us + MIN_FRAME_INTERVAL_US, time_us)
                return self._time_us
        self._time_us = 0 if self._time_us is None else self._time_us + self._frame_interval_us
        self._offset_us = None if timestamp_us is None else timestamp_us - self._time_us
        return self._time_us

    def _is_discontinuity(self, step_us: int) -> bool:
        if step_us < -MAX_BACKWARD_STEP_US:
            return True
        return self._may_be_concatenated and step_us > MAX_FORWARD_STEP_US


class VideoFile:
    """The video file at `path`, as a context manager and an iterable of frames.

    A corrupt or truncated file yields every decodable frame, and then raises `InputError`.
    Frames share memory with the decoder: copy one before drawing on it.

    Attributes:
        fps: The nominal frame rate.
        duration_s: The container's stated duration, or None if it has none.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._container = _open_container(path)
        self._stream = stream = _select_video_stream(self._container, path)
        stream.codec_context.thread_type = "AUTO"
        container_format = self._container.format.name
        self._may_be_concatenated = container_format in ("mpegts", "mpeg")
        # These have an index, and each packet is one frame with its own timestamp.
        has_index = container_format.startswith(("mov,", "matroska"))
        self._is_seekable = has_index and stream.codec_context.name in ("h264", "hevc")
        self.fps = float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)
        duration = self._container.duration
        self.duration_s = duration / av.time_base if duration else None
        aspect = stream.sample_aspect_ratio or Fraction(1)
        self._pixel_aspect = aspect.numerator, aspect.denominator

    def __enter__(self) -> "VideoFile":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        return self.read_frames_from(0)

    def read_frames_from(self, time_s: float) -> Iterator[Frame]:
        """Yield the first frame and all frames from `time_s` on, with their true frame numbers.

        Frames before `time_s` are omitted only where the file's index makes decoding unnecessary.
        """
        number, orientation = 0, None
        normalizer = _TimestampNormalizer(self.fps, self._may_be_concatenated)
        try:
            av_frames, scanned_pts = self._seek_to(time_s)
            for av_frame in av_frames:
                orientation = orientation or read_orientation(av_frame)
                if number == 1:
                    number += bisect_left(scanned_pts, av_frame.pts or 0)
                time_us = normalizer.compute_next_time_us(self._get_timestamp_us(av_frame))
                transfer = self._stream.codec_context.color_trc
                yield convert_av_frame(
                    av_frame, number, time_us, self._pixel_aspect, orientation, transfer
                )
                number += 1
        except (av.FFmpegError, EOFError) as error:
            message = f"{self.path} is truncated or damaged: {number} frames could be read"
            raise InputError(message) from error
        if not number:
            raise InputError(f"{self.path} has no frame that can be decoded")

    def _seek_to(self, time_s: float) -> tuple[Iterator[av.VideoFrame], list[int]]:
        """Return the first frame followed by those from the last key frame before `time_s`.

        Also return the sorted timestamps of the packets scanned, to count the omitted frames.
        """
        av_frames, stream = self._decode_frames(), self._stream
        first = next(av_frames, None) if time_s and self._is_seekable else None
        if first is None:
            return av_frames, []
        if first.pts is None or first.interlaced_frame:  # each field may be a separate packet
            return chain([first], av_frames), []
        target_pts = first.pts + time_s / (stream.time_base or 1)
        key_frame_pts, scanned_pts = first.pts, []
        self._container.seek(first.pts, stream=stream)
        for packet in self._container.demux(stream):
            if packet.pts is None or packet.pts <= first.pts or packet.is_discard:
                continue
            if packet.is_keyframe:
                if packet.pts > target_pts:
                    break
                key_frame_pts = packet.pts
            scanned_pts.append(packet.pts)
        self._container.seek(key_frame_pts, stream=stream)
        start_pts = max(key_frame_pts, first.pts + 1)
        later = dropwhile(lambda av_frame: (av_frame.pts or 0) < start_pts, self._decode_frames())
        return chain([first], later), sorted(scanned_pts)

    def _get_timestamp_us(self, av_frame: av.VideoFrame) -> int | None:
        # AVI stores no presentation times, and with B-frames FFmpeg's estimates are out of order.
        is_avi = self._container.format.name == "avi"
        if av_frame.pts is None or (is_avi and self._stream.codec_context.has_b_frames):
            return None
        return round(av_frame.pts * (self._stream.time_base or 0) * 1_000_000)

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        """Yield every decodable frame, and then raise `EOFError` if any data was lost."""
        end_s, has_decoded, is_damaged = 0.0, False, False
        for packet in self._container.demux():
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None:
                end_s = max(end_s, float((timestamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not self._stream:
                continue
            # FFmpeg also flags the packet at a concatenation point as corrupt.
            if packet.is_corrupt and not self._may_be_concatenated:
                is_damaged = True
                continue
            try:
                for av_frame in self._stream.decode(packet):
                    has_decoded = True
                    yield av_frame
            except av.InvalidDataError:
                is_damaged |= has_decoded  # a valid recording can begin between two key frames
        tolerance_s = max(DURATION_TOLERANCE_S, 2 / self.fps)
        ends_early = 0 < end_s < (self.duration_s or 0) - tolerance_s
        if is_damaged or (ends_early and not self._may_be_concatenated):
            raise EOFError
