"""Create model files with YOLOv5's own exporter, and record YOLOv5's own detections with them.

Run it in a separate environment, because that code is AGPL; docs/models.md has the commands. It
first trains a narrow YOLOv5n to detect white discs and green squares.
"""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

OUTPUT_DIRECTORY = Path(sys.argv[1]).resolve()
(OUTPUT_DIRECTORY / "config").mkdir(parents=True, exist_ok=True)
(OUTPUT_DIRECTORY / "config/Arial.ttf").touch()  # otherwise YOLOv5 downloads it
os.environ |= {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLOv5_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": str(OUTPUT_DIRECTORY / "config"),
    "YOLOV5_CONFIG_DIR": str(OUTPUT_DIRECTORY / "config"),
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",
}

import cv2  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
import yaml  # noqa: E402
from yolov5 import export  # noqa: E402
from yolov5.models import experimental  # noqa: E402
from yolov5.models.common import DetectMultiBackend  # noqa: E402
from yolov5.models.yolo import DetectionModel, SegmentationModel  # noqa: E402
from yolov5.utils.augmentations import letterbox  # noqa: E402
from yolov5.utils.general import non_max_suppression, scale_boxes  # noqa: E402
from yolov5.utils.loss import ComputeLoss  # noqa: E402

STEP_COUNT, BATCH_SIZE, TRAINING_SIDE = 400, 8, 96
HEIGHT, WIDTH = 128, 160
FRAME_COUNT = 80
ROOT = Path(export.__file__).parent


def generate_scene(height: int, width: int, rng: np.random.Generator) -> tuple[Any, list[float]]:
    """Return a BGR image of one shape, and its label: class, centre and size, from 0 to 1."""
    image = rng.integers(60, 150, (4, 4, 3), np.uint8)
    image = np.asarray(cv2.resize(image, (width, height)), np.uint8)
    class_id, radius = int(rng.integers(2)), int(min(height, width) * rng.uniform(0.1, 0.22))
    x, y = (int(rng.integers(radius, side - radius)) for side in (width, height))
    if class_id:
        cv2.rectangle(
            image, (x - radius, y - radius), (x + radius, y + radius), (0, 220, 90), cv2.FILLED
        )
    else:
        cv2.circle(image, (x, y), radius, (255, 255, 255), cv2.FILLED)
    return image, [class_id, x / width, y / height, 2 * radius / width, 2 * radius / height]


def create_batch(images: list[Any]) -> torch.Tensor:
    """Return the BGR `images` as an RGB tensor with values from 0 to 1."""
    return torch.from_numpy(np.stack(images)[..., ::-1].copy()).permute(0, 3, 1, 2) / 255


def get_narrow_config(name: str) -> Any:
    """Return YOLOv5's model configuration `name`, with its width reduced."""
    return yaml.safe_load((ROOT / f"models/{name}.yaml").read_text()) | {"width_multiple": 0.125}


def create_single_class_model(model: Any) -> Any:
    """Return `model` with one class, whose score is near 1, and the same boxes and objectness."""
    single = DetectionModel(get_narrow_config("yolov5n"), nc=1)
    weights, single_weights = model.state_dict(), single.state_dict()
    for name, tensor in single_weights.items():
        if tensor.shape == weights[name].shape:
            tensor.copy_(weights[name])
        else:
            tensor.unflatten(0, (3, 6))[:, :5] = weights[name].unflatten(0, (3, 7))[:, :5]
    return single.eval()


def train_model(rng: np.random.Generator) -> Any:
    """Return a network trained on scenes drawn with `rng`."""
    model = DetectionModel(get_narrow_config("yolov5n"), nc=2)
    model.nc, model.names = 2, {0: "disc", 1: "square"}
    model.hyp = yaml.safe_load((ROOT / "data/hyps/hyp.scratch-low.yaml").read_text())
    model.hyp |= {"cls": 0.05}
    loss, optimiser = ComputeLoss(model), torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEP_COUNT)
    for _ in range(STEP_COUNT):
        samples = [generate_scene(TRAINING_SIDE, TRAINING_SIDE, rng) for _ in range(BATCH_SIZE)]
        labels = torch.tensor([[index, *label] for index, (_, label) in enumerate(samples)])
        optimiser.zero_grad()
        loss(model(create_batch([image for image, _ in samples])), labels)[0].backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def write_reference_detections(name: str, size_hw: tuple[int, int] = (HEIGHT, WIDTH)) -> None:
    """Run the model file `name` at `size_hw` as YOLOv5's detect.py does, and write NAME.found."""
    network, detections = (
        DetectMultiBackend(str(OUTPUT_DIRECTORY / name), data=OUTPUT_DIRECTORY / "data.yaml"),
        {},
    )
    for frame in (OUTPUT_DIRECTORY / "frames").glob("*.png"):
        image = np.asarray(cv2.imread(str(frame)))
        rows = network(create_batch([letterbox(image, size_hw, auto=False)[0]]))
        (boxes,) = non_max_suppression(rows)
        scale_boxes(size_hw, boxes[:, :4], image.shape)
        detections[frame.name] = boxes.tolist()
    (OUTPUT_DIRECTORY / f"{name}.found").write_text(json.dumps(detections))


def main() -> None:
    """Train the network, export it in each format, and record its detections."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = train_model(rng)
    (OUTPUT_DIRECTORY / "frames").mkdir(exist_ok=True)
    for index in range(FRAME_COUNT):
        image, _ = generate_scene(*((240, 400), (300, 260))[index % 2], rng)
        cv2.imwrite(str(OUTPUT_DIRECTORY / f"frames/{index}.png"), image)
    data = {"path": str(OUTPUT_DIRECTORY), "train": "frames", "val": "frames", "names": model.names}
    (OUTPUT_DIRECTORY / "data.yaml").write_text(yaml.safe_dump(data))

    experimental.attempt_download = str  # it would search online for every file
    # The exporter was written for the tracer that PyTorch used before 2.9.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    onnx, tflite = {"include": ["onnx"], "opset": 17}, {"include": ["tflite"]}
    for name, network, options in (
        ("fixed", model, onnx | {"opset": 12}),
        ("dynamic", model, onnx | {"dynamic": True}),
        ("single", create_single_class_model(model), onnx),
        ("masks", SegmentationModel(get_narrow_config("segment/yolov5n-seg"), nc=2), onnx),
        ("float", model, tflite),
        ("whole", model, tflite | {"int8": True}),
    ):
        torch.save({"model": network}, weights := OUTPUT_DIRECTORY / f"{name}.pt")
        if not export.run(OUTPUT_DIRECTORY / "data.yaml", weights, [HEIGHT, WIDTH], **options):
            sys.exit(f"the exporter failed on {name}")
    for name in ("fixed.onnx", "single.onnx", "float-fp16.tflite", "whole-int8.tflite"):
        write_reference_detections(name)
    write_reference_detections("dynamic.onnx", (WIDTH, WIDTH))


if __name__ == "__main__":
    main()
