"""Assembles a TFLite file from tensors and operators, on LiteRT's own schema."""

from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray


class Quantization(NamedTuple):
    """The scales and zero point of a tensor. Several `scales` are per channel along `axis`."""

    scales: tuple[float, ...]
    zero_point: int = 0
    axis: int = 0


class TfliteTensor(NamedTuple):
    """A tensor of the model: its index, its shape and, unless it is float, its quantization."""

    tensor_index: int
    shape: tuple[int, ...]
    quantization: Quantization | None


def _create_table(type_name: str, **fields: Any) -> Any:
    table = getattr(schema, f"{type_name}T")()
    vars(table).update(fields)
    return table


class TfliteWriter:
    """Builds a TFLite model with one subgraph."""

    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._buffers = [_create_table("Buffer")]  # buffer 0 means "no data"
        self._codes: list[int] = []

    def add_tensor(
        self, shape: tuple[int, ...], quantization: Quantization | None, dtype: str = ""
    ) -> TfliteTensor:
        """Add and return a tensor of `shape`. `dtype` defaults to int8 with a `quantization`."""
        type_name = getattr(
            schema.TensorType, (dtype or ("int8" if quantization else "float32")).upper()
        )
        table = _create_table(
            "Tensor", shape=list(shape), type=type_name, name=str(len(self._tensors))
        )
        if quantization:
            table.quantization = _create_table(
                "QuantizationParameters",
                scale=list(quantization.scales),
                zeroPoint=[quantization.zero_point] * len(quantization.scales),
                quantizedDimension=quantization.axis,
            )
        self._tensors.append(table)
        return TfliteTensor(len(self._tensors) - 1, shape, quantization)

    def add_constant(
        self, values: NDArray[Any], quantization: Quantization | None = None
    ) -> TfliteTensor:
        """Add and return a tensor that holds `values`, with an optional `quantization`."""
        tensor = self.add_tensor(values.shape, quantization, values.dtype.name)
        self._tensors[-1].buffer = len(self._buffers)
        self._buffers.append(
            _create_table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8))
        )
        return tensor

    def add_operator(
        self,
        name: str,
        inputs: list[TfliteTensor],
        output: TfliteTensor,
        options: str = "",
        **fields: Any,
    ) -> TfliteTensor:
        """Add the builtin operator `name` from `inputs` to `output`, and return `output`.

        `options` names its options table in the schema, and `fields` are that table's values.
        """
        if (code := getattr(schema.BuiltinOperator, name)) not in self._codes:
            self._codes.append(code)
        operator = _create_table(
            "Operator",
            opcodeIndex=self._codes.index(code),
            inputs=[tensor.tensor_index for tensor in inputs],
            outputs=[output.tensor_index],
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = _create_table(options, **fields)
        self._operators.append(operator)
        return output

    def serialize_model(self, input_tensor: TfliteTensor, output_tensor: TfliteTensor) -> bytes:
        """Return the file's bytes, for a model from `input_tensor` to `output_tensor`."""
        endpoints = {"inputs": [input_tensor.tensor_index], "outputs": [output_tensor.tensor_index]}
        graph = _create_table(
            "SubGraph", tensors=self._tensors, operators=self._operators, **endpoints
        )
        codes = [
            _create_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
            for code in self._codes
        ]
        model = _create_table(
            "Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=self._buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
