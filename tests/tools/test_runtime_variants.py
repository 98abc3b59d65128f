"""The shipped networks' variants for other runtimes."""

import numpy as np
import onnx
import pytest

pytest.importorskip("ai_edge_litert")

from appliance.common.boxes import Box, Detection
from appliance.detection.known_answer import create_test_image
from appliance.detection.model_card import (
    LARGE_MODEL,
    SHIPPED_MODELS,
    SMALL_MODEL,
    get_runtime_variant_path,
    read_model_card,
    resolve_model_path,
)
from appliance.detection.runtimes import get_installed_runtimes, open_runtime
from tools.agreement import check_runtimes, compare_detections, main
from tools.datasets.stills import read_stills
from tools.quantization.tflite_converter import write_tflite

# All are in the table of operators that TensorRT's ONNX parser supports.
TENSORRT_OPERATORS = {
    *("Add", "Cast", "Clip", "Concat", "Constant", "Conv", "Div", "Identity", "MaxPool", "Mul"),
    *("Relu", "Reshape", "Resize", "Sub", "Transpose", "AveragePool", "DepthToSpace", "Erf"),
    *("Gemm", "LayerNormalization", "MatMul", "Slice", "Softmax"),
}


def test_tflite_output_matches_the_int8_onnx_output(tmp_path):
    write_tflite(SHIPPED_MODELS[SMALL_MODEL], converted := tmp_path / "made.tflite")
    image = create_test_image(read_model_card(SHIPPED_MODELS[SMALL_MODEL]).size)
    expected = open_runtime("onnxruntime", SHIPPED_MODELS[SMALL_MODEL].read_bytes()).run_inference(
        image
    )[0]
    assert (
        np.abs(
            open_runtime("litert", converted.read_bytes()).run_inference(image)[0] - expected
        ).mean()
        < 0.1
    )
    assert converted.stat().st_size < 1.1 * SHIPPED_MODELS[SMALL_MODEL].stat().st_size


@pytest.mark.parametrize("runtime", ["litert", "tensorrt", "cuda", "openvino-gpu"])
def test_variant_is_selected_only_if_it_has_a_card(tmp_path, runtime):
    (model := tmp_path / "a.onnx").touch()
    (variant := get_runtime_variant_path(model, runtime)).touch()
    assert resolve_model_path(model, runtime) == model
    variant.with_suffix(".json").touch()
    assert (resolve_model_path(model, runtime), resolve_model_path(model, "auto")) == (
        variant,
        model,
    )


@pytest.mark.parametrize("model", SHIPPED_MODELS, ids=str)
def test_gpu_variant_meets_tensorrt_constraints(model):
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(resolve_model_path(model, "tensorrt"))
    ).graph
    assert {node.op_type for node in graph.node} <= TENSORRT_OPERATORS
    element_types = {tensor.type.tensor_type.elem_type for tensor in graph.value_info}
    assert onnx.TensorProto.UINT8 not in element_types | {
        tensor.data_type for tensor in graph.initializer
    }
    assert [node.op_type for node in graph.node if graph.input[0].name in node.input] == ["Cast"]
    assert all(dimension.dim_value for dimension in graph.input[0].type.tensor_type.shape.dim)


def test_default_model_is_small_on_litert_and_large_on_a_gpu():
    assert resolve_model_path(None, "litert") == get_runtime_variant_path(
        SHIPPED_MODELS[SMALL_MODEL], "litert"
    )
    assert resolve_model_path(None, "tensorrt") == get_runtime_variant_path(
        SHIPPED_MODELS[LARGE_MODEL], "tensorrt"
    )


@pytest.mark.parametrize(
    ("model", "runtimes"),
    [(LARGE_MODEL, get_installed_runtimes()), (SMALL_MODEL, [*get_installed_runtimes(), "litert"])],
    ids=("large", "small"),
)
def test_every_runtime_agrees_with_the_float_model_on_real_images(data, model, runtimes):
    images = [still.path for still in read_stills(data / "polyps/val.json")][::5]
    assert check_runtimes(images, model, resolve_model_path(model, "cuda"), runtimes)


@pytest.mark.parametrize(
    ("other", "is_acceptable"),
    [
        ([Detection(Box(1, 1, 50, 50), 0.78)], True),
        ([Detection(Box(0, 0, 50, 50), 0.7)], False),
        ([Detection(Box(30, 0, 80, 50), 0.8)], False),
        ([Detection(Box(0, 0, 50, 50), 0.8), Detection(Box(60, 60, 90, 90), 0.6)], False),
        ([], False),
    ],
)
def test_weaker_moved_extra_and_missing_boxes_fail_the_agreement(other, is_acceptable):
    assert (
        compare_detections(
            [[Detection(Box(0, 0, 50, 50), 0.8)]] * 10, [other] * 10, 0.5
        ).is_acceptable
        == is_acceptable
    )


def test_agreement_checks_the_default_model_of_each_runtime(data, monkeypatch, capsys):
    monkeypatch.setattr("tools.agreement.read_stills", lambda coco: read_stills(coco)[::10])
    assert main([str(data / "polyps/val.json"), "--runtime", "auto", "litert"]) == 0
    output = capsys.readouterr().out
    assert "polyps.onnx: agrees" in output
    assert "polyps-small-litert.tflite: agrees" in output
