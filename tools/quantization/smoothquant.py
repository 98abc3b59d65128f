"""SmoothQuant: equalize the channel ranges at the inputs of a transformer's linear layers.

A few channels have ranges many times larger than the others, but all share one INT8 scale. Each
channel is centred and scaled before quantization, and the layer's weights and bias invert that.
"""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tools.quantization.gptq import FloatArray

MIGRATION_STRENGTH = 0.6  # fraction of the range imbalance that moves into the weights


def find_token_tensors(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the inputs of the Gemm nodes in `graph`, without duplicates."""
    return list(dict.fromkeys(node.input[0] for node in graph.node if node.op_type == "Gemm"))


def apply_smoothquant(graph: onnx.GraphProto, activations: Iterable[dict[str, FloatArray]]) -> None:
    """Rewrite `graph` in place. `activations` yields the token tensors of one image at a time."""
    extremes = [
        {name: (x.min(0), x.max(0)) for name, x in tensors.items()} for tensors in activations
    ]
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    nodes, transforms = [], dict[str, tuple[FloatArray, FloatArray]]()
    for node in graph.node:
        if node.op_type == "Gemm":
            source = node.input[0]
            centred, smoothed = f"{source}.centred", f"{source}.even"
            if source not in transforms:
                low, high = np.mean([image_extremes[source] for image_extremes in extremes], 0)
                relative_range = np.maximum((high - low) / np.median(high - low), 0.2)
                centre, scale = transforms[source] = (
                    (low + high) / 2,
                    relative_range**MIGRATION_STRENGTH,
                )
                for operator, input_name, output_name, operand in (
                    ("Add", source, centred, -centre),
                    ("Mul", centred, smoothed, 1 / scale),
                ):
                    graph.initializer.append(numpy_helper.from_array(operand, f"{output_name}.by"))
                    nodes.append(
                        helper.make_node(
                            operator, [input_name, f"{output_name}.by"], [output_name], output_name
                        )
                    )
            centre, scale = transforms[source]
            weights, bias = (numpy_helper.to_array(initializers[name]) for name in node.input[1:])
            compensated = weights * scale, bias + weights @ centre
            for name, values in zip(node.input[1:], compensated, strict=True):
                initializers[name].CopyFrom(numpy_helper.from_array(values, name))
            node.input[0] = smoothed
        nodes.append(node)
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
