"""Files from YOLOv5's own exporter, compared with its own detections. See docs/models.md."""

import json
import os
import shutil
from pathlib import Path

import pytest

pytest.importorskip("onnxruntime")

from appliance.common.boxes import Box, Detection
from appliance.common.errors import InputError
from appliance.detection.detector import Detector
from appliance.detection.model_card import get_card_path, read_model_card
from appliance.detection.runtimes import get_installed_runtimes
from appliance.records.frame_events import MIN_RECORDED_SCORE
from appliance.video.image_files import read_image
from tools.agreement import compare_detections
from tools.quantize import quantize_and_verify

if not (EXPORT_DIRECTORY := os.environ.get("ENDOWATCH_STOCK_EXPORTS")):
    pytest.skip("set ENDOWATCH_STOCK_EXPORTS: see docs/models.md", allow_module_level=True)
EXPORT_DIRECTORY = Path(EXPORT_DIRECTORY)


def compare_with_yolov5(model, runtime="auto", name=None):
    reference = json.loads((EXPORT_DIRECTORY / f"{name or model.name}.found").read_text())
    detector = Detector(model, runtime)
    expected = [[Detection(Box(*row[:4]), row[4]) for row in rows] for rows in reference.values()]
    frames = [read_image(EXPORT_DIRECTORY / "frames" / name) for name in reference]
    detections = [detector.detect(frame, frame.bounds, MIN_RECORDED_SCORE) for frame in frames]
    print(model.name, runtime, agreement := compare_detections(expected, detections, 0.25))
    return agreement


@pytest.mark.parametrize("runtime", get_installed_runtimes())
@pytest.mark.parametrize("name", ["fixed", "single"])
def test_onnx_export_agrees_with_yolov5(name, runtime):
    assert compare_with_yolov5(EXPORT_DIRECTORY / f"{name}.onnx", runtime).is_acceptable


@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_dynamic_size_onnx_export_agrees_with_yolov5(tmp_path, runtime):
    model = Path(shutil.copy(EXPORT_DIRECTORY / "dynamic.onnx", tmp_path))
    get_card_path(model).write_text(
        read_model_card(model).model_copy(update={"size": 160}).format_json()
    )
    assert compare_with_yolov5(model, runtime).is_acceptable


@pytest.mark.parametrize("name", ["float-fp16", "whole-int8"])
def test_tflite_export_agrees_with_yolov5(name):
    assert compare_with_yolov5(EXPORT_DIRECTORY / f"{name}.tflite").is_acceptable


@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_quantized_export_agrees_with_yolov5(tmp_path, runtime):
    assert quantize_and_verify(
        EXPORT_DIRECTORY / "fixed.onnx", EXPORT_DIRECTORY / "frames", tmp_path / "a.onnx"
    ).is_acceptable
    assert compare_with_yolov5(tmp_path / "a.onnx", runtime, "fixed.onnx").is_acceptable


def test_segmentation_network_is_rejected():
    with pytest.raises(InputError, match="as with masks"):
        Detector(EXPORT_DIRECTORY / "masks.onnx")
