"""Users' own YOLOv5 exports. tests/tools/test_stock_exports.py has files from the real exporter."""

import csv
import hashlib
import json
import shutil
import zipfile

import onnx
import pytest

from appliance.detection.model_card import SHIPPED_MODELS, SMALL_MODEL
from appliance.detection.runtimes import get_installed_runtimes
from tests.support.toy_yolo import BLUE, RED, write_image, write_onnx, write_tflite

# A 512×256 image is scaled by 1/4 for a 128×96 network, with 16 rows of padding above and below.
LEFT, RIGHT = (64, 64, 128, 128), (384, 128, 448, 192)


@pytest.fixture
def run_detect(endowatch, tmp_path):
    def run_command(model, *options, size_wh=(512, 256), squares=((LEFT, RED), (RIGHT, BLUE))):
        image, output_path = write_image(tmp_path / "a.png", size_wh, *squares), tmp_path / "a.csv"
        result = endowatch("detect", image, "--model", model, "--out", output_path, *options)
        rows = (
            list(csv.reader(output_path.read_text().splitlines()))[1:]
            if output_path.exists()
            else []
        )
        result.boxes = sorted(tuple(map(int, row[1:5])) for row in rows)
        return result

    return run_command


def write_card(model, **fields):
    """Write a card as Windows tools do: with an upper-case hash and a byte order mark."""
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest().upper()
    fields |= {"format": "yolov5", "sha256": sha256}
    model.with_suffix(".json").write_text(json.dumps(fields), "utf-8-sig")
    return model


@pytest.mark.parametrize("runtime", get_installed_runtimes())
@pytest.mark.parametrize(("class_count", "boxes"), [(1, [LEFT]), (2, [LEFT, RIGHT])])
def test_onnx_export_needs_no_card(run_detect, tmp_path, runtime, class_count, boxes):
    model = write_onnx(tmp_path / "best.onnx", class_count=class_count)
    assert run_detect(model, "--set", f"detection.runtime={runtime}").boxes == boxes


@pytest.mark.parametrize("int8", [False, True])
def test_tflite_export_needs_no_card_and_prints_nothing_on_stderr(run_detect, tmp_path, int8):
    result = run_detect(write_tflite(tmp_path / "best.tflite", int8))
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.boxes == [pytest.approx(box, abs=2) for box in (LEFT, RIGHT)]


def test_export_with_zero_box_sizes_is_rejected(run_detect, tmp_path):
    model = onnx.load(path := write_onnx(tmp_path / "best.onnx"))
    (factors,) = (tensor for tensor in model.graph.initializer if tensor.name == "factors")
    factors.raw_data = factors.raw_data[:8] + bytes(8) + factors.raw_data[16:]
    onnx.save(model, path)
    assert run_detect(path).is_refusal("boxes have zero size")


def test_portrait_image_is_padded_at_the_sides(run_detect, tmp_path):
    box = (128, 256, 192, 320)
    model = write_onnx(tmp_path / "best.onnx")
    assert run_detect(model, size_wh=(256, 384), squares=[(box, RED)]).boxes == [box]


@pytest.mark.parametrize("runtime", get_installed_runtimes())
def test_dynamic_size_is_640_unless_the_card_sets_it(run_detect, tmp_path, runtime):
    options = "--set", f"detection.runtime={runtime}"
    default_size = write_onnx(tmp_path / "usual.onnx", (640, 640), dynamic_size=True)
    box = (160, 96, 176, 112)
    assert run_detect(default_size, *options, size_wh=(640, 480), squares=[(box, RED)]).boxes == [
        box
    ]
    small = write_card(write_onnx(tmp_path / "small.onnx", (128, 128), dynamic_size=True), size=128)
    assert run_detect(small, *options).boxes == [LEFT, RIGHT]


def test_card_selects_classes_and_thresholds(run_detect, tmp_path):
    model = write_onnx(tmp_path / "best.onnx")
    assert run_detect(write_card(model, classes=[1])).boxes == [RIGHT]
    strict = dict.fromkeys(("sensitive", "balanced", "quiet", "confident"), 0.98)
    result = run_detect(write_card(model, thresholds=strict))
    assert (result.exit_code, result.boxes) == (0, [])
    assert run_detect(write_card(model, classes=[2])).is_refusal("highest class index is 1")
    assert run_detect(write_card(model, treshold=0.3)).is_refusal("not a model card", "treshold")


@pytest.mark.parametrize("runtime", get_installed_runtimes())
@pytest.mark.parametrize(
    ("final_operator", "message"),
    [
        (("Transpose", {"perm": (0, 2, 1)}), "1 × 7 × 756, as in YOLOv5u, YOLOv8"),
        (("ReduceMax", {"axes": [1]}), "output shape is 1 × 1 × 7"),
        (("Neg", {}), "scores are not from 0 to 1"),
    ],
)
def test_unsupported_output_is_rejected_with_the_expected_format(
    run_detect, tmp_path, runtime, final_operator, message
):
    model = write_onnx(tmp_path / "other.onnx", last=final_operator)
    result = run_detect(model, "--set", f"detection.runtime={runtime}")
    assert result.is_refusal("other.onnx", message, "expected a YOLOv5 detector")


def test_batched_export_is_rejected_with_its_input_shape(run_detect, tmp_path):
    pytest.importorskip("onnxruntime")
    model = onnx.load(path := write_onnx(tmp_path / "best.onnx"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 4
    onnx.save(model, path)
    assert run_detect(path, "--set", "detection.runtime=onnxruntime").is_refusal("4 × 3 × 96 × 128")


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"\x1c\0\0\0TFL3truncated"])
def test_invalid_file_is_rejected_with_the_expected_format(run_detect, tmp_path, content):
    if b"TFL3" in content:
        pytest.importorskip("ai_edge_litert")
    (model := tmp_path / "best.onnx").write_bytes(content)
    assert run_detect(model).is_refusal("best.onnx", "expected a YOLOv5 detector")


def test_pytorch_checkpoint_is_rejected_with_export_instructions(run_detect, tmp_path):
    with zipfile.ZipFile(model := tmp_path / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", "")
    assert run_detect(model).is_refusal("best.pt", "export.py --include onnx")


def test_format_1_model_without_its_card_is_not_loaded_as_a_stock_export(run_detect, tmp_path):
    assert run_detect(shutil.copy(SHIPPED_MODELS[SMALL_MODEL], tmp_path)).is_refusal(
        "no model card"
    )


def test_incompatible_runtime_is_rejected_with_a_compatible_one(run_detect, tmp_path):
    model = write_tflite(tmp_path / "best.tflite", int8=False)
    assert run_detect(model, "--set", "detection.runtime=onnxruntime").is_refusal(
        "use auto or litert"
    )
