"""Export of a trained scene network to INT8 ONNX, with its card."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from appliance.detection.known_answer import create_test_image, record_known_answer
from appliance.detection.model_card import get_card_path
from appliance.detection.runtimes import open_runtime
from appliance.detection.scene_classifier import SceneCard
from appliance.video.frame import Pixels
from tools.export import TERMS
from tools.quantization.int8 import quantize_model
from tools.scene.network import BACKBONE_NAME, INPUT_SIZE, SceneNetwork

MIN_IN_BODY_LOGIT = -1.25  # below 0, because a false "outside" can end a procedure
MIN_OTHER_LIGHT_LOGIT = 0.5  # above 0, because a false "other" omits a dirty frame from the grade


def export_network(
    network: SceneNetwork,
    calibration_images: Sequence[Pixels],
    held_out_sources: Sequence[str],
    model_path: Path,
) -> None:
    """Write `network` to `model_path` in INT8, calibrated on `calibration_images`.

    The card beside it lists `held_out_sources`.
    """
    test_image = create_test_image(INPUT_SIZE)
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory) / "float.onnx"
        torch.onnx.export(
            network.eval(),
            (torch.from_numpy(test_image[None]),),
            float_path,
            input_names=["picture"],
            output_names=["logits"],
            opset_version=17,
            dynamo=False,  # the newer exporter writes source paths into the file
        )
        quantize_model(float_path, calibration_images, model_path)
    model_bytes = model_path.read_bytes()
    outputs = open_runtime("auto", model_bytes).run_inference(test_image)
    card = SceneCard(
        format="scene-1",
        backbone=BACKBONE_NAME,
        terms=TERMS,
        sha256=hashlib.sha256(model_bytes).hexdigest(),
        size=INPUT_SIZE,
        min_in_body_logit=MIN_IN_BODY_LOGIT,
        min_other_light_logit=MIN_OTHER_LIGHT_LOGIT,
        held_out_sources=tuple(held_out_sources),
        known_answer=record_known_answer(*outputs),
    )
    card_json = card.model_dump_json(exclude_none=True)
    get_card_path(model_path).write_text(card_json + "\n", encoding="utf-8")
