"""The self-test claims only the checks that it made."""

from appliance.daemon.service.jobs import ModelTrialJob, ModelTrialResult
from appliance.daemon.service.self_test import describe_model_trial
from appliance.detection.model_card import SMALL_MODEL


def test_shipped_model_gives_its_known_answer():
    (trial,) = ModelTrialJob(SMALL_MODEL, "auto").execute_job()
    assert describe_model_trial(trial).startswith("gives its known answer")


def test_model_without_a_known_answer_is_not_said_to_give_one():
    text = describe_model_trial(ModelTrialResult("onnxruntime", 9.0, has_known_answer=False))
    assert ("known answer" in text, "not verified" in text) == (False, True)
