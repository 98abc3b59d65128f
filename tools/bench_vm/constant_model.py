"""A model with a constant output: one lesion in the centre of the picture area.

Under emulation, one inference of a shipped model takes a second. This model does no computation.
Its marker proves that frames reach the detector and that the results return.
"""

import hashlib
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from appliance.detection.decoders.yolo import BOX_FIELD_COUNT, STRIDES
from appliance.detection.known_answer import record_known_answer
from appliance.detection.model_card import ModelCard, ScoreThresholds, write_model_card

INPUT_SIZE = 32
ANCHORS_WH = ((8, 8), (8, 8), (8, 8))  # the same at every stride
OBJECTNESS_INDEX = 4


def write_constant_model(path: Path) -> None:
    """Write the ONNX model to `path`, and its model card beside it."""
    box_count = sum(len(ANCHORS_WH) * (INPUT_SIZE // stride) ** 2 for stride in STRIDES)
    logits = np.zeros((1, box_count, BOX_FIELD_COUNT), np.float32)
    logits[0, :-1, OBJECTNESS_INDEX] = -9
    logits[0, -1, OBJECTNESS_INDEX] = 9
    input_shape = (1, INPUT_SIZE, INPUT_SIZE, 3)
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["logits"], value=numpy_helper.from_array(logits))],
        "constant",
        [helper.make_tensor_value_info("picture", TensorProto.UINT8, input_shape)],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, logits.shape)],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    card = ModelCard(
        backbone="none",
        terms="For the virtual bench only.",
        sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        size=INPUT_SIZE,
        anchors=(ANCHORS_WH, ANCHORS_WH, ANCHORS_WH),
        thresholds=ScoreThresholds(sensitive=0.5, balanced=0.5, quiet=0.5, confident=0.5),
        known_answer=record_known_answer(logits[0]),
    )
    write_model_card(path, card)
