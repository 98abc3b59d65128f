"""A network that is not a detector, and that has two outputs of different shapes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

from appliance.detection.runtimes import open_runtime

INPUT_SIZE = 32


def write_classifier(path):
    """Write a network to `path`, and return that.

    It takes an RGB image. Its outputs are the mean of each channel, and the image's red channel.
    """
    nodes = [
        helper.make_node("Cast", ["image"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["means"], axes=[1, 2], keepdims=0),
        helper.make_node("Gather", ["pixels", "red_index"], ["red"], axis=3),
    ]
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, (1, INPUT_SIZE, INPUT_SIZE, 3))],
        [
            helper.make_tensor_value_info("means", TensorProto.FLOAT, (1, 3)),
            helper.make_tensor_value_info("red", TensorProto.FLOAT, (1, INPUT_SIZE, INPUT_SIZE)),
        ],
        [numpy_helper.from_array(np.array(0), "red_index")],
    )
    save(helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 12)]), path)
    return path


def load_classifier_runtime(path, runtime_name):
    """Return the runtime `runtime_name` with the network at `path` loaded."""
    return open_runtime(runtime_name, path.read_bytes())
