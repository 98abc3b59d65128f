"""Output to an H.264 file, with optional audio, that preserves frame timestamps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from appliance.video.av_frames import (
    COLOUR_MATRICES,
    FULL_RANGE,
    LIMITED_RANGE,
    PIXEL_FORMATS,
    get_plane_views,
)
from appliance.video.frame import Frame

FFMPEG_FORMATS = {format: ffmpeg_name for ffmpeg_name, format in PIXEL_FORMATS.items()}
FFMPEG_MATRICES = {matrix: code_point for code_point, matrix in COLOUR_MATRICES.items()}
TIME_BASE_S = Fraction(1, 90_000)
ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "20"}
LOW_LATENCY_OPTIONS = {"tune": "zerolatency", "threads": "1", "g": "60"}


def _get_colour_tags(frame: Frame) -> tuple[int, int]:
    """Return FFmpeg's colour matrix and range for the encoded form of `frame`."""
    if frame.format in ("RGB", "BGR"):
        return FFMPEG_MATRICES["bt709"], LIMITED_RANGE
    return FFMPEG_MATRICES[frame.matrix], FULL_RANGE if frame.full_range else LIMITED_RANGE


class VideoWriter:
    """Encodes frames to `path`, at the nominal rate `fps`.

    A nonzero `sample_rate` adds a mono audio stream. With `low_latency` no frame is buffered, so
    that a power cut loses as little as possible.
    """

    def __init__(
        self, path: Path, fps: float, sample_rate: int = 0, low_latency: bool = False
    ) -> None:
        container_options = {"flush_packets": "1"} if low_latency else {}
        self._container = av.open(f"file:{path}", "w", options=container_options)
        encoder_options = ENCODER_OPTIONS | (LOW_LATENCY_OPTIONS if low_latency else {})
        frame_rate = Fraction(fps).limit_denominator(1001)
        self._video = self._container.add_stream("libx264", frame_rate, encoder_options)
        self._video.codec_context.time_base = TIME_BASE_S
        self._audio = (
            self._container.add_stream("aac", sample_rate, layout="mono") if sample_rate else None
        )
        self._has_video_format = False
        self._last_pts = -1
        self.audio_sample_count = 0

    def set_video_format(self, frame: Frame) -> None:
        """Give the video the size and colour properties of `frame`, unless it already has some.

        The first frame does this, so it is needed only if audio is written before that.
        """
        if self._has_video_format:
            return
        self._has_video_format = True
        codec = self._video.codec_context
        codec.width, codec.height = frame.width & ~1, frame.height & ~1
        codec.sample_aspect_ratio = Fraction(*frame.pixel_aspect)
        codec.colorspace, codec.color_range = _get_colour_tags(frame)

    @contextmanager
    def open_canvas(self, frame: Frame) -> Iterator[Frame]:
        """Yield an uninitialized frame with the properties of `frame`, and encode it on exit."""
        if frame.width % 2 or frame.height % 2:
            canvas = frame.empty_like()
            yield canvas
            self.write(canvas)
        else:  # drawing in the encoder's own memory avoids a copy
            av_frame = av.VideoFrame(frame.width, frame.height, FFMPEG_FORMATS[frame.format])
            yield replace(frame, planes=get_plane_views(av_frame, frame.format))
            self._encode_frame(av_frame, frame)

    def write(self, frame: Frame) -> None:
        """Encode `frame`, without its last row or column if the height or width is odd."""
        # H.264 in 4:2:0 needs even dimensions. Cropping keeps the other pixels' coordinates.
        width, height = frame.width & ~1, frame.height & ~1
        av_frame = av.VideoFrame(width, height, FFMPEG_FORMATS[frame.format])
        targets = get_plane_views(av_frame, frame.format)
        for target, plane in zip(targets, frame.planes, strict=True):
            target[:] = plane[: target.shape[0], : target.shape[1]]
        self._encode_frame(av_frame, frame)

    def write_audio(self, samples: NDArray[np.float32]) -> None:
        """Append the mono `samples` to the audio stream, if the file has one."""
        if self._audio and len(samples):
            audio_frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            audio_frame.sample_rate = self._audio.codec_context.sample_rate
            audio_frame.pts = self.audio_sample_count
            self.audio_sample_count += len(samples)
            self._container.mux(self._audio.encode(audio_frame))

    def close(self) -> None:
        """Flush the encoders and close the file."""
        if self._last_pts >= 0:
            self._container.mux(self._video.encode(None))
            if self._audio:
                self._container.mux(self._audio.encode(None))
        self._container.close()

    def _encode_frame(self, av_frame: av.VideoFrame, frame: Frame) -> None:
        """Encode the pixels of `av_frame` with the timestamp and colour properties of `frame`."""
        if av_frame.format.is_rgb:
            av_frame = av_frame.reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range=LIMITED_RANGE
            )
        av_frame.colorspace, av_frame.color_range = _get_colour_tags(frame)
        self.set_video_format(frame)
        self._last_pts = max(self._last_pts + 1, round(frame.time_us / 1e6 / TIME_BASE_S))
        av_frame.pts, av_frame.time_base = self._last_pts, TIME_BASE_S
        self._container.mux(self._video.encode(av_frame))
