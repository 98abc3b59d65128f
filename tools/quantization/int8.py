"""Static INT8 quantization of a float ONNX model, calibrated on representative images."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import appliance  # noqa: F401
from tools.quantization.gptq import LAYER_OPERATORS, FloatArray, round_weights
from tools.quantization.smoothquant import apply_smoothquant, find_token_tensors

# isort: split
# Importing `appliance` disables ONNX Runtime's telemetry, so it must come first.
import onnxruntime
from onnxruntime import quantization

ModelInput = FloatArray  # in the model's input format, without the batch axis

# Sigmoid and Mul form SiLU. If they stay float, ONNX Runtime runs each convolution in float.
QUANTIZED_OPERATORS = (
    *LAYER_OPERATORS,
    "Relu",
    "Clip",
    "Sigmoid",
    "Mul",
    "Add",
    "Concat",
    "MaxPool",
    "Resize",
)
PER_CHANNEL_OPSET = 13
SMOOTHING_IMAGE_COUNT = 64
RANGE_QUANTILE = 0.95  # of the per-image extremes, so that one outlier does not set the scale
MAX_CHANNEL_RATIO = 7.0  # of a tensor's largest channel range to its median range


class _SingleImageReader:
    """Calibration data for the quantizer, which requires some although all ranges are given."""

    def __init__(self, name: str, image: ModelInput) -> None:
        self._feeds = iter([{name: image[None]}])

    def get_next(self) -> dict[str, ModelInput] | None:
        """Return the next input feed, or None at the end."""
        return next(self._feeds, None)


def _compute_activations(
    model: onnx.ModelProto, names: list[str], images: Sequence[ModelInput]
) -> Iterator[dict[str, FloatArray]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options)
    for image in images:
        tensors = session.run(names, {model.graph.input[0].name: image[None]})
        yield dict(zip(names, tensors, strict=True))


def _find_decoder_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the nodes after the heads. They stay float, or boxes and scores share one scale."""
    convolved, nodes = set[str](), []
    for node in reversed(graph.node):
        if node.op_type == "Conv" or convolved.intersection(node.output):
            convolved.update(node.input)
        else:
            nodes.append(node)
    return nodes


def _find_quantizable_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the layers and the operators that follow a convolution. Attention stays float."""
    decoder = {node.name for node in _find_decoder_nodes(graph)}
    convolved, nodes = set[str](), []
    for node in graph.node:
        follows_convolution = node.op_type in QUANTIZED_OPERATORS and convolved.intersection(
            node.input
        )
        if node.name not in decoder and (node.op_type in LAYER_OPERATORS or follows_convolution):
            nodes.append(node)
            if node.op_type != "Gemm":
                convolved.update(node.output)
    return nodes


def _compute_channel_extremes(tensor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the negated minimum and the maximum of each channel."""
    axes = (0, *range(2, tensor.ndim))
    return -tensor.min(axes), tensor.max(axes)


def _measure_ranges(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], images: Sequence[ModelInput]
) -> tuple[dict[str, object], set[str]]:
    """Return the range of each activation of `nodes`, and the activations that must stay float."""
    graph = model.graph
    producer_types = {node.output[0]: node.op_type for node in graph.node}
    fused = {node.input[0] for node in nodes if node.op_type in ("Relu", "Clip")}
    # Unquantized: the heads' outputs, for score resolution, and the inputs of other activations.
    quantized_names = {node.name for node in nodes}
    unquantized = {
        name for node in graph.node if node.name not in quantized_names for name in node.input
    }
    unquantized = {name for name in unquantized if producer_types.get(name) in LAYER_OPERATORS}
    skipped = fused | unquantized | {tensor.name for tensor in graph.initializer} | {""}
    adjacent = dict.fromkeys(name for node in nodes for name in (*node.input, *node.output))
    # Pooling and resizing keep the scale of their input.
    names = [
        n
        for n in adjacent
        if n not in skipped and producer_types.get(n) not in ("MaxPool", "Resize")
    ]
    extremes = [
        list(map(_compute_channel_extremes, tensors.values()))
        for tensors in _compute_activations(model, names, images)
    ]
    ranges: dict[str, object] = {}
    float_tensors = set()
    for name, image_extremes in zip(names, map(np.array, zip(*extremes, strict=True)), strict=True):
        low, high = np.quantile(image_extremes.max(2), RANGE_QUANTILE, axis=0).astype(np.float32)
        ranges[name] = [{"rmin": -low, "rmax": high}]
        peaks = image_extremes.max(1).mean(0)
        # After ReLU or SiLU, many channels are zero by design. A transformer's tokens also come
        # from a Mul, and its layers are too slow in float.
        exempt = producer_types.get(name) in ("Relu", "Clip", "Mul")
        if not exempt and peaks.max() > MAX_CHANNEL_RATIO * np.median(peaks):
            float_tensors.add(name)
    return ranges, float_tensors | unquantized


