import pytest

from appliance.detection import timing
from appliance.detection.detector import Detector
from appliance.detection.model_card import SMALL_MODEL


def test_analysis_time_is_the_minimum_of_the_runs(monkeypatch):
    clock_s = iter([0, 0.09, 1, 1.002, 2, 2.03])
    detector = Detector(SMALL_MODEL)
    monkeypatch.setattr(timing.time, "thread_time", lambda: next(clock_s))
    assert timing.measure_analysis_ms(detector) == pytest.approx(2)
