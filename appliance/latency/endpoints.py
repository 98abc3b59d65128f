"""The rig's video output, video input and audio input, all timed on the monotonic clock.

Unlike the appliance's own devices, they never drop data. GStreamer timestamps each buffer on
arrival, so the time that it waits for Python does not count as delay.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from appliance.alerts.tones import AudioSamples
from appliance.common.errors import DeviceError
from appliance.devices.catalogue import prepare_device
from appliance.devices.fragment import quote_property_value
from appliance.devices.gstreamer import Gst, GstPipeline, GstVideo
from appliance.latency.shared_memory_link import AUDIO_CAPS, MAX_BUFFERED_FRAMES
from appliance.latency.video_mode import RigVideoMode
from appliance.video.frame import Pixels

ALSA_PERIOD_US = 10_000
MAX_BUFFERED_AUDIO_BLOCKS = 1000


class ReceivedFrame(NamedTuple):
    """A YUYV `plane` and its arrival time. `plane` is None if the buffer is too small."""

    plane: Pixels | None
    arrived_ns: int


class RigVideoOutput:
    """Sends frames in `mode` to the sink `device_name`.

    Frames are drawn in the sink's own memory and pushed on the caller's thread, so that there is no
    copy and no queue between the send timestamp and the device.
    """

    def __init__(self, device_name: str, mode: RigVideoMode) -> None:
        self._mode = mode
        self._buffer: Any = None
        # A kms sink returns at the page flip. The wait for it varies by up to a frame between runs.
        self._waits_for_page_flip = device_name.partition(":")[0] == "kms"
        sink = prepare_device("sink", device_name).description
        self._pipeline = GstPipeline(f"identity name=end ! {sink}")
        self._pipeline.start()
        self._pad = self._pipeline.app_element.get_static_pad("sink")
        caps = Gst.Caps.from_string(mode.caps)
        segment = Gst.Segment()
        segment.init(Gst.Format.TIME)
        self._pad.send_event(Gst.Event.new_stream_start("rig"))
        self._pad.send_event(Gst.Event.new_caps(caps))
        self._pad.send_event(Gst.Event.new_segment(segment))
        self._allocator = self._query_allocator(caps)

    def _query_allocator(self, caps: Any) -> Any:
        """Return the sink's allocator, or None for the default one."""
        query = Gst.Query.new_allocation(caps, False)
        if not (self._pad.query(query) and query.get_n_allocation_params()):
            return None
        allocator = query.parse_nth_allocation_param(0)[0]
        # The OpenGL allocator, which a window may offer, cannot allocate plain bytes.
        if allocator and allocator.flags & Gst.AllocatorFlags.CUSTOM_ALLOC:
            return None
        return allocator

    @contextmanager
    def open_canvas(self) -> Iterator[Pixels]:
        """Yield the writable YUYV plane of the next frame."""
        self._buffer = Gst.Buffer.new_allocate(self._allocator, self._mode.frame_bytes, None)
        with self._buffer.map(Gst.MapFlags.READ | Gst.MapFlags.WRITE) as mapped:
            yield np.ndarray(self._mode.plane_shape, np.uint8, mapped.data)

    def send_frame(self) -> int:
        """Send the frame that was last drawn, and return the send time in nanoseconds."""
        buffer, self._buffer = self._buffer, None
        buffer.pts = max(0, time.monotonic_ns() - self._pipeline.app_element.get_base_time())
        sent_ns = time.monotonic_ns()  # Read last, because each call above may wait for a thread.
        if self._pad.chain(buffer) != Gst.FlowReturn.OK:
            self._pipeline.check_health()
            raise DeviceError("the sink does not accept frames")
        return time.monotonic_ns() if self._waits_for_page_flip else sent_ns

    def close(self) -> None:
        """Stop the pipeline and release the device."""
        self._pipeline.close()


class _BufferReceiver:
    def __init__(self, source_description: str, caps: str, max_buffers: int) -> None:
        self._pipeline = GstPipeline(
            f"{source_description} ! appsink name=end sync=false async=false"
            f" enable-last-sample=false max-buffers={max_buffers} caps={quote_property_value(caps)}"
        )
        self._pipeline.start()

    def _pull_buffer(self, timeout_s: float) -> tuple[Any, int] | None:
        """Return the next buffer and its arrival time in nanoseconds, or None after `timeout_s`."""
        sink = self._pipeline.app_element
        sample = sink.try_pull_sample(int(timeout_s * Gst.SECOND))
        if sample is None:
            self._pipeline.check_health()
            if sink.is_eos():
                raise DeviceError("the stream ended")
            return None
        buffer = sample.get_buffer()
        if buffer.pts == Gst.CLOCK_TIME_NONE:
            raise DeviceError("the buffers have no timestamps; set do-timestamp=true")
        return buffer, sink.get_base_time() + buffer.pts

    def close(self) -> None:
        """Stop the pipeline and release the device."""
        self._pipeline.close()


class RigVideoInput(_BufferReceiver):
    """Receives frames from the source `device_name`, converted to the size and format of `mode`."""

    def __init__(self, device_name: str, mode: RigVideoMode) -> None:
        self._mode = mode
        source = prepare_device("source", device_name).description
        super().__init__(
            f"{source} ! decodebin ! videoscale ! videoconvert",
            f"video/x-raw,format=YUY2,width={mode.width},height={mode.height},colorimetry=bt709",
            MAX_BUFFERED_FRAMES,
        )

    @contextmanager
    def read_frame(self, timeout_s: float) -> Iterator[ReceivedFrame | None]:
        """Yield the next frame, or None after `timeout_s`. Its plane is valid only in the block."""
        pulled = self._pull_buffer(timeout_s)
        if pulled is None:
            yield None
            return
        buffer, arrived_ns = pulled
        mode = self._mode
        meta = GstVideo.buffer_get_video_meta(buffer)
        offset, stride = (meta.offset[0], meta.stride[0]) if meta else (0, 2 * mode.width)
        if buffer.get_size() < offset + stride * mode.height:
            yield ReceivedFrame(None, arrived_ns)
            return
        with buffer.map(Gst.MapFlags.READ) as mapped:
            yield ReceivedFrame(
                np.ndarray(mode.plane_shape, np.uint8, mapped.data, offset, (stride, 4, 1)),
                arrived_ns,
            )


class RigAudioInput(_BufferReceiver):
    """Receives audio from `device_name`: an ALSA device, or `gst:` followed by a source."""

    def __init__(self, device_name: str) -> None:
        if device_name.startswith("gst:"):
            source = device_name.removeprefix("gst:")
        else:
            source = (
                f"alsasrc device={quote_property_value(device_name)}"
                f" latency-time={ALSA_PERIOD_US} provide-clock=false"
            )
        description = f"{source} ! audioconvert ! audioresample"
        super().__init__(description, AUDIO_CAPS, MAX_BUFFERED_AUDIO_BLOCKS)

    def read_blocks(self) -> Iterator[tuple[AudioSamples, int]]:
        """Yield each block received since the last call, with its start time in nanoseconds."""
        while pulled := self._pull_buffer(0):
            buffer, start_ns = pulled
            yield np.frombuffer(buffer.extract_dup(0, buffer.get_size()), np.float32), start_ns
