"""The result of a run, with its budgets evaluated, and its per-frame CSV table."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from appliance.common.arrays import BoolArray
from appliance.latency.budgets import DEVICE_ALLOWANCE_FRAMES, evaluate_budgets
from appliance.latency.frame_diff import compute_tolerance
from appliance.latency.metrics import LatencyRun, compute_delay_percentiles
from appliance.latency.results import DelayPercentiles, LatencyResult, PixelChanges


def _summarize_delays(run: LatencyRun) -> dict[str, DelayPercentiles]:
    delays = {"video": compute_delay_percentiles(run.video_metrics.delays_ms)}
    for kind, delays_ms in run.group_marker_delays().items():
        delays[f"marker_{kind}"] = compute_delay_percentiles(delays_ms)
    lesion_to_tone_ms, marker_to_tone_ms = [], []
    for response in run.lesion_responses:
        if response.marker_ms is not None and response.tone_after_marker_ms is not None:
            lesion_to_tone_ms.append(response.marker_ms + response.tone_after_marker_ms)
            marker_to_tone_ms.append(response.tone_after_marker_ms)
    delays["tone"] = compute_delay_percentiles(lesion_to_tone_ms)
    delays["tone_after_marker"] = compute_delay_percentiles(marker_to_tone_ms)
    return delays


def _compute_pixel_bounds(macropixel_mask: BoolArray) -> tuple[int, int, int, int] | None:
    rows, columns = np.nonzero(macropixel_mask)
    if not len(rows):
        return None
    return 2 * int(columns.min()), int(rows.min()), 2 * int(columns.max()) + 2, int(rows.max()) + 1


def _summarize_pixel_changes(run: LatencyRun) -> PixelChanges:
    arrival_indices = run.capture.find_arrivals(run.capture.test_frame_numbers)
    area_counts = run.overlay.changed_in_picture_area[arrival_indices]
    return PixelChanges(
        tolerance=compute_tolerance(run.calibration.pixel_error),
        changed_frame_count=int(np.count_nonzero(area_counts)),
        max_in_picture_area=int(area_counts.max(initial=0)),
        max_in_margin=int(run.overlay.changed_in_margin[arrival_indices].max(initial=0)),
        bounds_xyxy=_compute_pixel_bounds(run.overlay.changed_mask),
    )


def _measure_startup(run: LatencyRun) -> dict[str, float | None]:
    """Return the start-up times by budget name, or nothing if the rig did not start the daemon."""
    started_ns = run.capture.daemon_started_ns
    if started_ns is None:
        return {}
    first_marker_s = None
    if run.warm_up_marker_ns is not None:
        first_marker_s = round((run.warm_up_marker_ns - started_ns) / 1e9, 3)
    return {
        "start_to_picture_s": round((int(run.capture.arrived_ns[0]) - started_ns) / 1e9, 3),
        "start_to_detection_s": first_marker_s,
    }


def _collect_budget_values(
    run: LatencyRun, delays: Mapping[str, DelayPercentiles], pixels: PixelChanges
) -> dict[str, float | None]:
    counts = run.video_metrics.counts
    values: dict[str, float | None] = {
        "video_median_ms": delays["video"].median,
        "video_p99_ms": delays["video"].p99,
        "dropped_percent": 100 * counts.dropped / counts.sent,
        "repeated_percent": 100 * (counts.repeated + counts.out_of_order) / counts.sent,
        "changed_pixels": pixels.max_in_picture_area,
    }
    outcomes = [response.outcome for response in run.lesion_responses if response.kind == "clear"]
    if outcomes:
        values["marker_ms"] = delays["marker_clear"].max
        values["missed_lesions"] = outcomes.count("missed")
        if run.capture.tone_onsets_ns is not None:
            values["tone_after_marker_ms"] = delays["tone_after_marker"].max
    return values


def _iterate_warnings(run: LatencyRun) -> Iterator[str]:
    if late_count := run.video_metrics.counts.sent_late:
        yield f"The rig's computer was overloaded. Frames that it sent late: {late_count}."
    if run.warm_up_marker_ns is None:
        yield "The phantom's lesion got no marker during the warm-up. Check that detection is on."
    outcomes = [response.outcome for response in run.lesion_responses]
    if excluded_count := outcomes.count("already marked"):
        yield f"Lesions excluded because they appeared under an existing marker: {excluded_count}."
    if run.capture.tone_onsets_ns is None:
        yield "No microphone is configured, so tones were not timed."
    elif not len(run.capture.tone_onsets_ns):
        yield "No tone was detected."


def evaluate_run(
    run: LatencyRun, budget_overrides: Mapping[str, float], input_warnings: Sequence[str] = ()
) -> LatencyResult:
    """Return the result of `run`, with the limits in `budget_overrides` replacing the defaults.

    `input_warnings` are appended to the warnings about the run.
    """
    delays = _summarize_delays(run)
    pixels = _summarize_pixel_changes(run)
    startup_times = _measure_startup(run)
    mode = run.stimulus.mode
    uses_devices = run.capture.daemon_started_ns is None
    allowance_ms = DEVICE_ALLOWANCE_FRAMES * mode.frame_ms if uses_devices else 0.0
    values = _collect_budget_values(run, delays, pixels) | startup_times
    budgets = evaluate_budgets(values, budget_overrides, allowance_ms)
    result = LatencyResult(
        format=1,
        passed=all(budget.passed for budget in budgets),
        rig_type="devices" if uses_devices else "software",
        video_mode=str(mode),
        stimulus=run.stimulus.info,
        marker_colour=run.overlay.marker_colour,
        calibration=run.calibration,
        allowance_ms=round(allowance_ms, 2),
        budgets=budgets,
        delays_ms=delays,
        frames=run.video_metrics.counts,
        pixels=pixels,
        lesions=run.lesion_responses,
        warnings=[*_iterate_warnings(run), *input_warnings],
    )
    return result.model_copy(update=startup_times)


def format_frames_csv(run: LatencyRun) -> str:
    """Return one CSV row per test frame of `run`. A dropped frame has an empty delay."""
    metrics, frame_numbers = run.video_metrics, run.capture.test_frame_numbers
    delay_by_index = dict(zip(metrics.received_indices.tolist(), metrics.delays_ms, strict=True))
    arrivals = np.append(metrics.received_indices, metrics.repeated_indices)
    arrival_counts = np.bincount(arrivals, minlength=len(frame_numbers))
    sent_ms = (run.capture.sent_ns - run.capture.sent_ns[frame_numbers.start]) / 1e6
    lines = ["frame,code,sent_ms,delay_ms,showings\n"]
    for index, number in enumerate(frame_numbers):
        delay = f"{delay_by_index[index]:.3f}" if index in delay_by_index else ""
        lines.append(f"{index},{number},{sent_ms[number]:.3f},{delay},{arrival_counts[index]}\n")
    return "".join(lines)
