"""Delays and frame counts, computed from the timestamps of a capture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from appliance.common.arrays import FloatArray, IntArray
from appliance.latency.capture_data import LatencyCapture
from appliance.latency.overlay_analysis import OverlayAnalysis
from appliance.latency.results import (
    DelayPercentiles,
    FrameCounts,
    LesionKind,
    LesionOutcome,
    LesionResponse,
    RigCalibration,
)
from appliance.latency.stimulus import PHANTOM_LESION_NAME, LesionAppearance, Stimulus

MAX_TONE_OFFSET_NS = 1_000_000_000  # Between a marker and its tone.
MAX_SEND_INTERVAL_PERIODS = 1.5  # A longer interval means that the rig sent a frame late.


@dataclass(frozen=True, eq=False)
class VideoMetrics:
    """The outcome of each test frame. All indices count from the start of the test sequence."""

    received_indices: IntArray
    delays_ms: FloatArray  # Of the first arrival of each received frame.
    dropped_indices: IntArray
    repeated_indices: IntArray  # One entry for each arrival after the first.
    counts: FrameCounts


def compute_delay_percentiles(delays_ms: FloatArray | Sequence[float]) -> DelayPercentiles:
    """Return the percentiles of `delays_ms`, rounded to microseconds."""
    median = p95 = p99 = maximum = None
    if len(delays_ms):
        median, p95, p99, maximum = np.percentile(delays_ms, (50, 95, 99, 100)).round(3).tolist()
    return DelayPercentiles(
        sample_count=len(delays_ms), median=median, p95=p95, p99=p99, max=maximum
    )


def compute_video_metrics(
    capture: LatencyCapture, frame_period_ms: float, rig_delay_ms: float
) -> VideoMetrics:
    """Return the delays, less `rig_delay_ms`, and the counts of the test frames in `capture`.

    `frame_period_ms` is the nominal interval at which the frames were sent.
    """
    test_numbers = capture.test_frame_numbers
    start, stop = test_numbers.start, test_numbers.stop
    arrival_indices = capture.find_arrivals(test_numbers)
    numbers = capture.received_numbers[arrival_indices]
    unique_numbers, first_indices, arrival_counts = np.unique(
        numbers, return_index=True, return_counts=True
    )
    dropped_numbers = np.setdiff1d(test_numbers, unique_numbers)
    repeated_numbers = np.repeat(unique_numbers, arrival_counts - 1)
    sent_ns, unreadable_ns = capture.sent_ns, capture.unreadable_ns
    is_during_test = (unreadable_ns >= sent_ns[start]) & (unreadable_ns < sent_ns[stop])
    is_sent_late = np.diff(sent_ns[start:stop]) > MAX_SEND_INTERVAL_PERIODS * frame_period_ms * 1e6
    first_arrived_ns = capture.arrived_ns[arrival_indices[first_indices]]
    return VideoMetrics(
        received_indices=unique_numbers - start,
        delays_ms=(first_arrived_ns - sent_ns[unique_numbers]) / 1e6 - rig_delay_ms,
        dropped_indices=dropped_numbers - start,
        repeated_indices=repeated_numbers - start,
        counts=FrameCounts(
            sent=len(test_numbers),
            dropped=len(dropped_numbers),
            repeated=len(repeated_numbers),
            out_of_order=int((np.diff(numbers) < 0).sum()),
            unreadable=int(is_during_test.sum()),
            sent_late=int(is_sent_late.sum()),
        ),
    )


@dataclass(frozen=True, eq=False)
class LatencyRun:
    """All data of one run, and the metrics that follow from it."""

    stimulus: Stimulus
    capture: LatencyCapture
    overlay: OverlayAnalysis
    calibration: RigCalibration

    @property
    def rig_delay_ms(self) -> float:
        """The rig's own video delay, which is subtracted from the measured delays."""
        return self.calibration.median_ms

    @cached_property
    def video_metrics(self) -> VideoMetrics:
        """The delays and counts of the test frames."""
        frame_period_ms = self.stimulus.mode.frame_ms
        return compute_video_metrics(self.capture, frame_period_ms, self.rig_delay_ms)

    @cached_property
    def lesion_responses(self) -> list[LesionResponse]:
        """The response to each lesion of the test sequence."""
        return [self._measure_response(appearance) for appearance in self.stimulus.appearances]

    @cached_property
    def warm_up_marker_ns(self) -> int | None:
        """The arrival time of the first marker on the warm-up lesion, or None if there was none."""
        warm_up_numbers = range(self.capture.test_frame_numbers.start)
        return self._find_first_marker_ns(warm_up_numbers, PHANTOM_LESION_NAME)

    def _has_marker(self, arrival_index: int, frame_number: int, lesion_name: str) -> bool:
        """Return whether a marker of that arrival overlaps the lesion's box in `frame_number`."""
        cache_index = self.capture.cache_indices[frame_number]
        box = self.stimulus.lesion_boxes.get(cache_index, {}).get(lesion_name)
        if box is None:
            return False
        markers = self.overlay.markers[arrival_index]
        return any(marker.box.compute_intersection_area(box) for marker in markers)

    def _find_first_marker_ns(self, frame_numbers: range, lesion_name: str) -> int | None:
        capture = self.capture
        for arrival_index in capture.find_arrivals(frame_numbers).tolist():
            if self._has_marker(
                arrival_index, capture.received_numbers[arrival_index], lesion_name
            ):
                return int(capture.arrived_ns[arrival_index])
        return None

    def _is_marked_before(self, frame_number: int, lesion_name: str) -> bool:
        earlier_arrivals = self.capture.find_arrivals(range(frame_number))
        if not len(earlier_arrivals):
            return False
        return self._has_marker(earlier_arrivals[-1], frame_number, lesion_name)

    def _measure_tone_delay_ms(self, sent_ns: int, marker_ns: int) -> float | None:
        if self.capture.tone_onsets_ns is None:
            return None
        for onset_ns in self.capture.tone_onsets_ns.tolist():
            if onset_ns >= sent_ns and abs(onset_ns - marker_ns) < MAX_TONE_OFFSET_NS:
                return round(float(onset_ns - marker_ns) / 1e6, 3)
        return None

    def _measure_response(self, appearance: LesionAppearance) -> LesionResponse:
        kind, indices, lesion_name = appearance
        frame_numbers = self.capture.test_frame_numbers[indices.start : indices.stop]
        outcome: LesionOutcome = "missed"
        marker_ms = tone_after_marker_ms = None
        if self._is_marked_before(frame_numbers.start, lesion_name):
            outcome = "already marked"
        elif (marker_ns := self._find_first_marker_ns(frame_numbers, lesion_name)) is not None:
            outcome = "marked"
            sent_ns = int(self.capture.sent_ns[frame_numbers.start])
            marker_ms = round((marker_ns - sent_ns) / 1e6 - self.rig_delay_ms, 3)
            tone_after_marker_ms = self._measure_tone_delay_ms(sent_ns, marker_ns)
        return LesionResponse(
            kind=kind,
            lesion_name=lesion_name,
            start_s=round(indices.start / self.stimulus.mode.fps, 3),
            outcome=outcome,
            marker_ms=marker_ms,
            tone_after_marker_ms=tone_after_marker_ms,
        )

    def group_marker_delays(self) -> dict[LesionKind, list[float]]:
        """Return the marker delays in milliseconds, for each kind of lesion that was played."""
        delays_by_kind: dict[LesionKind, list[float]] = {}
        for response in self.lesion_responses:
            delays_ms = delays_by_kind.setdefault(response.kind, [])
            if response.marker_ms is not None:
                delays_ms.append(response.marker_ms)
        return delays_by_kind
