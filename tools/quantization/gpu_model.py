"""Conversion of the float model to the form that TensorRT accepts, with FP16 weights.

TensorRT rejects the INT8 file, because it supports no unsigned or asymmetric activations. In FP16
these networks are fast enough, need no calibration, and also run on CUDA and Intel GPUs.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_gpu_model(float_model: Path, output_path: Path) -> None:
    """Write the ONNX file `float_model` to `output_path` with FP16 weights."""
    model = onnx.load(float_model)
    graph = model.graph
    transpose, cast, *other_nodes = graph.node
    assert (transpose.op_type, cast.op_type) == ("Transpose", "Cast")
    # TensorRT accepts a uint8 input only if its first operator is a cast.
    input_nodes = [
        helper.make_node("Cast", transpose.input, ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["pixels"], cast.output, perm=(0, 3, 1, 2)),
    ]
    for tensor in graph.initializer:
        if len(tensor.dims) in (2, 4):  # every runtime folds this cast when it loads the file
            name, half_weights = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half_weights, f"{name}.half"))
            input_nodes.append(
                helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT)
            )
    nodes = input_nodes + other_nodes
    graph.CopyFrom(helper.make_graph(nodes, "gpu", graph.input, graph.output, graph.initializer))
    onnx.checker.check_model(model)
    onnx.save(model, output_path)
