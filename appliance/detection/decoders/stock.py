"""Model format "yolov5", from YOLOv5's own exporter: a letterboxed image in, decoded boxes out."""

from typing import ClassVar

import cv2
import numpy as np

from appliance.common.boxes import Box, Detection
from appliance.detection.decoders.yolo import BOX_FIELD_COUNT, OBJECTNESS_COLUMN
from appliance.detection.known_answer import create_test_image
from appliance.detection.loading import UnsupportedModelError
from appliance.detection.model_card import ModelCard
from appliance.detection.runtimes import InputSpec, Runtime, Tensor
from appliance.detection.suppression import merge_overlapping_boxes
from appliance.video.frame import Frame, Pixels
from appliance.video.resize import crop_and_resize

EXPECTED_MODEL_DESCRIPTION = (
    "expected a YOLOv5 detector exported to ONNX or TFLite without --nms, from one RGB image"
    " to 1 × boxes × (5 + classes)"
)
PADDING_LEVEL = 114
MAX_INPUT_SIDE = 4096
# The usual three levels, and those of the P6, P7, P2 and P34 variants.
STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (8, 16, 32, 64, 128), (4, 8, 16, 32), (8, 16))
ANCHORS_PER_CELL = range(2, 7)  # excludes YOLOX and YOLOv6: the same columns, but one row per cell
SCORE_TOLERANCE = 0.02  # quantized scores can be slightly outside 0 to 1


def _format_shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


class StockPreprocessor:
    """Converts images to the input that `input_spec` describes, of `width` × `height` pixels.

    ONNX exports have the channels first, and TFLite exports have them last.
    """

    def __init__(self, input_spec: InputSpec) -> None:
        shape, dtype = input_spec.shape, np.dtype(input_spec.dtype)
        if len(shape) != 4 or shape[0] != 1 or 3 not in (shape[1], shape[3]):
            raise UnsupportedModelError(
                f"its input shape is {_format_shape(shape)}; {EXPECTED_MODEL_DESCRIPTION}"
            )
        if max(shape) > MAX_INPUT_SIDE:
            raise UnsupportedModelError(
                f"its input shape {_format_shape(shape)} exceeds the limit of {MAX_INPUT_SIDE}"
                " pixels per side"
            )
        expects_unit_range = input_spec.scale != 1 if input_spec.scale else dtype.kind == "f"
        if not expects_unit_range:
            raise UnsupportedModelError(
                f"it has no model card (a .json of the same name) and takes {dtype} pixels; without"
                f" a card, {EXPECTED_MODEL_DESCRIPTION}"
            )
        self._channels_first = shape[1] == 3
        self.height, self.width = shape[2:] if self._channels_first else shape[1:3]
        levels = np.arange(256) / 255
        if input_spec.scale:
            limits = np.iinfo(dtype)
            quantized = (levels / input_spec.scale + input_spec.zero_point).round()
            levels = quantized.clip(limits.min, limits.max)
        self._lookup_table = levels.astype(dtype)

    def letterbox_area(self, frame: Frame, area: Box) -> tuple[Pixels, Box]:
        """Return the `area` of `frame` scaled and padded to the input size, and its box there."""
        scale = min(self.width / area.width, self.height / area.height)
        width, height = max(1, round(area.width * scale)), max(1, round(area.height * scale))
        left, top = (self.width - width) // 2, (self.height - height) // 2
        image = np.full((self.height, self.width, 3), PADDING_LEVEL, np.uint8)
        content = crop_and_resize(frame, area, (width, height))
        image[top : top + height, left : left + width] = content
        return image, Box(left, top, left + width, top + height)

    def convert_to_tensor(self, image: Pixels) -> Tensor:
        """Return the RGB `image` in the input's layout and data type, without the batch axis."""
        if self._channels_first:
            image = np.asarray(cv2.split(image))
        if self._lookup_table.dtype == np.float16:  # which cv2.LUT lacks in OpenCV 4
            return self._lookup_table.take(image)
        return cv2.LUT(image.reshape(len(image), -1), self._lookup_table).reshape(image.shape)


