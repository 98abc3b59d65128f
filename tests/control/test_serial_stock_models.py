"""Installation of YOLOv5 exports that have no model card."""

import hashlib

from tests.support.toy_yolo import write_onnx, write_tflite


def test_appliance_accepts_same_stock_exports_as_detect(appliance, tmp_path):
    def install_model(path):
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        return sha256, appliance.run_ctl_between_procedures("model", path, "--sha256", sha256)

    for path in write_onnx(tmp_path / "a.onnx"), write_tflite(tmp_path / "b.tflite", int8=True):
        sha256, _ = install_model(path)
        appliance.wait_for_model(sha256)
    assert appliance.run_ctl("model")["runtime"].startswith("litert")
    transposed = write_onnx(tmp_path / "v8.onnx", last=("Transpose", {"perm": (0, 2, 1)}))
    _, result = install_model(transposed)
    assert result["outcome"] == "failed"
    assert "expected a YOLOv5 detector" in result["why"]
