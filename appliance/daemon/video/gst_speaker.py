"""One audio stream that is always open, because opening a device for each tone clips the tone."""

import time
from typing import Any

from appliance.alerts.tones import SAMPLE_RATE, ToneMixer
from appliance.common.errors import DeviceError
from appliance.devices.fragment import PipelineFragment
from appliance.devices.gstreamer import Gst, GstPipeline

BLOCK_SAMPLE_COUNT = SAMPLE_RATE // 100
STALL_TIMEOUT_S = 1.0


class GstSpeaker:
    """Streams the samples of `mixer` to the GStreamer elements of `fragment`."""

    def __init__(self, fragment: PipelineFragment, mixer: ToneMixer) -> None:
        self._fragment = fragment
        self._mixer = mixer
        self._pipeline = GstPipeline(
            f"appsrc name=end format=time caps=audio/x-raw,format=F32LE,rate={SAMPLE_RATE},"
            "channels=1,layout=interleaved ! audioconvert ! audioresample"
            f" ! {fragment.description}",
            use_device_clock=True,
        )
        self._block_count = 0
        self._last_block_s = time.monotonic()
        mixer.discard_tones()  # a tone from before the device opened would be misleading
        self._handler_id = self._pipeline.app_element.connect("need-data", self._push_block)
        self._pipeline.start()

    def check_health(self) -> None:
        """Raise `DeviceError` if the pipeline or the device has failed, or requests no samples."""
        self._pipeline.check_health()
        self._fragment.check_health()
        if time.monotonic() - self._last_block_s > STALL_TIMEOUT_S:
            raise DeviceError("audio output stalled")

    def close(self) -> None:
        """Stop the stream and release the device."""
        self._pipeline.app_element.disconnect(self._handler_id)
        self._pipeline.close()

    def _push_block(self, app_source: Any, _requested_bytes: int) -> None:
        buffer = Gst.Buffer.new_wrapped(self._mixer.read(BLOCK_SAMPLE_COUNT).tobytes())
        buffer.duration = BLOCK_SAMPLE_COUNT * Gst.SECOND // SAMPLE_RATE
        buffer.pts = self._block_count * buffer.duration
        self._block_count += 1
        self._last_block_s = time.monotonic()
        app_source.push_buffer(buffer)
