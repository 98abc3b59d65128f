"""GPTQ: round each layer's weights so that the change of its output is minimal.

Each weight's rounding error is propagated to the weights that are not yet rounded, according to the
covariance of their inputs. The remaining error goes into the bias.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper

FloatArray = NDArray[Any]

LAYER_OPERATORS = ("Conv", "Gemm")
LEVEL_COUNT = 64  # on each side of zero: ONNX Runtime's grid for 7-bit weights
POSITIONS_PER_IMAGE = 256
DAMPING = 0.003
BLOCK_SIZE = 64  # weights whose errors are propagated in one matrix product, for speed


def _sample_patches(
    tensor: FloatArray, kernel: int, group_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return sampled kernel inputs, with a 1 for the bias: groups × positions × inputs."""
    if tensor.ndim == 2:  # a transformer's tokens are the positions
        tensor = tensor.T[None, ..., None]
    margin = (kernel // 2, (kernel - 1) // 2)
    windows = sliding_window_view(
        np.pad(tensor[0], ((0, 0), margin, margin)), (kernel,) * 2, (1, 2)
    )
    rows, columns = windows.shape[1:3]
    y, x = np.divmod(rng.permutation(rows * columns)[:POSITIONS_PER_IMAGE], columns)
    patches = windows[:, y, x].swapaxes(0, 1).reshape(len(y), group_count, -1).swapaxes(0, 1)
    return np.concatenate([patches, np.ones_like(patches[..., :1])], axis=2)


def _round_layer(
    weights: FloatArray, bias: FloatArray, moments: FloatArray
) -> tuple[FloatArray, FloatArray]:
    group_count, input_count = len(moments), moments.shape[1] - 1
    power = np.diagonal(moments, axis1=1, axis2=2)
    order = np.append(np.argsort(-power[:, :-1].mean(0)), input_count)  # strongest first, bias last
    damped = moments + np.eye(input_count + 1) * (DAMPING * power + 1e-3)[:, None]
    cholesky = np.linalg.cholesky(np.linalg.inv(damped[:, order][:, :, order])).swapaxes(1, 2)
    rows = np.column_stack([weights.reshape(len(bias), -1), bias]).astype(float)
    rows = rows.reshape(group_count, -1, input_count + 1)[..., order]
    original, peak = rows.copy(), np.abs(rows[..., :-1]).max(2)
    step = peak / LEVEL_COUNT + 1e-30
    for start in range(0, input_count, BLOCK_SIZE):
        end = min(start + BLOCK_SIZE, input_count)
        errors = np.empty_like(rows[..., start:end])
        for i in range(start, end):
            rounded = (rows[..., i] / step).round().clip(-LEVEL_COUNT, LEVEL_COUNT) * step
            # Keep the largest weight, so that the quantizer derives the same grid.
            rounded = np.where(np.abs(original[..., i]) == peak, original[..., i], rounded)
            errors[..., i - start] = error = (rows[..., i] - rounded) / cholesky[:, i, i, None]
            rows[..., i:end] -= error[..., None] * cholesky[:, None, i, i:end]
        rows[..., end:] -= errors @ cholesky[:, start:end, end:]
    rows = rows[..., np.argsort(order)].reshape(len(bias), -1).astype(np.float32)
    return rows[:, :-1].reshape(weights.shape), rows[:, -1]


def round_weights(model: onnx.ModelProto, activations: Iterable[dict[str, FloatArray]]) -> None:
    """Round the weights of `model` in place.

    `activations` yields the input of every layer, for one image at a time.
    """
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [node.input for node in model.graph.node if node.op_type in LAYER_OPERATORS]
    moments: list[Any] = [0.0] * len(layers)
    rng = np.random.default_rng(0)
    for tensors in activations:
        for index, (source, weights, _) in enumerate(layers):
            channels_per_group, kernel = (*initializers[weights].dims, 1)[1:3]
            patches = _sample_patches(
                tensors[source], kernel, tensors[source].shape[1] // channels_per_group, rng
            )
            moments[index] += patches.swapaxes(1, 2) @ patches
    for (_, *names), layer_moments in zip(layers, moments, strict=True):
        weights, bias = (numpy_helper.to_array(initializers[name]) for name in names)
        for name, values in zip(
            names, _round_layer(weights, bias, layer_moments.astype(float)), strict=True
        ):
            initializers[name].CopyFrom(numpy_helper.from_array(values, name))
