"""`endowatch score` against the true-colon package, from files to metrics.

Both get the same seeded labels and markers, each in its own file format, and their results must be
equal. true-colon computes only the metrics that both have: frame outcomes and lesion latencies.
Each runs in a new process, and is timed both from the call, after its imports, and as a whole.
"""

import json
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tools.benchmark import synthetic_labels
from tools.benchmark.context import BenchmarkContext
from tools.benchmark.synthetic_labels import ENDOTEST_FRAME_COUNT
from tools.benchmark.targets import TargetResult, check_maximum, check_minimum

FPS, RUN_COUNT = 25, 3
MIN_SPEEDUP = 5
MAX_GROWTH_RATIO = 12  # of time and of memory, for ten times as many frames

# Each defines `compute_metrics`, which returns the frame counts and the latency of each lesion.
SCORER_SCRIPTS = {
    "endowatch": """
import contextlib, io
from appliance.cli.main import prepare_process, run
prepare_process(["score"])
def compute_metrics():
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert run(["score", "markers.csv", "--truth", "truth.csv", "--json"]) == 0
    system = json.loads(stdout.getvalue())["systems"][0]
    counts = [system["pooled"][name] for name in ("tp", "fp", "tn", "fn")]
    return counts, {lesion["lesion"]: lesion["fdt_ms"] for lesion in system["per_lesion"]}
""",
    "true-colon": """
import true_colon
def compute_metrics():
    tiers = frozenset({"frame", "lesion"})
    evaluator = true_colon.create_evaluator("realcolon", tiers=tiers)
    result = evaluator.evaluate_paths("truth.json", "results.json")
    counts = [getattr(result.frame, name) for name in ("tp", "fp", "tn", "fn")]
    latencies = {lesion.lesion_id: lesion.latency_frames for lesion in result.lesion.records}
    return counts, {name: frames and frames * 1000 / FPS for name, frames in latencies.items()}
""",
}
TIMING_SCRIPT = """
import json, resource, time
FPS = {fps}
{scorer_script}
def get_peak_memory_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
initial_mb, start_s = get_peak_memory_mb(), time.process_time()
metrics = compute_metrics()
print(json.dumps([time.process_time() - start_s, get_peak_memory_mb() - initial_mb, metrics]))
"""


class ScorerTiming(NamedTuple):
    """The CPU time of a scorer's call and of its process, the call's memory, and its result."""

    call_s: float
    process_s: float
    memory_mb: float
    metrics: object


def _time_scorer(context: BenchmarkContext, scorer: str) -> ScorerTiming:
    script = TIMING_SCRIPT.format(fps=FPS, scorer_script=SCORER_SCRIPTS[scorer])
    measurement = context.measure_process(sys.executable, "-c", script)
    call_s, memory_mb, metrics = json.loads(measurement.stdout)
    return ScorerTiming(call_s, measurement.cpu_s, memory_mb, metrics)


def _report_scorers(
    context: BenchmarkContext, frame_count: int, scorers: list[str]
) -> list[ScorerTiming]:
    """Run the `scorers` alternately, and print and return the fastest run of each."""
    rng, directory = np.random.default_rng(context.seed), context.work_directory
    lesions = synthetic_labels.generate_lesions(rng, frame_count)
    markers = synthetic_labels.generate_markers(rng, frame_count, lesions)
    synthetic_labels.write_truth(directory / "truth.csv", frame_count, lesions)
    synthetic_labels.write_markers(directory / "markers.csv", markers, FPS)
    if "true-colon" in scorers:
        synthetic_labels.write_coco(directory, frame_count, lesions, markers)
    rounds = [[_time_scorer(context, scorer) for scorer in scorers] for _ in range(RUN_COUNT)]
    timings = [min(runs, key=lambda run: run.process_s) for runs in zip(*rounds, strict=True)]
    for scorer, (call_s, process_s, memory_mb, _) in zip(scorers, timings, strict=True):
        print(f"{scorer:<11}{frame_count:>10,}{call_s:>9.3f}{process_s:>12.2f}{memory_mb:>12.0f}")
    return timings


def run_benchmark(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Print the timings for the seed in `context`, and yield agreement, speed and scaling."""
    print(f"{'':<11}{'frames':>10}{'call, s':>9}{'process, s':>12}{'memory, MB':>12}")
    baseline, peer = _report_scorers(context, ENDOTEST_FRAME_COUNT, ["endowatch", "true-colon"])
    (scaled,) = _report_scorers(context, 10 * ENDOTEST_FRAME_COUNT, ["endowatch"])
    is_equal = baseline.metrics == peer.metrics
    outcome = "equal" if is_equal else "different"
    yield TargetResult("score: metrics compared with true-colon", outcome, "equal", is_equal)
    name = "score: speed relative to true-colon, including start-up"
    yield check_minimum(name, peer.process_s / baseline.process_s, MIN_SPEEDUP, "×")
    ratios = {
        "time": scaled.call_s / baseline.call_s,
        "memory": scaled.memory_mb / baseline.memory_mb,
    }
    for quantity, ratio in ratios.items():
        yield check_maximum(f"score: {quantity} for 10× the frames", ratio, MAX_GROWTH_RATIO, "×")
