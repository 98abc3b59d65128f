"""The demo's report: the procedure report, and the markers beside the phantom's lesions."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from appliance.audit.manifest import ExportSelection
from appliance.audit.procedure_log import MarkerTrack
from appliance.audit.summary_reader import ProcedureSummaryReader
from appliance.journal.reading import iter_displayed_frames, read_records
from appliance.journal.store import get_procedure_path
from appliance.records.events import FrameBlock, ToneRecord
from appliance.records.frame_events import DetectionResult
from appliance.reports.procedure import ProcedureSheet, render_procedure_page
from appliance.reports.procedure_images import MarkerView, create_marker_images
from appliance.video.phantom import Phantom


class PresenceInterval(NamedTuple):
    """An uninterrupted interval in which lesion or marker `number` was visible."""

    number: int
    start_s: float
    end_s: float


def _find_presence_intervals(
    numbers_by_frame: Iterable[tuple[int, Iterable[int]]], fps: float
) -> list[PresenceInterval]:
    finished: list[PresenceInterval] = []
    active: dict[int, PresenceInterval] = {}
    for frame_number, numbers in numbers_by_frame:
        previous, active = active, {}
        for number in numbers:
            start_s = previous.pop(number).start_s if number in previous else frame_number / fps
            active[number] = PresenceInterval(number, start_s, (frame_number + 1) / fps)
        finished += previous.values()
    return sorted([*finished, *active.values()])


def render_demo_page(
    journal_directory: Path, phantom: Phantom, seed: int, truth_sha256: str
) -> str:
    """Return the HTML report of the replay of `phantom` in `journal_directory`.

    The page states the phantom's `seed`, and `truth_sha256`, the hash of its ground-truth file.
    """
    reader = ProcedureSummaryReader(journal_directory)
    (row,) = reader.select_procedures(ExportSelection())
    summary = reader.read_summary(row)
    records = list(read_records(get_procedure_path(journal_directory, summary.number)))
    latest_records = {record.kind: record for record in records}
    frames = list(iter_displayed_frames(records))
    blocks = (record for record in records if isinstance(record, FrameBlock))
    events = (event for block in blocks for event in block.events)
    areas = [event.area for event in events if isinstance(event, DetectionResult)]

    def render_view(track: MarkerTrack) -> MarkerView:
        frame, marker = max(track.appearances, key=lambda appearance: appearance[1].score)
        return MarkerView(phantom.render_frame(frame.frame), areas[-1], marker.box)

    lesions_by_frame = ((index, phantom.get_lesion_boxes(index)) for index in range(len(phantom)))
    tracks_by_frame = ((frame.frame, [each.track for each in frame.markers]) for frame in frames)
    return render_procedure_page(
        [ProcedureSheet(summary, create_marker_images(summary.markers, render_view))],
        "demo.html",
        seed=seed,
        duration_s=phantom.duration_s,
        fps=phantom.fps,
        frame_count=len(frames),
        truth_sha256=truth_sha256,
        lesions=_find_presence_intervals(lesions_by_frame, phantom.fps),
        markers=_find_presence_intervals(tracks_by_frame, phantom.fps),
        tones=[record for record in records if isinstance(record, ToneRecord)],
        startup=latest_records["started"],
        settings=latest_records["settings"],
        model=latest_records["model"],
        video=latest_records["video"],
    )
