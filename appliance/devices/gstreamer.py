"""GStreamer from the distribution's packages. Importing this module initializes it."""

import ctypes
from typing import Any

from appliance.common.errors import DeviceError


class GStreamerMissingError(DeviceError, ImportError):
    """GStreamer or its Python bindings are not installed."""


try:
    import gi

    # GStreamer loads libunwind. Unless GCC's unwinder is loaded first, a C++ library that is loaded
    # later, such as OpenVINO, mixes the two and crashes at its first exception.
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    gi.require_version("Gst", "1.0")
    gi.require_version("GstApp", "1.0")
    gi.require_version("GstVideo", "1.0")
    from gi.repository import GLib, Gst, GstApp, GstVideo
except (ImportError, ValueError) as error:
    raise GStreamerMissingError(
        "GStreamer is missing: install python3-gi and python3-gst-1.0"
    ) from error

Gst.init(None)

__all__ = ["Gst", "GstApp", "GstPipeline", "GstVideo"]

END_OF_STREAM_TIMEOUT_NS = 500_000_000


class GstPipeline:
    """The pipeline for a gst-launch `description`. Its failures raise `DeviceError`.

    `app_element` is its appsrc or appsink, which `description` must name `end`. Unless
    `use_device_clock` is set, timestamps use CLOCK_MONOTONIC and so match `time.monotonic`.
    """

    def __init__(self, description: str, use_device_clock: bool = False) -> None:
        try:
            self._pipeline = Gst.parse_launch_full(description, None, Gst.ParseFlags.FATAL_ERRORS)
        except GLib.Error as error:
            raise DeviceError(error.message) from error
        if not use_device_clock:
            self._pipeline.use_clock(Gst.SystemClock.obtain())
        self._bus = self._pipeline.get_bus()
        self.app_element: Any = self._pipeline.get_by_name("end")

    def open_devices(self) -> bool:
        """Enter the PAUSED state, which opens the devices. Return whether the pipeline is live."""
        return bool(self._set_state(Gst.State.PAUSED) == Gst.StateChangeReturn.NO_PREROLL)

    def start(self) -> None:
        """Enter the PLAYING state."""
        self._set_state(Gst.State.PLAYING)

    def check_health(self) -> None:
        """Raise `DeviceError` if an element has posted an error."""
        if message := self._bus.pop_filtered(Gst.MessageType.ERROR):
            raise DeviceError(message.parse_error()[0].message.splitlines()[0])

    def send_end_of_stream(self) -> None:
        """End the appsrc's stream and wait briefly for the sink to drain, which a file needs."""
        self.app_element.end_of_stream()
        message_types = Gst.MessageType.EOS | Gst.MessageType.ERROR
        self._bus.timed_pop_filtered(END_OF_STREAM_TIMEOUT_NS, message_types)

    def close(self) -> None:
        """Enter the NULL state, which releases the devices."""
        self._pipeline.set_state(Gst.State.NULL)

    def _set_state(self, state: Any) -> Any:
        result = self._pipeline.set_state(state)
        if result == Gst.StateChangeReturn.FAILURE:
            try:
                self.check_health()  # raises the element's own error, if it posted one
                raise DeviceError("the pipeline failed to start")
            finally:
                self.close()
        return result