def _remove_quantization(path: Path, tensors: set[str]) -> None:
    """Remove the quantization of `tensors` from the model file `path`."""
    model = onnx.load(path)
    graph = model.graph
    producers = {output: node for node in graph.node for output in node.output}
    for node in graph.node:
        for index, name in enumerate(node.input):
            dequantizer = producers.get(name)
            quantizer = dequantizer and dequantizer.input and producers.get(dequantizer.input[0])
            if (
                quantizer
                and quantizer.op_type == "QuantizeLinear"
                and quantizer.input[0] in tensors
            ):
                node.input[index] = quantizer.input[0]
    endpoints = [graph.input[0].name], [graph.output[0].name]
    onnx.save(onnx.utils.Extractor(model).extract_model(*endpoints), path)  # drops unused nodes


def fold_constants(model: Path, output_path: Path) -> None:
    """Write the ONNX file `model` to `output_path` with its constants folded."""
    quantization.quant_pre_process(model, output_path, skip_symbolic_shape=True)


def _prepare_model(float_model: Path, image: ModelInput, scratch_path: Path) -> onnx.ModelProto:
    """Return the model with a fixed input size, folded constants and unshared layer weights."""
    model = onnx.load(float_model)
    if max(opset.version for opset in model.opset_import if not opset.domain) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    dimensions = model.graph.input[0].type.tensor_type.shape.dim
    for dimension, length in zip(dimensions, (1, *image.shape), strict=True):
        dimension.dim_value = length
    onnx.save(model, source := scratch_path.with_stem("source"))
    fold_constants(source, scratch_path)
    model = onnx.load(scratch_path)
    graph = model.graph
    initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for index, node in enumerate(graph.node):
        node.name = f"{node.op_type}{index}"
        if node.op_type in LAYER_OPERATORS:
            weights = initializers[node.input[1]]
            bias = (
                initializers[node.input[2]]
                if node.input[2:]
                else np.zeros(len(weights), np.float32)
            )
            node.input[1:] = names = f"{node.name}.weights", f"{node.name}.bias"
            initializers.update(zip(names, (weights, bias), strict=True))
    used_names = dict.fromkeys(
        name for node in graph.node for name in node.input if name in initializers
    )
    del graph.initializer[:]
    graph.initializer.extend(
        numpy_helper.from_array(initializers[name], name) for name in used_names
    )
    return model


def quantize_model(float_model: Path, images: Sequence[ModelInput], output_path: Path) -> None:
    """Write the INT8 version of `float_model`, calibrated on `images`, to `output_path`."""
    with tempfile.TemporaryDirectory() as directory:
        prepared = Path(directory) / "prepared.onnx"
        model = _prepare_model(float_model, images[0], prepared)
        if tokens := find_token_tensors(model.graph):
            apply_smoothquant(
                model.graph, _compute_activations(model, tokens, images[:SMOOTHING_IMAGE_COUNT])
            )
        nodes = _find_quantizable_nodes(model.graph)
        ranges, float_tensors = _measure_ranges(model, nodes, images)
        inputs = sorted(
            {node.input[0] for node in model.graph.node if node.op_type in LAYER_OPERATORS}
        )
        round_weights(model, _compute_activations(model, inputs, images))
        onnx.save(model, prepared)
        quantization.quantize_static(
            prepared,
            output_path,
            _SingleImageReader(model.graph.input[0].name, images[0]),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=list(QUANTIZED_OPERATORS),
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            # Without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights overflow.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={
                "TensorQuantOverrides": ranges,
                "OpTypesToExcludeOutputQuantization": ["Gemm"],
            },
        )
    _remove_quantization(output_path, float_tensors)
