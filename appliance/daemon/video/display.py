"""Sends rendered frames to the display."""

from dataclasses import replace

from appliance.common.concurrency import SupervisedResource
from appliance.common.errors import DeviceError
from appliance.daemon.video.colour_bars import ColourBars
from appliance.daemon.video.device_factories import VideoSink
from appliance.pipeline.frame_output import FrameOutput
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.video.frame import Frame


class DisplayOutput:
    """Renders frames with `pipeline` directly into the sink that `supervisor` keeps open.

    Attributes:
        colour_bars: While active, they replace the video and its markers.
    """

    def __init__(self, supervisor: SupervisedResource[VideoSink], pipeline: FramePipeline) -> None:
        self.colour_bars = ColourBars()
        self._supervisor = supervisor
        self._pipeline = pipeline

    def display_frame(
        self, frame: Frame, output: FrameOutput, clock_text: str, notices: tuple[str, ...]
    ) -> bool:
        """Display `frame` with `output`, `clock_text` and `notices`. Return False if that fails."""
        if not (sink := self._supervisor.resource):
            return False
        if bars := self.colour_bars.get_replacement(frame):
            frame = bars
            output = output._replace(displayed=replace(output.displayed, markers=[]))
        try:
            with sink.open_canvas(frame) as canvas:
                if canvas is not None:
                    self._pipeline.render_frame(frame, canvas, output, clock_text, notices)
        except DeviceError as error:
            self._supervisor.request_reopen(sink, str(error))
            return False
        return True
