"""Export trained weights as model files for every runtime, each with its card."""

import argparse
import hashlib
import warnings
from pathlib import Path

import numpy as np
import torch

from appliance.detection.decoders.yolo import BOX_FIELD_COUNT
from appliance.detection.known_answer import create_test_image, record_known_answer
from appliance.detection.model_card import (
    ModelCard,
    get_card_path,
    get_runtime_variant_path,
    write_model_card,
)
from appliance.detection.runtimes import open_runtime
from appliance.video.image_files import read_image
from appliance.video.picture_area import get_still_image_area
from appliance.video.resize import crop_and_resize
from tools.evaluation.detections import evaluate_model
from tools.evaluation.metrics import compute_average_precision
from tools.quantization.gpu_model import write_gpu_model
from tools.quantization.int8 import fold_constants, quantize_model
from tools.quantization.tflite_converter import write_tflite
from tools.training.calibration import THRESHOLDS, fit_platt_scaling, scale_scores
from tools.training.dataset import read_training_data
from tools.training.device import select_device
from tools.training.inference import evaluate_network
from tools.training.network import ANCHORS, YoloV5, load_network
from tools.training.recipe import Recipe, read_recipe
from tools.training.transformer import TransformerBackbone

TERMS = "Research and education only. Not a certified medical device."
CALIBRATION_IMAGE_COUNT = 256


class ExportWrapper(torch.nn.Module):
    """Gives `network` the input and output format of a model file."""

    def __init__(self, network: YoloV5) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Return the undecoded logits, one row per anchor, of the uint8 NHWC `image`."""
        levels = self.network(image.permute(0, 3, 1, 2).float())
        return torch.cat([level.reshape(1, -1, BOX_FIELD_COUNT) for level in levels], 1)


def write_card(model: Path, recipe: Recipe) -> None:
    """Write the card of the file `model`, which was trained with `recipe`."""
    weights = model.read_bytes()
    card = ModelCard(
        backbone=recipe.backbone,
        terms=TERMS,
        sha256=hashlib.sha256(weights).hexdigest(),
        size=recipe.size,
        anchors=ANCHORS,
        thresholds=THRESHOLDS,
        known_answer=record_known_answer(
            *open_runtime("auto", weights).run_inference(create_test_image(recipe.size))
        ),
    )
    write_model_card(model, card)


def _write_float_model(network: YoloV5, size: int, path: Path) -> None:
    warnings.filterwarnings("ignore", "Converting a tensor to a Python")  # the size is fixed
    torch.onnx.export(
        ExportWrapper(network).cpu().eval(),
        (torch.from_numpy(create_test_image(size)[None]),),
        path,
        input_names=["picture"],
        output_names=["logits"],
        opset_version=17,
        dynamo=False,  # the newer exporter writes source paths into the file
    )
    fold_constants(path, path)


def export_models(weights: Path, output_directory: Path) -> None:
    """Calibrate the network in `weights`, and write its model files to `output_directory`."""
    recipe, network = read_recipe(weights), load_network(weights)
    data = read_training_data(recipe)
    validation_images = evaluate_network(network.to(select_device()), data.validation, recipe.size)
    scale_scores(network, *fit_platt_scaling(validation_images))
    output_directory.mkdir(parents=True, exist_ok=True)
    float_model = output_directory / "polyps-float.onnx"
    int8_model = output_directory / "polyps.onnx"
    gpu_model = get_runtime_variant_path(int8_model, "tensorrt")
    litert_model = get_runtime_variant_path(int8_model, "litert")

    _write_float_model(network, recipe.size, float_model)
    indices = np.random.default_rng(0).permutation(len(data.training))[:CALIBRATION_IMAGE_COUNT]
    frames = (read_image(data.training[index].path) for index in indices)
    size_wh = recipe.size, recipe.size
    images = [crop_and_resize(frame, get_still_image_area(frame), size_wh) for frame in frames]
    quantize_model(float_model, images, int8_model)
    write_gpu_model(float_model, gpu_model)
    models = [float_model, int8_model, gpu_model]
    if isinstance(network.backbone, TransformerBackbone):
        # A transformer is too slow wherever LiteRT is the best runtime. The files of an earlier
        # export would be loaded as this model's LiteRT variant.
        litert_model.unlink(missing_ok=True)
        get_card_path(litert_model).unlink(missing_ok=True)
    else:
        write_tflite(int8_model, litert_model)
        models.append(litert_model)
    for model in models:
        write_card(model, recipe)
        average_precision = compute_average_precision(evaluate_model(recipe.val, model))
        print(f"{model}: AP50 {average_precision:.3f} on {recipe.val.name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="a .safetensors file from tools.train")
    parser.add_argument("--out", type=Path, required=True, help="directory for the models")
    arguments = parser.parse_args()
    export_models(arguments.weights, arguments.out)
