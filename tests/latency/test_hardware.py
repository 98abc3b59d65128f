"""A real appliance: `ENDOWATCH_RIG=rig.toml pytest -m hardware`. See docs/latency.md."""

import os

import pytest

from appliance.cli.main import run
from appliance.latency.budgets import BUDGETS
from appliance.latency.results import LatencyResult

pytestmark = pytest.mark.hardware


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The output directory of one run on the rig that `ENDOWATCH_RIG` names."""
    rig_path = os.environ.get("ENDOWATCH_RIG")
    if not rig_path:
        pytest.skip("needs an appliance on a rig: set ENDOWATCH_RIG")
    directory = tmp_path_factory.mktemp("latency")
    assert run(["latency", f"--rig={rig_path}", f"--out={directory}"]) in (0, 1)
    return directory


@pytest.mark.parametrize("name", [name for name in BUDGETS if not name.startswith("start_")])
def test_appliance_meets_the_budget(output_directory, name):
    result = LatencyResult.model_validate_json((output_directory / "latency.json").read_bytes())
    assert result.rig_type == "devices", "the file ENDOWATCH_RIG names no devices"
    budgets = {budget.name: budget for budget in result.budgets}
    if name == "tone_after_marker_ms" and name not in budgets:
        pytest.skip("the rig has no microphone")
    budget = budgets[name]
    report_path = output_directory / "report.html"
    assert budget.passed, f"{budget.title}: {budget.value}, limit {budget.limit}. See {report_path}"
