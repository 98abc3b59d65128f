"""The landmarks and cleansing samples of a procedure that continues after a restart."""

import math
from contextlib import suppress
from pathlib import Path

from appliance.common.errors import EndowatchError
from appliance.daemon.messages import ProcedureResumed
from appliance.journal.chain import read_links
from appliance.journal.store import CURRENT_BOOT_ID
from appliance.procedure.landmarks import AUTOMATIC_LANDMARKS, LandmarkState
from appliance.records.events import CleansingRecord, CleansingSample, LandmarkRecord

# These limits keep the result within one IPC message.
MAX_LANDMARKS = 200
MAX_SAMPLES = 1000


def _downsample_samples(samples: list[CleansingSample]) -> list[CleansingSample]:
    """Return at most `MAX_SAMPLES` of `samples`, each weighted for the ones that it replaces."""
    stride = max(1, math.ceil(len(samples) / MAX_SAMPLES))
    return [sample._replace(pixels=sample.pixels * stride) for sample in samples[::stride]]


def load_resumed_procedure(procedure_path: Path) -> ProcedureResumed | None:
    """Return the history in the journal file `procedure_path`, or None if it has none.

    Landmarks of an earlier boot are omitted, because their monotonic times are no longer valid.
    Cleansing samples from before the caecum are omitted too.
    """
    landmarks: list[LandmarkRecord] = []
    samples: list[CleansingSample] = []
    state = LandmarkState[int]()  # its time axis is the sequence number
    with suppress(EndowatchError):  # use the records before a corrupt one
        for link in read_links(procedure_path, "landmark"):
            record = link.entry.record
            if isinstance(record, LandmarkRecord) and link.entry.boot == CURRENT_BOOT_ID:
                state.apply_landmark(record.landmark, link.sequence)
                if record.landmark not in AUTOMATIC_LANDMARKS:
                    landmarks.append(record)
        caecum_sequence = state.caecum_time or 0
        for link in read_links(procedure_path, "cleansing"):
            if link.sequence > caecum_sequence:
                record = link.entry.record
                if isinstance(record, CleansingRecord):
                    samples += record.samples
    if not landmarks and not samples:
        return None
    return ProcedureResumed(landmarks[-MAX_LANDMARKS:], _downsample_samples(samples))
