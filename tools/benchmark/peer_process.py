"""The Ultralytics peer. It runs in its own environment, offline and with telemetry disabled.

Its YOLOv5n is untrained, so it has no boxes to suppress or draw, which is to its advantage.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
os.environ.update(YOLO_CONFIG_DIR=str(Path.cwd()), ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import cv2
import numpy as np
import torch
import ultralytics

EXPORT_OPTIONS: dict[str, dict[str, object]] = {
    "ONNX": {"format": "onnx"},
    "OpenVINO": {"format": "openvino"},
    "OpenVINO INT8": {"format": "openvino", "int8": True, "data": "data.yaml"},
}


def export_models(input_size: int, images: list[cv2.typing.MatLike]) -> dict[str, str]:
    """Export YOLOv5n at `input_size`, calibrated on `images`. Return the paths by export name."""
    Path("images").mkdir(exist_ok=True)
    for index, image in enumerate(images):
        cv2.imwrite(f"images/{index}.jpg", image)
    Path("data.yaml").write_text(f"path: {Path.cwd()}\ntrain: images\nval: images\nnames: [polyp]")
    model = ultralytics.YOLO("yolov5n.yaml")
    model.model = ultralytics.nn.tasks.DetectionModel("yolov5n.yaml", nc=1)
    model.model.args, model.model.task = dict(ultralytics.utils.DEFAULT_CFG_DICT), "detect"
    # With untrained weights the activations decay to denormal floats, which are slow. Forward
    # passes in training mode give the batch normalization layers realistic statistics.
    with torch.no_grad():
        for _ in range(150):
            model.model.train()(torch.rand(2, 3, 96, 96))
    paths = {}
    for name, options in EXPORT_OPTIONS.items():
        path = model.export(imgsz=input_size, device="cpu", **options)
        paths[f"{ultralytics.__version__}, {name}"] = str(path)
    return paths


def serve_requests(images_path: str, input_size: int, frame_count: int, clock_name: str) -> None:
    """Respond to each line of standard input: `exports`, or `EXPORT;VIDEO` to time an export.

    If VIDEO is empty, the images are used.

    Args:
        images_path: A NumPy file of BGR images.
        input_size: The side of the network's input.
        frame_count: The number of frames in one timing.
        clock_name: The function of `time` to use.
    """
    ultralytics.settings.update(sync=False)
    images = [np.ascontiguousarray(image) for image in np.load(images_path)]
    index_path = Path(f"{ultralytics.__version__}.json")
    if not index_path.exists():
        index_path.write_text(json.dumps(export_models(input_size, images)))
    paths = json.loads(index_path.read_text())
    models = {name: ultralytics.YOLO(path, task="detect") for name, path in paths.items()}
    get_time_s = getattr(time, clock_name)
    for request in map(str.strip, sys.stdin):
        if request == "exports":
            print("\nresponse", ";".join(models), flush=True)
            continue
        name, _, video = request.partition(";")
        start_s = get_time_s()
        if video:
            options = {"imgsz": input_size, "device": "cpu", "verbose": False}
            result_count = sum(1 for _ in models[name].predict(video, stream=True, **options))
            print("\nresponse", (get_time_s() - start_s) * 1000 / result_count, flush=True)
            continue
        for index in range(frame_count):
            image = images[index % len(images)]
            models[name].predict(image, imgsz=input_size, device="cpu", verbose=False)[0].plot()
        print("\nresponse", (get_time_s() - start_s) * 1000 / frame_count, flush=True)


if __name__ == "__main__":
    serve_requests(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
