"""Capture and display through GStreamer, as two independent pipelines."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from appliance.common.errors import DeviceError
from appliance.daemon.video.gst_formats import (
    SUPPORTED_FORMATS_FIELD,
    format_caps,
    get_buffer_planes,
    parse_caps,
)
from appliance.devices.fragment import PipelineFragment
from appliance.devices.gstreamer import Gst, GstPipeline, GstVideo
from appliance.video.frame import Frame

STALL_TIMEOUT_S = 1.0
MODE_SET_TIMEOUT_S = 4.0  # the first frame waits for the monitor's link, or for a window to open
MAX_SEQUENCE_GAP = 1000  # a larger jump in the buffer numbers is not a count of dropped frames


class GstSource:
    """A `VideoSource` that captures from the GStreamer elements of `fragment`.

    Attributes:
        pipeline: The capture pipeline.
        dropped_count: The number of frames that were replaced before they were read.
    """

    def __init__(self, fragment: PipelineFragment) -> None:
        self.dropped_count = 0
        self.pipeline = GstPipeline(
            f"{fragment.description} ! decodebin ! videoconvert ! appsink name=end sync=false"
            " max-buffers=1 drop=true enable-last-sample=false"
            f' caps="video/x-raw,{SUPPORTED_FORMATS_FIELD};'
            f' video/x-raw(format:Interlaced),{SUPPORTED_FORMATS_FIELD}"'
        )
        self._fragment = fragment
        self._app_sink = self.pipeline.app_element
        self._is_live = self.pipeline.open_devices()
        # Without `sync`, a source that is not live, such as a file, runs as fast as it can be read.
        self._app_sink.set_property("sync", not self._is_live)
        self.pipeline.start()
        self._caps: Any = None
        self._sequence_number = -1

    @contextmanager
    def read_frame(self, timeout_s: float) -> Iterator[Frame | None]:
        """Provide the newest frame as a view of its buffer, or None after `timeout_s`."""
        sample = self._app_sink.try_pull_sample(int(timeout_s * Gst.SECOND))
        if sample is None:
            self.pipeline.check_health()
            if self._app_sink.is_eos():
                raise DeviceError("the stream ended")
            yield None
            return
        if self._caps is None or not self._caps.is_equal(sample.get_caps()):
            self._caps = sample.get_caps()
            self._frame_template, self._video_info = parse_caps(self._caps)
        buffer = sample.get_buffer()
        self._count_dropped_frames(buffer.offset)
        with buffer.map(Gst.MapFlags.READ) as mapped:
            yield self._wrap_buffer(buffer, mapped.data)

    def check_health(self) -> None:
        """Raise `DeviceError` if the pipeline or the device has failed."""
        # This also empties the bus, on which capture cards post a warning for each lost frame run.
        self.pipeline.check_health()
        self._fragment.check_health()

    def close(self) -> None:
        """Stop capturing and release the device."""
        self.pipeline.close()

    def _count_dropped_frames(self, sequence_number: int) -> None:
        gap = sequence_number - self._sequence_number  # only live sources number their buffers
        if self._is_live and self._sequence_number >= 0 and 0 < gap < MAX_SEQUENCE_GAP:
            self.dropped_count += gap - 1
        self._sequence_number = sequence_number

    def _wrap_buffer(self, buffer: Any, memory: Any) -> Frame | None:
        template, video_meta = self._frame_template, GstVideo.buffer_get_video_meta(buffer)
        try:
            planes = get_buffer_planes(memory, template.format, self._video_info, video_meta)
        except (TypeError, ValueError):  # the buffer is short if a cable is unplugged mid-frame
            return None
        if len(planes[0]) < self._video_info.height:  # the buffer is a single field
            planes = tuple(plane.repeat(2, axis=0) for plane in planes)
        return replace(template, planes=planes, time_us=self._get_capture_time_us(buffer))

    def _get_capture_time_us(self, buffer: Any) -> int:
        now_ns = time.monotonic_ns()
        captured_ns = self._app_sink.get_base_time() + buffer.pts
        # Only a live source gives the time of capture, and some leave the timestamp unset.
        return int(captured_ns if self._is_live and captured_ns <= now_ns else now_ns) // 1000


class GstSink:
    """A `VideoSink` that displays through the GStreamer elements of `fragment`.

    Attributes:
        pipeline: The display pipeline.
    """

    def __init__(self, fragment: PipelineFragment) -> None:
        self.pipeline = GstPipeline(
            "appsrc name=end is-live=true format=time do-timestamp=true max-bytes=0 max-buffers=1"
            f" leaky-type=downstream ! {fragment.description}"
        )
        self._fragment = fragment
        self._app_source = self.pipeline.app_element
        self.pipeline.start()
        self._caps_text = ""
        self._stall_start_s = time.monotonic() + MODE_SET_TIMEOUT_S

    @contextmanager
    def open_canvas(self, frame: Frame) -> Iterator[Frame]:
        """Provide a buffer in the format of `frame`, which is displayed when the context exits."""
        self.pipeline.check_health()
        self._update_caps(frame)
        buffer = Gst.Buffer.new_allocate(None, self._video_info.size, None)
        with buffer.map(Gst.MapFlags.READ | Gst.MapFlags.WRITE) as mapped:
            planes = get_buffer_planes(mapped.data, frame.format, self._video_info)
            yield replace(frame, planes=planes)
        if not self._app_source.get_current_level_buffers():
            self._stall_start_s = max(self._stall_start_s, time.monotonic())
        elif time.monotonic() - self._stall_start_s > STALL_TIMEOUT_S:
            raise DeviceError("video output stalled")
        self._app_source.push_buffer(buffer)

    def check_health(self) -> None:
        """Raise `DeviceError` if the device has failed."""
        self._fragment.check_health()

    def close(self) -> None:
        """Finish the stream and release the device."""
        self.pipeline.send_end_of_stream()
        self.pipeline.close()

    def _update_caps(self, frame: Frame) -> None:
        caps_text = format_caps(frame)
        if caps_text != self._caps_text:
            self._caps_text = caps_text
            caps = Gst.Caps.from_string(caps_text)
            self._video_info = GstVideo.VideoInfo.new_from_caps(caps)
            self._app_source.set_caps(caps)
