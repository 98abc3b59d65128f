"""A network with the input and output of a stock YOLOv5 export, which finds red and blue squares.

Each 32-pixel cell has YOLOv5's 63 rows. The first four are its quadrants, and their scores measure
how red (class 0) or blue (class 1) those are.
"""

import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

ROWS_PER_CELL, CELL_SIZE, QUADRANT_SIZE = 63, 32, 16
RED, BLUE = (0, 0, 255), (255, 0, 0)  # in OpenCV's BGR order


def create_head_parameters(class_count):
    """Return the weights (outputs × row × column × RGB) and biases for `class_count`."""
    weights, bias = (
        np.zeros((ROWS_PER_CELL, 5 + class_count, 2, 2, 3), "f4"),
        np.zeros((ROWS_PER_CELL, 5 + class_count), "f4"),
    )
    bias[:, 4:] = -5
    for quadrant, (y, x) in enumerate(np.ndindex(2, 2)):
        colours = [(8, -16, 8), (12, -6, -6), (-6, -6, 12)]
        weights[quadrant, 4:, y, x] = colours[: 1 + class_count]
    return weights.reshape(-1, 2, 2, 3), bias.ravel()


def create_decoding_constants(width, height, class_count):
    """Return the factors and offsets from sigmoids to boxes in a `width` × `height` image."""
    offsets = np.zeros(
        (height // CELL_SIZE, width // CELL_SIZE, ROWS_PER_CELL, 5 + class_count), "f4"
    )
    for row, column, y, x in np.ndindex(*offsets.shape[:2], 2, 2):
        offsets[row, column, 2 * y + x, :2] = (
            CELL_SIZE * column + QUADRANT_SIZE * x,
            CELL_SIZE * row + QUADRANT_SIZE * y,
        )
    factors = np.array(
        [
            QUADRANT_SIZE,
            QUADRANT_SIZE,
            2 * QUADRANT_SIZE,
            2 * QUADRANT_SIZE,
            *[1] * (1 + class_count),
        ],
        "f4",
    )
    return factors, offsets.reshape(1, -1, 5 + class_count)


def write_onnx(path, size_wh=(128, 96), class_count=2, dynamic_size=False, outlier_gain=1, last=()):
    """Write an ONNX network for `size_wh` and `class_count` to `path`, and return that.

    `dynamic_size` leaves the input shape dynamic. `outlier_gain` scales an unused channel, which is
    then an outlier for quantization. `last` is an additional operator and its attributes.
    """
    weights, bias = create_head_parameters(class_count)
    factors, offsets = create_decoding_constants(*size_wh, class_count)
    initializers = {
        "stem": np.array([*20 * np.eye(3), [outlier_gain] * 3], "f4").reshape(4, 3, 1, 1),
        "weights": np.pad(weights.transpose(0, 3, 1, 2) / 20, ((0, 0), (0, 1), (0, 0), (0, 0))),
        "bias": bias,
        "shape": np.array([0, -1, 5 + class_count]),
        "factors": factors,
        "offsets": offsets,
    }
    operator, attributes = last or ("Identity", {})
    window = {
        "kernel_shape": (QUADRANT_SIZE, QUADRANT_SIZE),
        "strides": (QUADRANT_SIZE, QUADRANT_SIZE),
    }
    nodes = [
        helper.make_node("AveragePool", ["images"], ["means"], **window),
        helper.make_node("Conv", ["means", "stem"], ["mixed"]),
        helper.make_node("Sigmoid", ["mixed"], ["gate"]),
        helper.make_node("Mul", ["mixed", "gate"], ["silu"]),
        helper.make_node("Conv", ["silu", "weights", "bias"], ["logits"], strides=(2, 2)),
        helper.make_node("Transpose", ["logits"], ["transposed"], perm=(0, 2, 3, 1)),
        helper.make_node("Reshape", ["transposed", "shape"], ["rows"]),
        helper.make_node("Sigmoid", ["rows"], ["probabilities"]),
        helper.make_node("Mul", ["probabilities", "factors"], ["scaled"]),
        helper.make_node("Add", ["scaled", "offsets"], ["decoded"]),
        helper.make_node(operator, ["decoded"], ["output0"], **attributes),
    ]
    shape = ("batch", 3, "height", "width") if dynamic_size else (1, 3, *size_wh[::-1])
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, [None] * 3)],
        [numpy_helper.from_array(values, name) for name, values in initializers.items()],
    )
    save(helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 12)]), path)
    return path


def write_tflite(path, int8, size_wh=(128, 96), class_count=2):
    """Write a TFLite network for `size_wh` and `class_count` to `path`, and return that.

    Channels are last, and coordinates are from 0 to 1. With `int8`, the input and output are uint8.
    """
    pytest.importorskip("ai_edge_litert")
    from tools.quantization.tflite_writer import Quantization, TfliteWriter

    (width, height), writer = size_wh, TfliteWriter()
    factors, offsets = create_decoding_constants(width, height, class_count)
    units = np.array([*size_wh, *size_wh, *[1] * (1 + class_count)], "f4")

    def add_layer(name, inputs, shape, *options, **fields):
        inputs = [inputs[0], *map(writer.add_constant, inputs[1:])]
        return writer.add_operator(name, inputs, writer.add_tensor(shape, None), *options, **fields)

    shape = (1, height, width, 3)
    x = graph_input = writer.add_tensor(
        shape, *((Quantization((1 / 255,)), "uint8") if int8 else (None,))
    )
    if int8:
        x = add_layer("DEQUANTIZE", [x], shape)
    window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), QUADRANT_SIZE)
    x = add_layer(
        "AVERAGE_POOL_2D",
        [x],
        (1, height // QUADRANT_SIZE, width // QUADRANT_SIZE, 3),
        "Pool2DOptions",
        **window,
    )
    shape = (1, height // CELL_SIZE, width // CELL_SIZE, ROWS_PER_CELL * (5 + class_count))
    x = add_layer(
        "CONV_2D",
        [x, *create_head_parameters(class_count)],
        shape,
        "Conv2DOptions",
        strideH=2,
        strideW=2,
    )
    x = add_layer("RESHAPE", [x, np.array(offsets.shape, "i4")], offsets.shape)
    x = add_layer("LOGISTIC", [x], offsets.shape)
    x = add_layer("MUL", [x, factors / units], offsets.shape, "MulOptions")
    x = add_layer("ADD", [x, offsets / units], offsets.shape, "AddOptions")
    if int8:
        x = writer.add_operator(
            "QUANTIZE", [x], writer.add_tensor(x.shape, Quantization((0.0042,), 4), "uint8")
        )
    path.write_bytes(writer.serialize_model(graph_input, x))
    return path


def write_image(path, size_wh, *squares):
    """Write a grey `size_wh` image with `squares` of (box, colour) to `path`, and return that."""
    image = np.full((*size_wh[::-1], 3), 120, np.uint8)
    for (x1, y1, x2, y2), colour in squares:
        image[y1:y2, x1:x2] = colour
    cv2.imwrite(str(path), image)
    return path
