import hashlib
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError

from appliance.common.errors import InputError
from appliance.detection.known_answer import (
    create_test_image,
    matches_known_answer,
    record_known_answer,
)
from appliance.detection.loading import open_verified_runtime
from appliance.detection.model_card import (
    SHIPPED_MODELS,
    SMALL_MODEL,
    KnownAnswer,
    get_card_path,
    read_model_card,
    write_model_card,
)
from appliance.detection.runtimes import get_installed_runtimes
from tests.support.toy_classifier import INPUT_SIZE, load_classifier_runtime, write_classifier

IMAGE = create_test_image(INPUT_SIZE)
OUTPUTS = IMAGE.mean((0, 1)), IMAGE[..., 0].astype(np.float32)


@pytest.fixture
def classifier(tmp_path):
    return write_classifier(tmp_path / "classifier.onnx")


@pytest.mark.parametrize("runtime_name", get_installed_runtimes())
def test_runtime_returns_every_output_without_the_batch_axis(classifier, runtime_name):
    outputs = load_classifier_runtime(classifier, runtime_name).run_inference(IMAGE)
    for output, expected in zip(outputs, OUTPUTS, strict=True):
        assert output.shape == expected.shape
        np.testing.assert_allclose(output, expected, atol=0.01)


@pytest.mark.parametrize("runtime_name", get_installed_runtimes())
@pytest.mark.parametrize("wrong_index", [0, 1])
def test_verification_rejects_an_error_in_any_output(classifier, runtime_name, wrong_index):
    model_bytes = classifier.read_bytes()

    def load_with_answer(outputs):
        stored = record_known_answer(*outputs).model_dump_json()
        card = SimpleNamespace(
            sha256=hashlib.sha256(model_bytes).hexdigest(),
            size=INPUT_SIZE,
            known_answer=KnownAnswer.model_validate_json(stored),
        )
        return open_verified_runtime(classifier, model_bytes, card, runtime_name)

    assert load_with_answer(OUTPUTS).name == runtime_name
    wrong_outputs = list(OUTPUTS)
    wrong_outputs[wrong_index] = OUTPUTS[wrong_index] + 1
    with pytest.raises(InputError, match="known-answer"):
        load_with_answer(wrong_outputs)


def test_missing_or_differently_shaped_output_does_not_match():
    means, red = OUTPUTS
    answer = record_known_answer(means, red)
    for outputs in [means], [means, red[:-1]], [means, red[:, :1]], [means, red * np.nan]:
        assert not matches_known_answer(outputs, answer)


@pytest.mark.parametrize("logits", [[[1.0]], [[1.0], [1.0, 2.0]]])
def test_known_answer_with_inconsistent_rows_is_invalid(logits):
    with pytest.raises(ValidationError, match="one list per entry"):
        KnownAnswer(rows=[0, 1], logits=logits)


def test_written_card_equals_the_shipped_file(tmp_path):
    shipped = SHIPPED_MODELS[SMALL_MODEL]
    write_model_card(tmp_path / "copy.onnx", read_model_card(shipped))
    assert (tmp_path / "copy.json").read_text() == get_card_path(shipped).read_text()
