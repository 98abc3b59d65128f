"""`endowatch doctor`: diagnosis of this appliance."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import ConfigOption, JsonOption, SetOption, require_linux
from appliance.common.errors import InputError
from appliance.control.runtime_paths import INSTALLED_STATE_DIRECTORY, get_default_state_directory
from appliance.diagnostics.finding import DiagnosticReport, Finding

SEVERITY_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
DETAIL_INDENT = " " * 25


def run_command(
    config_file: ConfigOption = None,
    assignments: SetOption = None,
    state_directory: Annotated[
        Path | None,
        typer.Option("--state", help="The daemon's state directory. Default: the installed one."),
    ] = None,
    as_json: JsonOption = False,
) -> int:
    """Diagnose this appliance and suggest fixes. A problem gives exit status 1."""
    require_linux()
    # The device checks import Linux-only modules.
    from appliance.diagnostics.system_checks import run_diagnostics

    if state_directory is None:
        is_installed = INSTALLED_STATE_DIRECTORY.exists()
        state_directory = (
            INSTALLED_STATE_DIRECTORY if is_installed else get_default_state_directory()
        )
    elif not state_directory.is_dir():
        raise InputError(f"--state {state_directory} is not a directory")
    findings = list(run_diagnostics(state_directory, config_file, assignments or []))
    problem_count = sum(finding.severity == "problem" for finding in findings)
    if as_json:
        print(DiagnosticReport(ok=not problem_count, findings=findings).format_json())
    else:
        for finding in findings:
            _print_finding(finding)
        print(f"\nProblems: {problem_count}." if problem_count else "\nNo problems.")
    return 1 if problem_count else 0


def _print_finding(finding: Finding) -> None:
    severity = typer.style(f"{finding.severity:8}", fg=SEVERITY_COLOURS[finding.severity])
    typer.echo(f"{severity} {finding.topic:15} {finding.text}")
    for detail in finding.details:
        typer.echo(DETAIL_INDENT + detail)
    if finding.remedy:
        typer.echo(f"{DETAIL_INDENT}Fix: {finding.remedy}")
