"""The writer of `overlay.mp4`: the redacted video with markers, status strip and tones."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from appliance.alerts.tones import SAMPLE_RATE
from appliance.common.formatting import format_minutes_seconds
from appliance.pipeline.frame_output import FrameOutput
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.pipeline.renderer import FrameRenderer
from appliance.video.file_sink import VideoWriter
from appliance.video.frame import Frame
from appliance.video.redaction import DelayedFrame, Redaction, VideoRedactor


class OverlayWriter:
    """Encodes the frames and the tones of `pipeline` to the file `path`, at the nominal `fps`.

    The frames are redacted unless `whole_screen` is set.
    """

    def __init__(self, path: Path, fps: float, pipeline: FramePipeline, whole_screen: bool) -> None:
        self._writer = VideoWriter(path, fps, SAMPLE_RATE)
        self._mixer = pipeline.mixer
        self._settings = pipeline.snapshot.active
        self._renderer = FrameRenderer()
        self._redactor: VideoRedactor[FrameOutput] = VideoRedactor(self._settings.video.area)
        self._whole_screen = whole_screen

    def write_audio_before(self, frame: Frame) -> None:
        """Write the mixer's samples up to the timestamp of `frame`."""
        self._writer.set_video_format(frame)  # the audio is ahead of the delayed frames
        end_sample = frame.time_us * SAMPLE_RATE // 1_000_000
        while (missing_count := end_sample - self._writer.audio_sample_count) > 0:
            self._writer.write_audio(self._mixer.read(min(missing_count, SAMPLE_RATE)))

    def write_frame(self, frame: Frame, output: FrameOutput) -> None:
        """Write `frame` with its `output`, as soon as its redaction is known."""
        if self._whole_screen:
            self._encode_frame(frame, output, None)
        else:
            self._encode_delayed_frames(self._redactor.add_frame(frame, output))

    def close(self) -> None:
        """Write the delayed frames and the rest of the last tone, and close the file."""
        with closing(self._writer):
            self._encode_delayed_frames(self._redactor.flush_frames())
            self._writer.write_audio(self._mixer.read_remaining())

    def _encode_delayed_frames(self, delayed_frames: Iterable[DelayedFrame[FrameOutput]]) -> None:
        for delayed in delayed_frames:
            self._encode_frame(delayed.frame, delayed.context, delayed.redaction)

    def _encode_frame(self, frame: Frame, output: FrameOutput, redaction: Redaction | None) -> None:
        with self._writer.open_canvas(frame) as canvas:
            self._renderer.copy_frame(frame, canvas, self._settings)
            if redaction is not None:
                redaction.blank_frame(canvas)
            clock_text = format_minutes_seconds(frame.time_us / 1e6)
            self._renderer.draw_overlay(canvas, output, self._settings, clock_text, ())
