"""Export, verification and reports, for one short procedure and for a day of procedures."""

from tools.benchmark.context import BenchmarkContext
from tools.benchmark.serial_daemon import start_serial_daemon
from tools.benchmark.synthetic_journal import write_synthetic_journal
from tools.benchmark.targets import TargetResult


def _report_journal_commands(context: BenchmarkContext, procedure_count: int, minutes: int) -> None:
    directory = context.work_directory / f"{procedure_count}-of-{minutes}"
    state_directory = directory / "state"
    bundle, summary = directory / "full.zip", directory / "summary.zip"
    write_synthetic_journal(state_directory, procedure_count, minutes)
    size_mb = sum(path.stat().st_size for path in (state_directory / "journal").iterdir()) / 1e6
    label = f"{procedure_count} × {minutes} minutes, {size_mb:.1f} MB"
    context.report_command(label, "export", state_directory, "--out", bundle)
    context.report_command(label, "verify", bundle)
    context.report_command(label, "fleet", bundle, "--out", directory / "tables")
    context.report_command(label, "show", bundle, "--at", "2027-01-02 07:05:01")
    context.report_command(label, "report", state_directory, "--out", directory / "reports")
    with start_serial_daemon(context, state_directory) as port:
        arguments = ("ctl", "--port", port, "export", "--out", summary)
        context.report_command("export of a summary, 115200 baud", *arguments)
    print(
        f"Bundle: {bundle.stat().st_size / 1e6:.1f} MB."
        f" Summary: {summary.stat().st_size / 1000:.0f} kB."
    )


def run_benchmark(context: BenchmarkContext) -> list[TargetResult]:
    """Print the timings for the options in `context`. This part has no targets."""
    _report_journal_commands(context, procedure_count=1, minutes=2)
    _report_journal_commands(context, context.procedure_count, minutes=30)
    return []
