"""The daemon's delays and start-up time, measured by the software latency rig."""

from collections.abc import Iterator

from appliance.latency.results import LatencyResult
from tools.benchmark.context import BenchmarkContext
from tools.benchmark.targets import TargetResult


def run_benchmark(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Print the delays for the options in `context`, and yield a result for each budget."""
    arguments = ("latency", "--out=latency", "--json", *context.detector_options)
    measurement = context.report_command("the phantom", *arguments, max_status=1)
    result = LatencyResult.model_validate_json(measurement.stdout)
    for name, delay in result.delays_ms.items():
        print(f"{name:<20}{delay}")
    for warning in result.warnings:
        print(warning)
    for budget in result.budgets:
        measured = "none" if budget.value is None else f"{budget.value:.2f}"
        target = f"at most {budget.limit:g}"
        yield TargetResult(f"latency: {budget.title}", measured, target, budget.passed)
