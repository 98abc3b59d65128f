"""A synthetic journal: random detections, processed by the real debouncer into real records."""

import random
from collections.abc import Iterator
from pathlib import Path

from appliance import __version__
from appliance.common.boxes import Box, Detection
from appliance.journal.chain import JournalEntry
from appliance.journal.signing import KEY_FILE_NAME
from appliance.journal.store import Journal
from appliance.records import events
from appliance.records.codec import encode_record
from appliance.records.frame_events import DebouncerConfig, DetectionResult, FrameEvent
from appliance.settings.parsing import flatten_settings
from appliance.settings.schema import Settings
from appliance.tracking.debouncer import Debouncer

FPS, AREA = 60, Box(560, 0, 1910, 1080)
FRAMES_PER_BLOCK = FPS // 2
START_WALL_US = 1_798_873_200_000_000  # 2027-01-02 07:00 UTC
PROCEDURE_INTERVAL_US = 300_000_000
BOOT_ID = "0123456789abcdef"


def _generate_box(rng: random.Random, x: int, y: int) -> Box:
    return Box(x, y, x + 200 + rng.randrange(12), y + 180 + rng.randrange(12))


def _generate_detections(rng: random.Random, frame: int) -> list[Detection]:
    """Return up to two low-score false detections, and a lesion for 2 s in every 12 s."""
    false_detections = []
    for _ in range(rng.randrange(3)):
        box = _generate_box(rng, rng.randrange(600, 1600), rng.randrange(800))
        false_detections.append(Detection(box, rng.randrange(50, 200) / 1e3))
    lesion = Detection(_generate_box(rng, 900 + frame % 720, 400), rng.randrange(600, 950) / 1e3)
    return [lesion, *false_detections] if frame // FPS % 12 < 2 else false_detections


def generate_procedure_records(
    start_us: int, minutes: float
) -> Iterator[tuple[int, events.Record]]:
    """Yield the monotonic time and each record of a procedure of `minutes` from `start_us`."""
    rng = random.Random(start_us)
    debouncer = Debouncer(DebouncerConfig(0.4, 0.5, 60, 200, 300, 3000))
    yield start_us, events.StateRecord(0, start_us, "detecting", "")
    for block_index in range(round(minutes * 120)):
        initial_state = debouncer.to_state()
        frame_events: list[FrameEvent] = []
        for frame in range(block_index * FRAMES_PER_BLOCK, (block_index + 1) * FRAMES_PER_BLOCK):
            now_us = start_us + frame * 1_000_000 // FPS + rng.randrange(300)
            displayed = debouncer.display_frame(frame, now_us)
            if displayed.alert:
                yield now_us, events.ToneRecord(frame, now_us, "polyp")
            result = DetectionResult(frame, now_us, AREA, _generate_detections(rng, frame))
            debouncer.apply_event(result)
            frame_events += [displayed, result]
        yield now_us, events.FrameBlock(initial_state, frame_events)
        if block_index % 10 == 9:
            video_ms, result_ms = (2 + rng.random(), 4.0, 6.0), (17 + rng.random(), 21.0, 34.0)
            yield now_us, events.TimingRecord(5, 5 * FPS, 0, 5 * FPS, video_ms, result_ms)


def write_synthetic_journal(state_directory: Path, procedure_count: int, minutes: float) -> None:
    """Write a journal of `procedure_count` procedures of `minutes` each in `state_directory`."""
    now_us = 0

    def create_entry(record: events.Record) -> JournalEntry:
        return JournalEntry(BOOT_ID, now_us, record.kind, encode_record(record))

    journal = Journal(
        state_directory / "journal",
        durable=False,
        key_path=state_directory / KEY_FILE_NAME,
        entry_factory=create_entry,
    )
    journal.write(events.StartupRecord(__version__, "live"))
    journal.write(events.IdentityRecord("bench", "1", "UTC", journal.signer.public_key))
    journal.write(events.ClockRecord("vouched", START_WALL_US))
    journal.write(events.SettingsRecord(1, flatten_settings(Settings())))
    journal.write(events.ModelRecord("0" * 64, "synthetic", "1"))
    for _ in range(procedure_count):
        now_us += PROCEDURE_INTERVAL_US
        journal.open_procedure()
        for record_time_us, record in generate_procedure_records(now_us, minutes):
            now_us = record_time_us
            journal.write(record)
        journal.close_procedure()
    journal.close()
