"""The query behind `show`: what an appliance displayed at a given time."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

from appliance.audit.appliance_log import ApplianceEvent, ApplianceLog, DaemonRun
from appliance.audit.appliance_rows import format_runtime
from appliance.audit.bundle_index import (
    BundleReference,
    group_bundles_by_journal,
    select_procedure_source,
)
from appliance.audit.manifest import APPLIANCE_MEMBER
from appliance.audit.outages import find_outages
from appliance.audit.procedure_log import UNRECORDED_STATE, ProcedureLog, ProcedureRun
from appliance.audit.time_query_answer import (
    ActiveFault,
    DisplayedMarker,
    NearbyMarker,
    NearbyTone,
    PointInTimeAnswer,
)
from appliance.common.errors import InputError
from appliance.common.time_zones import get_time_zone
from appliance.journal.chain import read_links
from appliance.journal.clock import EPOCH, HEARTBEAT_INTERVAL_S, BootTimestamp
from appliance.journal.reading import iter_displayed_frames
from appliance.journal.signing import compute_fingerprint
from appliance.records import events
from appliance.records.frame_events import DisplayedFrame
from appliance.records.notes import MUTE_NOTE, UNMUTE_NOTE

# A longer time without a frame is a gap in the journal.
MAX_FRAME_AGE_US = 1_000_000
PROCEDURE_BOUNDARY_KINDS = ("opened", "closed")


def _parse_query_time(text: str, time_zone: tzinfo) -> datetime:
    """Return the time in `text`, which is in `time_zone` unless it has an offset."""
    # Python 3.10 accepts no Z, and only three or six decimals.
    iso_text = re.sub(r"[zZ]$", "+00:00", text.strip())
    iso_text = re.sub(r"[.,](\d+)", lambda match: "." + match[1].ljust(6, "0")[:6], iso_text)
    message = f'--at takes a time such as "2027-01-31 09:41:30", not {text!r}'
    try:
        time = datetime.fromisoformat(iso_text)
    except ValueError as error:
        raise InputError(message) from error
    if ":" not in iso_text or not 1970 <= time.year < 2200:
        raise InputError(message)
    if time.tzinfo:
        return time
    first, second = (time.replace(tzinfo=time_zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        offsets = f"{first.isoformat()[-6:]} or {second.isoformat()[-6:]}"
        raise InputError(f"the UTC offset of {time_zone} changed at {text}; add {offsets}")
    return first


def _find_frame(path: Path, run: ProcedureRun, time_us: int) -> DisplayedFrame | None:
    """Return the frame of `run` that was on the screen at frame timestamp `time_us`."""
    sequences = {
        block.sequence
        for block in run.blocks
        if block.first_us <= time_us <= block.last_us + MAX_FRAME_AGE_US
    }
    links = (link for link in read_links(path, "frames") if link.sequence in sequences)
    frames = iter_displayed_frames(link.entry.record for link in links)
    recent_frames = [frame for frame in frames if 0 <= time_us - frame.time_us <= MAX_FRAME_AGE_US]
    return recent_frames[-1] if recent_frames else None


def _has_certainly_ended(run: DaemonRun, timestamp: BootTimestamp) -> bool:
    """Return whether `run` had ended at `timestamp`, rather than being between heartbeats."""
    silence_us = timestamp.monotonic_us - run.last_activity_us
    return silence_us > 0 and (run.stopped_cleanly or silence_us > HEARTBEAT_INTERVAL_S * 1e6)


class PointInTimeQuery:
    """A query of one journal's `bundles`, newest first. It verifies those that it reads.

    `time_text` is the time, and nearby markers and tones are listed for `window_s` on each side.
    """

    def __init__(self, bundles: list[BundleReference], time_text: str, window_s: float) -> None:
        self._bundles = bundles
        self._window_us = round(window_s * 1e6)
        self._verified_paths: set[Path] = set()
        self._newest_full = next(bundle for bundle in bundles if bundle.manifest.selection.records)
        self._verify_once(self._newest_full)
        with self._newest_full.extract_member(APPLIANCE_MEMBER) as path:
            self._log = ApplianceLog(path)
        self._time_zone = get_time_zone(self._log.identity.time_zone)
        self._time = _parse_query_time(time_text, self._time_zone)

    def find_answers(self) -> list[PointInTimeAnswer]:
        """Return one answer, or several if untrusted clocks put the time into several boots."""
        candidates = list(self._iter_candidate_runs())
        answers = [answer for each in candidates if (answer := self._answer_during_run(*each))]
        if answers:
            return answers
        if candidates:
            return [self._answer_after_run(*candidates[-1])]
        return [self._create_answer(0, is_clock_trusted=False)]

    def _iter_candidate_runs(self) -> Iterator[tuple[DaemonRun, BootTimestamp]]:
        """Yield each run that was the latest of its boot at the time, with that timestamp."""
        wall_us, runs = (self._time - EPOCH) // timedelta(microseconds=1), self._log.runs
        for index, run in enumerate(runs):
            boot = run.started.timestamp.boot
            if offset := self._log.clock.offsets.get(boot):
                timestamp = BootTimestamp(boot, wall_us - offset.offset_us)
                next_start = runs[index + 1].started.timestamp if index + 1 < len(runs) else None
                was_replaced = next_start and next_start.boot == boot and next_start <= timestamp
                if run.started.timestamp <= timestamp and not was_replaced:
                    yield run, timestamp

    def _create_answer(self, sequence: int, is_clock_trusted: bool) -> PointInTimeAnswer:
        identity = self._log.get_identity_at(sequence)
        return PointInTimeAnswer(
            appliance_name=identity.appliance_name,
            room=identity.room,
            fingerprint=compute_fingerprint(self._bundles[0].manifest.key),
            warnings=self._newest_full.warnings,
            time=self._time.astimezone(self._time_zone).isoformat(timespec="milliseconds"),
            clock_trusted=is_clock_trusted,
            outcome="no record",
        )

    def _answer_during_run(
        self, run: DaemonRun, timestamp: BootTimestamp
    ) -> PointInTimeAnswer | None:
        if _has_certainly_ended(run, timestamp):
            return None
        if timestamp > run.last_activity:
            self._extend_to_last_frame(run)
        past_events = self._list_events_until(run, timestamp)
        answer = self._create_answer(
            past_events[-1].sequence, self._log.clock.is_trusted(timestamp)
        )
        if number := self._find_open_procedure(run, timestamp):
            self._add_procedure(answer, number, timestamp)
        else:
            answer.outcome = "between procedures"
            for event in past_events:
                if isinstance(event.record, events.StateRecord):
                    answer.state, answer.cause = event.record.state, event.record.cause
        if timestamp > run.last_activity and answer.outcome != "shown":
            return None
        self._add_configuration(answer, past_events[past_events.index(run.started) :])
        answer.faults = [
            ActiveFault(state=outage.state, cause=outage.cause)
            for outage in find_outages(self._log)
            if outage.event.timestamp.boot == timestamp.boot
            and outage.event.timestamp.monotonic_us <= timestamp.monotonic_us < outage.end_us
        ]
        return answer

    def _answer_after_run(self, run: DaemonRun, timestamp: BootTimestamp) -> PointInTimeAnswer:
        clock, runs = self._log.clock, self._log.runs
        self._extend_to_last_frame(run)
        sequence = self._list_events_until(run, timestamp)[-1].sequence
        answer = self._create_answer(sequence, clock.is_trusted(timestamp))
        answer.last_activity = self._format_time(run.last_activity)
        is_certain = _has_certainly_ended(run, timestamp)
        number = None if is_certain else self._find_open_procedure(run, run.last_activity)
        if number and not self._find_bundle(number):
            answer.left_open = number
        if run is not runs[-1]:
            next_start = runs[runs.index(run) + 1].started.timestamp
            answer.outcome, answer.certain = "off", is_certain
            answer.started_again = self._format_time(next_start)
            answer.clock_trusted = clock.is_trusted(timestamp) and clock.is_trusted(next_start)
        return answer

    @staticmethod
    def _add_configuration(answer: PointInTimeAnswer, run_events: list[ApplianceEvent]) -> None:
        answer.settings, answer.muted = {}, False
        for _, _, record in run_events:
            if isinstance(record, events.SettingsRecord):
                answer.settings = record.values
            elif isinstance(record, events.StartupRecord):
                answer.version = record.version
            elif isinstance(record, events.ModelRecord):
                answer.model, answer.runtime = record.sha256, format_runtime(record)
            elif record == MUTE_NOTE:
                answer.muted = True
            elif record == UNMUTE_NOTE or record.kind in PROCEDURE_BOUNDARY_KINDS:
                answer.muted = False

    def _add_procedure(
        self, answer: PointInTimeAnswer, number: int, timestamp: BootTimestamp
    ) -> None:
        answer.procedure, entry = number, self._log.get_index_entry(number)
        if bundle := self._find_bundle(number):
            answer.outcome = "no frame"
            with bundle.extract_procedure(number) as path:
                for run in ProcedureLog(path).runs:
                    time_us = timestamp.monotonic_us - run.origin_us
                    if run.boot == timestamp.boot and (frame := _find_frame(path, run, time_us)):
                        answer.outcome, answer.bundle = "shown", str(bundle.path)
                        self._add_frame(answer, run, frame, time_us)
                        return
        elif entry.pruned:
            answer.outcome, answer.exported = "pruned", entry.exported
            answer.pruned_at = self._format_time(entry.pruned.timestamp)
        else:
            answer.outcome = "not in these bundles"

    def _add_frame(
        self, answer: PointInTimeAnswer, run: ProcedureRun, frame: DisplayedFrame, time_us: int
    ) -> None:
        def format_frame_time(frame_time_us: int) -> str | None:
            return self._format_time(run.to_timestamp(frame_time_us))

        first_us, last_us = time_us - self._window_us, time_us + self._window_us
        answer.frame, answer.frame_time = frame.frame, format_frame_time(frame.time_us)
        answer.state, answer.cause = UNRECORDED_STATE, ""
        for record in run.states:
            if record.time_us <= frame.time_us:
                answer.state, answer.cause = record.state, record.cause
        answer.markers = [
            DisplayedMarker(track=track_id, score=score, **box._asdict())
            for track_id, box, score in frame.markers
        ]
        answer.markers_nearby = [
            NearbyMarker(
                track=track_id,
                start=format_frame_time(track.first_frame.time_us),
                end=format_frame_time(track.last_frame.time_us),
                best_score=track.best_score,
            )
            for track_id, track in run.tracks.items()
            if track.first_frame.time_us <= last_us and track.last_frame.time_us >= first_us
        ]
        answer.tones = [
            NearbyTone(tone=record.tone, time=format_frame_time(record.time_us))
            for record in run.tones
            if first_us <= record.time_us <= last_us
        ]

    def _list_events_until(self, run: DaemonRun, timestamp: BootTimestamp) -> list[ApplianceEvent]:
        """Return the events up to the startup of `run`, and later ones up to `timestamp`."""
        return [
            event
            for event in self._log.events
            if event.sequence <= run.started.sequence
            or (event.timestamp.boot == timestamp.boot and event.timestamp <= timestamp)
        ]

    def _find_open_procedure(self, run: DaemonRun, timestamp: BootTimestamp) -> int | None:
        for _, _, record in reversed(self._list_events_until(run, timestamp)):
            if isinstance(record, events.ProcedureOpenedRecord):
                return record.procedure
            if isinstance(record, events.ProcedureClosedRecord):
                return None
        return None

    def _extend_to_last_frame(self, run: DaemonRun) -> None:
        number = self._find_open_procedure(run, run.last_activity)
        if number and (bundle := self._find_bundle(number)):
            with bundle.extract_procedure(number) as path:
                self._log.extend_runs(ProcedureLog(path).live_run_ends)

    def _find_bundle(self, number: int) -> BundleReference | None:
        if bundle := select_procedure_source(self._bundles, number):
            self._verify_once(bundle)
        return bundle

    def _verify_once(self, bundle: BundleReference) -> None:
        if bundle.path not in self._verified_paths:
            bundle.verify_members()
            self._verified_paths.add(bundle.path)

    def _format_time(self, timestamp: BootTimestamp) -> str | None:
        time = self._log.clock.to_datetime(timestamp)
        return time.astimezone(self._time_zone).isoformat(timespec="milliseconds") if time else None


def query_bundles(
    paths: list[Path], room: str | None, time_text: str, window_s: float
) -> list[PointInTimeAnswer]:
    """Return what each appliance in `room`, or in any room, displayed at `time_text`.

    `paths` are bundles or directories of them. `window_s` is as for `PointInTimeQuery`.
    """
    answers: list[PointInTimeAnswer] = []
    for bundles in group_bundles_by_journal(paths):
        if any(bundle.manifest.selection.records for bundle in bundles):
            answers += PointInTimeQuery(bundles, time_text, window_s).find_answers()
    if not answers:
        raise InputError("a summary bundle has no frames; get the records with `ctl export --full`")
    if room is None:
        return answers
    matches = [answer for answer in answers if answer.room.casefold() == room.strip().casefold()]
    if not matches:
        rooms = ", ".join(sorted({answer.room or "an unnamed room" for answer in answers}))
        raise InputError(f"no appliance was in room {room} then; these bundles are from: {rooms}")
    return matches
