"""Conversion of this project's INT8 ONNX file to TFLite, with the same weights and scales.

An operator is integer if its inputs and its output are quantized in the ONNX file, and float
otherwise. Image tensors are channels-last throughout.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from tools.quantization.tflite_writer import Quantization, TfliteTensor, TfliteWriter

SAME, VALID = 0, 1
CHANNELS_LAST = (0, 2, 3, 1)
ARITHMETIC = {"Add": "AddOptions", "Sub": "SubOptions", "Mul": "MulOptions", "Div": "DivOptions"}


def _get_attributes(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


class _GraphConverter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.writer = TfliteWriter()
        self._constants = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
        self._shapes = {
            item.name: tuple(dimension.dim_value for dimension in item.type.tensor_type.shape.dim)
            for item in (*graph.input, *graph.value_info, *graph.output)
        }
        self._producers = {node.output[0]: node for node in graph.node}
        self._consumers = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._consumers[name].append(node)
        input_name = graph.input[0].name
        self.tensors = {
            input_name: self.writer.add_tensor(
                self._shapes[input_name], Quantization((1.0,)), "uint8"
            )
        }

    def convert_node(self, node: NodeProto) -> None:
        """Add the TFLite operators for `node`."""
        if node.input[0] not in self._constants:  # weights are read by their convolution
            self.tensors[node.output[0]] = self._convert_operator(node)

    def _convert_operator(self, node: NodeProto) -> TfliteTensor:
        source, add_operator = self.tensors[node.input[0]], self.writer.add_operator
        match node.op_type:
            case "Transpose" | "DequantizeLinear":
                return source
            case "Cast":
                return self._requantize_tensor(None, source)
            case "QuantizeLinear":
                return self._requantize_tensor(self._get_quantization(node), source)
            case "Conv":
                return self._convert_convolution(node, source)
            case "Add" | "Sub" | "Mul" | "Div":
                inputs = [self._get_operand(name) for name in node.input]
                quantization = (
                    self._get_output_quantization(node)
                    if all(item.quantization for item in inputs)
                    else None
                )
                inputs = [
                    item if quantization else self._requantize_tensor(None, item) for item in inputs
                ]
                output = self._add_output(node, quantization)
                return add_operator(node.op_type.upper(), inputs, output, ARITHMETIC[node.op_type])
            case "Concat":
                quantization, axis = (
                    self._get_output_quantization(node),
                    3 if len(source.shape) == 4 else 1,
                )
                inputs = [
                    self._requantize_tensor(quantization, self.tensors[name]) for name in node.input
                ]
                output = self._add_output(node, quantization)
                return add_operator(
                    "CONCATENATION", inputs, output, "ConcatenationOptions", axis=axis
                )
            case "Relu":
                return add_operator(
                    "RELU", [self._requantize_tensor(None, source)], self._add_output(node, None)
                )
            case "Clip" if [self._constants[name] for name in node.input[1:]] == [0, 6]:
                return add_operator(
                    "RELU6", [self._requantize_tensor(None, source)], self._add_output(node, None)
                )
            case "MaxPool":  # it follows a ReLU, so zero padding changes no maximum
                source, window = self._prepare_window(node, source)
                window["filterHeight"], window["filterWidth"] = _get_attributes(node)[
                    "kernel_shape"
                ]
                output = self._add_output(node, source.quantization)
                return add_operator("MAX_POOL_2D", [source], output, "Pool2DOptions", **window)
            case "Resize" if _get_attributes(node)["mode"] == b"nearest":
                output = self._add_output(node, source.quantization)
                size = self.writer.add_constant(np.array(output.shape[1:3], np.int32))
                return add_operator("RESIZE_NEAREST_NEIGHBOR", [source, size], output)
            case "Reshape":
                output = self._add_output(node, source.quantization)
                shape = self.writer.add_constant(np.array(output.shape, np.int32))
                return add_operator("RESHAPE", [source, shape], output)
        raise NotImplementedError(f"{node.name}: this {node.op_type} has no TFLite equivalent")

    def _convert_convolution(self, node: NodeProto, source: TfliteTensor) -> TfliteTensor:
        (weights, scales), attributes = self._get_constant(node.input[1]), _get_attributes(node)
        bias = np.multiply(*self._get_constant(node.input[2]))
        depthwise = attributes["group"] > 1
        assert set(attributes["dilations"]) == {1}
        assert not depthwise or weights.shape[:2] == (attributes["group"], 1)
        weights = weights.transpose((1, 2, 3, 0) if depthwise else CHANNELS_LAST)
        kernel = self.writer.add_constant(weights, Quantization(tuple(scales), axis=3 * depthwise))
        if quantization := source.quantization and self._get_output_quantization(node):
            bias_scales = scales * source.quantization.scales[0]
            bias_tensor = self.writer.add_constant(
                (bias / bias_scales).round().astype("i4"), Quantization(tuple(bias_scales))
            )
        else:
            source, kernel = (
                self._requantize_tensor(None, source),
                self._requantize_tensor(None, kernel),
            )
            bias_tensor = self.writer.add_constant(bias.astype(np.float32))
        source, fields = self._prepare_window(node, source)
        name, options = "CONV_2D", "Conv2DOptions"
        if depthwise:
            name, options, fields["depthMultiplier"] = f"DEPTHWISE_{name}", f"Depthwise{options}", 1
        output = self._add_output(node, quantization)
        return self.writer.add_operator(
            name, [source, kernel, bias_tensor], output, options, **fields
        )

    def _prepare_window(
        self, node: NodeProto, source: TfliteTensor
    ) -> tuple[TfliteTensor, dict[str, Any]]:
        """Return the kernel's input, padded if necessary, and the stride and padding options."""
        (stride_y, stride_x), pads = (_get_attributes(node)[name] for name in ("strides", "pads"))
        # With a stride, SAME pads only the bottom and the right, and ONNX pads every side.
        if explicit := any(pads) and (stride_y, stride_x) != (1, 1):
            margins = np.array([(0, 0), pads[::2], pads[1::2], (0, 0)], np.int32)
            shape = tuple((margins.sum(1) + source.shape).tolist())
            padded = self.writer.add_tensor(shape, source.quantization)
            source = self.writer.add_operator(
                "PAD", [source, self.writer.add_constant(margins)], padded
            )
        padding = VALID if explicit or not any(pads) else SAME
        return source, {"padding": padding, "strideH": stride_y, "strideW": stride_x}

    def _get_constant(self, name: str) -> tuple[Any, Any]:
        """Return the values and the scales of the constant `name`."""
        if name in self._constants:
            return self._constants[name], 1.0
        values, scales = self._producers[name].input[:2]
        return self._constants[values], self._constants[scales].astype(float)

    def _get_operand(self, name: str) -> TfliteTensor:
        if name in self.tensors:
            return self.tensors[name]
        return self.writer.add_constant(self._constants[name].reshape(-1))  # scalar or per channel

    def _get_quantization(self, quantizer: NodeProto) -> Quantization:
        scale, zero_point = (self._constants[name].item() for name in quantizer.input[1:])
        return Quantization((scale,), zero_point - 128)  # from unsigned to signed

    def _get_output_quantization(self, node: NodeProto) -> Quantization | None:
        consumers = self._consumers[node.output[0]]
        return (
            self._get_quantization(consumers[0])
            if {item.op_type for item in consumers} == {"QuantizeLinear"}
            else None
        )

    def _add_output(self, node: NodeProto, quantization: Quantization | None) -> TfliteTensor:
        shape = self._shapes[node.output[0]]
        channels_last_shape = (
            tuple(shape[axis] for axis in CHANNELS_LAST) if len(shape) == 4 else shape
        )
        return self.writer.add_tensor(channels_last_shape, quantization)

    def _requantize_tensor(
        self, quantization: Quantization | None, tensor: TfliteTensor
    ) -> TfliteTensor:
        if tensor.quantization == quantization:
            return tensor
        output = self.writer.add_tensor(tensor.shape, quantization)
        return self.writer.add_operator(
            "QUANTIZE" if quantization else "DEQUANTIZE", [tensor], output
        )


def write_tflite(int8_model: Path, output_path: Path) -> None:
    """Convert the ONNX file `int8_model` to the TFLite file `output_path`."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(int8_model)).graph
    converter = _GraphConverter(graph)
    for node in graph.node:
        converter.convert_node(node)
    endpoints = (converter.tensors[end[0].name] for end in (graph.input, graph.output))
    output_path.write_bytes(converter.writer.serialize_model(*endpoints))
