from appliance.latency.budgets import evaluate_budgets


def test_unmeasured_budget_fails_and_value_at_the_limit_passes():
    results = evaluate_budgets({"marker_ms": None, "video_median_ms": 1.5}, {}, allowance_ms=0)
    passed_by_name = {result.name: result.passed for result in results}
    assert passed_by_name == {"video_median_ms": True, "marker_ms": False}
