"""The withdrawal timer and the cleansing gauge of one procedure."""

from collections.abc import Sequence

from appliance.alerts.progress import NO_PROGRESS, CleansingGauge, ProcedureProgress
from appliance.cleansing.accumulator import GradeAccumulator
from appliance.procedure.landmarks import SEGMENT_NAMES, LandmarkState
from appliance.records.enums import Landmark
from appliance.records.events import CleansingRecord, CleansingSample, LandmarkRecord, Record

SCOPE_OUT_TIMEOUT_US = 5_000_000
SAMPLE_BATCH_DURATION_US = 700_000  # just long enough for three samples


class WithdrawalMonitor:
    """Accumulates one procedure's landmarks and cleansing samples.

    Methods that change the state return the resulting journal records, in order.
    """

    def __init__(self) -> None:
        self.landmarks = LandmarkState[int]()
        self._accumulator = GradeAccumulator()
        self._gauge: CleansingGauge | None = None
        self._batch: list[CleansingSample] = []
        self._profile_name = ""
        self._last_in_body_us: int | None = None
        self._is_scope_out = False

    @property
    def has_entered_body(self) -> bool:
        """Whether the scope has been in the body during this procedure."""
        return self._last_in_body_us is not None

    def add_landmark(self, landmark: Landmark, time_us: int) -> list[Record]:
        """Apply `landmark` at `time_us`, and return the pending samples' record and its own."""
        records = self.flush_samples()
        record = LandmarkRecord(time_us, landmark)
        self._apply_landmark(record)
        return [*records, record]

    def add_sample(self, sample: CleansingSample, profile_name: str) -> list[Record]:
        """Add `sample`, graded with `profile_name`. Only the first returns a record immediately."""
        self._accumulate_sample(sample)
        self._batch.append(sample)
        self._profile_name = profile_name
        return self.flush_samples() if self._gauge is None else []

    def restore_history(
        self, landmarks: Sequence[LandmarkRecord], samples: Sequence[CleansingSample]
    ) -> None:
        """Apply `landmarks` that are already in the journal, and the `samples` that follow them."""
        for record in landmarks:
            self._apply_landmark(record)
        for sample in samples:
            self._accumulate_sample(sample)
        if samples:
            self._update_gauge()

    def update_scope_position(self, in_body: bool, now_us: int) -> list[Record]:
        """Return the `scope in` or `scope out` landmark and the sample batch due at `now_us`.

        A procedure closes minutes after the last frame that is `in_body`. The `scope out` landmark
        excludes those minutes from the withdrawal time.
        """
        records: list[Record] = []
        if in_body:
            if self._is_scope_out:
                records += self.add_landmark("scope in", now_us)
            self._last_in_body_us = now_us
            self._is_scope_out = False
        elif (
            not self._is_scope_out
            and self._last_in_body_us is not None
            and now_us - self._last_in_body_us >= SCOPE_OUT_TIMEOUT_US
        ):
            self._is_scope_out = True
            records += self.add_landmark("scope out", self._last_in_body_us)
        if self._batch and now_us - self._batch[0].time_us >= SAMPLE_BATCH_DURATION_US:
            records += self.flush_samples()
        return records

    def flush_samples(self) -> list[Record]:
        """Update the gauge and return the record of the pending samples, if there are any."""
        if not self._batch:
            return []
        batch, self._batch = self._batch, []
        return [CleansingRecord(self._profile_name, batch, *self._update_gauge())]

    def get_progress(self, now_us: int, is_frozen: bool) -> ProcedureProgress:
        """Return the gauge, withdrawal time and segment at `now_us`.

        The timer stops while the scope is out, unless the video `is_frozen`.
        """
        if not self.landmarks.is_colonoscopy:
            return NO_PROGRESS
        caecum_us, segment = self.landmarks.caecum_time, self.landmarks.segment
        if caecum_us is None or segment is None:
            return ProcedureProgress(self._gauge)
        last_in_body_us = self._last_in_body_us or 0
        is_stopped = self._is_scope_out and not is_frozen and last_in_body_us > caecum_us
        end_us = last_in_body_us if is_stopped else now_us
        withdrawal_s = max(0, end_us - caecum_us) // 1_000_000
        return ProcedureProgress(self._gauge, withdrawal_s, SEGMENT_NAMES[segment])

    def _accumulate_sample(self, sample: CleansingSample) -> None:
        # The sample of a frame before the caecum can arrive, and be recorded, after the landmark.
        caecum_us = self.landmarks.caecum_time
        if caecum_us is None or sample.time_us >= caecum_us:
            self._accumulator.add_sample(sample)

    def _update_gauge(self) -> CleansingGauge:
        is_from_caecum = self.landmarks.caecum_time is not None
        self._gauge = CleansingGauge(*self._accumulator.compute_median(), is_from_caecum)
        return self._gauge

    def _apply_landmark(self, record: LandmarkRecord) -> None:
        self.landmarks.apply_landmark(record.landmark, record.time_us)
        if record.landmark == "caecum":
            self._accumulator = GradeAccumulator()
            if self._gauge is not None:
                self._update_gauge()
