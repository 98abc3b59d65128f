import onnx
import pytest

pytest.importorskip("onnxruntime")

from appliance.detection.detector import Detector
from appliance.detection.runtimes import get_installed_runtimes
from appliance.video.image_files import read_image
from tests.support.toy_yolo import BLUE, RED, write_image, write_onnx, write_tflite
from tools.quantize import main


def get_square_box(index):
    x, y = 16 * (index % 8), 16 * (index % 5)
    return x, y, x + 16, y + 16


def write_frames(directory, count, polyps=True):
    directory.mkdir()
    for index in range(count):
        squares = [(get_square_box(index), (RED, BLUE)[index % 2])] * polyps
        write_image(directory / f"{index}.png", (128, 96), *squares)
    return directory


@pytest.fixture
def frames(tmp_path):
    return write_frames(tmp_path / "frames", 40)


@pytest.fixture
def run_quantize(capfd):
    return lambda *arguments: (main(list(map(str, arguments))), capfd.readouterr().err)


def test_quantized_stock_export_gives_the_same_boxes(run_quantize, frames, tmp_path):
    assert run_quantize(write_onnx(tmp_path / "best.onnx"), frames) == (0, "")
    int8_model = tmp_path / "best-int8.onnx"
    initializers = onnx.load(int8_model).graph.initializer
    assert {tensor.data_type for tensor in initializers if len(tensor.dims) == 4} == {
        onnx.TensorProto.INT8
    }
    frame = read_image(frames / "3.png")
    for runtime in get_installed_runtimes():
        ((box, _),) = Detector(int8_model, runtime).detect(frame, frame.bounds, 0.25)
        assert box == get_square_box(3)
    exit_code, stderr = run_quantize(int8_model, frames)
    assert (exit_code, "quantized already" in stderr) == (2, True)


def test_inaccurate_result_is_rejected_and_the_existing_file_is_kept(
    run_quantize, frames, tmp_path
):
    (output_path := tmp_path / "out.onnx").write_text("earlier")
    model = write_onnx(tmp_path / "best.onnx", outlier_gain=20_000)
    exit_code, stderr = run_quantize(model, frames, "--out", output_path)
    assert (exit_code, "lost accuracy" in stderr) == (1, True)
    assert output_path.read_text() == "earlier"
    assert not output_path.with_suffix(".json").exists()


def test_bad_input_is_rejected_in_one_line(run_quantize, frames, tmp_path):
    model = write_onnx(tmp_path / "best.onnx")
    before = model.read_bytes()
    for arguments, cause in [
        ((model, write_frames(tmp_path / "few", 5)), "contains 5 images"),
        (
            (model, write_frames(tmp_path / "clean", 40, polyps=False)),
            "add frames that show polyps",
        ),
        ((model, tmp_path / "absent"), "absent"),
        ((model, frames, "--out", model), "another .onnx file"),
        ((write_tflite(tmp_path / "other.tflite", int8=False), frames), "is TFLite"),
        ((tmp_path / "absent.onnx", frames), "not a file"),
    ]:
        exit_code, stderr = run_quantize(*arguments)
        assert (exit_code, len(stderr.splitlines())) == (2, 1)
        assert cause in stderr
    assert model.read_bytes() == before
