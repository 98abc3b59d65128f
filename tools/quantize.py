"""Quantize a float ONNX model to INT8, and keep the result only if it finds the same lesions."""

import argparse
import hashlib
import random
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx

from appliance.common.errors import InputError
from appliance.detection.decoders.stock import StockPreprocessor
from appliance.detection.detector import Detector
from appliance.detection.known_answer import create_test_image, record_known_answer
from appliance.detection.model_card import get_card_path, write_model_card
from appliance.detection.runtimes import detect_model_format, open_runtime
from appliance.video.image_files import find_images, read_image
from appliance.video.picture_area import get_still_image_area
from appliance.video.resize import crop_and_resize
from tools.agreement import ModelAgreement, compare_detections, detect_images
from tools.command import run_with_exit_status
from tools.quantization.int8 import ModelInput, quantize_model

MIN_IMAGE_COUNT, MAX_CALIBRATION_IMAGES, MAX_EVALUATION_IMAGES = 32, 128, 256


def _require_float_onnx(model: Path) -> None:
    if detect_model_format(weights := model.read_bytes()) != "ONNX":
        raise InputError(f"{model} is TFLite: export it as ONNX, or with YOLOv5's own --int8")
    graph = onnx.load_from_string(weights).graph
    if any("Quantize" in node.op_type for node in graph.node):
        raise InputError(f"{model} is quantized already")
    if graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
        raise InputError(f"{model} is in half precision: export it without --half")


def _preprocess_image(detector: Detector, image: Path) -> ModelInput:
    frame = read_image(image)
    if detector.card.known_answer:
        return crop_and_resize(
            frame, get_still_image_area(frame), (detector.card.size, detector.card.size)
        )
    preprocessor = StockPreprocessor(detector.runtime.input)
    return preprocessor.convert_to_tensor(
        preprocessor.letterbox_area(frame, get_still_image_area(frame))[0]
    )


def _write_card(original: Detector, model: Path) -> None:
    weights, card = model.read_bytes(), original.card
    updates: dict[str, object] = {"sha256": hashlib.sha256(weights).hexdigest()}
    if card.known_answer:
        outputs = open_runtime("auto", weights).run_inference(create_test_image(card.size))
        updates["known_answer"] = record_known_answer(*outputs)
    write_model_card(model, card.model_copy(update=updates))


def quantize_and_verify(model: Path, image_directory: Path, output_path: Path) -> ModelAgreement:
    """Quantize `model` on half of `image_directory`, and return its agreement on the other half.

    Writes `output_path` and its card only if the agreement is acceptable.
    """
    original = Detector(model)
    _require_float_onnx(model)
    if (
        output_path.suffix != ".onnx"
        or output_path.is_dir()
        or (output_path.exists() and output_path.samefile(model))
    ):
        raise InputError(f"--out {output_path} must name another .onnx file")
    images = find_images([image_directory])
    if len(images) < MIN_IMAGE_COUNT:
        raise InputError(
            f"{image_directory} contains {len(images)} images, and {MIN_IMAGE_COUNT} are required"
        )
    random.Random(0).shuffle(images)
    calibration_images, evaluation_images = (
        images[::2][:MAX_CALIBRATION_IMAGES],
        images[1::2][:MAX_EVALUATION_IMAGES],
    )
    expected, threshold = (
        detect_images(original, evaluation_images)[0],
        original.card.thresholds.balanced,
    )
    compare_detections(expected, expected, threshold)  # fails early if there are too few lesions
    with tempfile.TemporaryDirectory() as directory:
        candidate = Path(directory) / output_path.name
        quantize_model(
            model, [_preprocess_image(original, image) for image in calibration_images], candidate
        )
        _write_card(original, candidate)
        agreement = compare_detections(
            expected, detect_images(Detector(candidate), evaluation_images)[0], threshold
        )
        if agreement.is_acceptable:
            output_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(candidate, output_path)
            shutil.copyfile(get_card_path(candidate), get_card_path(output_path))
    return agreement


def _quantize_and_report(model: Path, image_directory: Path, output_path: Path) -> int:
    agreement = quantize_and_verify(model, image_directory, output_path)
    if not agreement.is_acceptable:
        print(f"INT8 lost accuracy, so nothing was written: {agreement}.", file=sys.stderr)
        return 1
    print(f"Wrote {output_path} and its card. Against the float model, {agreement}.")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the tool with the arguments `argv`, and return the exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a YOLOv5 export, or a float one of tools.export")
    parser.add_argument("frames", type=Path, help="directory of images, many with a polyp")
    parser.add_argument("--out", type=Path, help="default: NAME-int8.onnx next to the model")
    arguments = parser.parse_args(argv)
    output_path = arguments.out or arguments.model.parent / f"{arguments.model.stem}-int8.onnx"
    return run_with_exit_status(
        lambda: _quantize_and_report(arguments.model, arguments.frames, output_path)
    )


if __name__ == "__main__":
    sys.exit(main())