class StockNetwork:
    """The `DetectionNetwork` for a stock export that is loaded in `runtime`.

    Its `card` has no known answer, so the shape and range of its output are validated instead.
    """

    load_error_hint: ClassVar[str] = EXPECTED_MODEL_DESCRIPTION

    def __init__(self, runtime: Runtime, card: ModelCard) -> None:
        self._runtime = runtime
        self._preprocessor = StockPreprocessor(runtime.input)
        size_wh = self._preprocessor.width, self._preprocessor.height
        test_image = np.asarray(cv2.resize(create_test_image(256), size_wh), np.uint8)
        rows = np.asarray(self._compute_rows(test_image), np.float32)
        _validate_output_shape(rows, size_wh)
        is_in_pixels = bool(rows[:, :2].max() > 2)  # TFLite coordinates are from 0 to 1
        _validate_output_values(rows, is_in_pixels)
        class_count = rows.shape[1] - BOX_FIELD_COUNT
        if card.classes and max(card.classes) >= class_count:
            raise UnsupportedModelError(
                f"its highest class index is {class_count - 1}, but its card's classes include"
                f" {max(card.classes)}"
            )
        self._class_columns = BOX_FIELD_COUNT + np.array(card.classes or range(class_count))
        self._scale_xywh = np.array((1, 1, 1, 1) if is_in_pixels else size_wh * 2, np.float32)

    def find_lesions(self, frame: Frame, area: Box, min_score: float) -> list[Detection]:
        """Return the detections of at least `min_score` in the `area` of `frame`, best first.

        Classes are merged, so a lesion gets one detection however it is classified.
        """
        image, content = self._preprocessor.letterbox_area(frame, area)
        rows = self._compute_rows(image)
        rows = rows[rows[:, OBJECTNESS_COLUMN] >= min_score].astype(np.float32)
        if not len(rows):
            return []
        scores = (rows[:, OBJECTNESS_COLUMN] * rows[:, self._class_columns].max(1)).clip(0, 1)
        centres, sizes = np.hsplit(rows[:, :4] * self._scale_xywh, 2)
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]) - (content.x1, content.y1) * 2
        unit_boxes = (boxes / ((content.width, content.height) * 2)).clip(0, 1)
        boxes = unit_boxes * ((area.width, area.height) * 2) + (area.x1, area.y1) * 2
        return merge_overlapping_boxes(np.column_stack([boxes, scores]).tolist(), min_score)

    def _compute_rows(self, image: Pixels) -> Tensor:
        return self._runtime.run_inference(self._preprocessor.convert_to_tensor(image))[0]


def _validate_output_shape(rows: Tensor, size_wh: tuple[int, int]) -> None:
    width, height = size_wh
    valid_row_counts = {
        anchor_count * sum((height // stride) * (width // stride) for stride in strides)
        for strides in STRIDE_SETS
        for anchor_count in ANCHORS_PER_CELL
    }
    if rows.ndim == 2 and rows.shape[1] > BOX_FIELD_COUNT and len(rows) in valid_row_counts:
        return
    is_transposed = rows.ndim == 2 and len(rows) < rows.shape[1]
    hint = ", as in YOLOv5u, YOLOv8 and later" if is_transposed else ""
    raise UnsupportedModelError(
        f"its output shape is {_format_shape((1, *rows.shape))}{hint}; {EXPECTED_MODEL_DESCRIPTION}"
    )


def _validate_output_values(rows: Tensor, is_in_pixels: bool) -> None:
    objectness, scores = rows[:, OBJECTNESS_COLUMN], rows[:, OBJECTNESS_COLUMN:]
    if is_in_pixels and not ((objectness > 0) & (objectness < 0.1)).any():
        raise UnsupportedModelError(
            "its scores are rounded away, as when INT8 gives them the same scale as the pixel"
            " coordinates (tools.quantize does not)"
        )
    is_in_range = scores.min() > -SCORE_TOLERANCE and scores.max() < 1 + SCORE_TOLERANCE
    if not (np.isfinite(rows).all() and is_in_range):
        raise UnsupportedModelError(
            "its scores are not from 0 to 1, as in a segmentation network; "
            + EXPECTED_MODEL_DESCRIPTION
        )
    coarsest_level_rows = rows[-max(1, len(rows) // 100) :]
    if not coarsest_level_rows[:, 2:4].any():
        raise UnsupportedModelError(
            "its larger boxes have zero size, as in INT8 exports from a newer TensorFlow: export it"
            " with TensorFlow 2.13.1, or without --int8"
        )
