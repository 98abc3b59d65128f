"""The result of processing one frame."""

from typing import NamedTuple

from appliance.alerts.progress import ProcedureProgress
from appliance.common.boxes import Box
from appliance.procedure.lifecycle import ProcedureBoundary
from appliance.records.enums import SystemState
from appliance.records.events import Record
from appliance.records.frame_events import DisplayedFrame

PipelineRecord = Record | ProcedureBoundary


class FrameOutput(NamedTuple):
    """What one frame displays, and what it adds to the journal.

    Attributes:
        displayed: The markers, and whether an alert was due.
        state: The system state.
        progress: The cleansing gauge, the withdrawal time and the reply to the last command.
        notices: Lines for the status strip.
        result_count: The number of detection results so far, which animates the status strip.
        area: The picture area of the last result, or None before the first.
        is_recordable: Whether `area` was detected and shows the inside of the body. Any other
            part of the video can identify the patient, and must not be recorded.
        records: The journal records and procedure boundaries since the previous frame, in order.
    """

    displayed: DisplayedFrame
    state: SystemState
    progress: ProcedureProgress
    notices: tuple[str, ...]
    result_count: int
    area: Box | None
    is_recordable: bool
    records: list[PipelineRecord]
