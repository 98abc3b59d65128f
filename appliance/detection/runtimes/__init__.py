"""Inference runtimes: one module per library, behind the `Runtime` protocol.

Each instance holds one network and uses one CPU thread. A process can have any number of them.
"""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from appliance.common.errors import InputError

RuntimeName = Literal[
    "auto", "openvino", "onnxruntime", "litert", "tensorrt", "cuda", "openvino-gpu"
]
Tensor = NDArray[Any]


class RuntimeSpec(NamedTuple):
    """How to load a runtime.

    Attributes:
        module: The module in this package. It is imported on first use.
        class_name: Its `Runtime` class, constructed as `(name, model_bytes, dynamic_size)`.
        packages: The inference library's import names. Any one of them is sufficient.
        model_format: The file format that it loads.
        uses_gpu: Whether it needs a GPU.
    """

    module: str
    class_name: str
    packages: tuple[str, ...]
    model_format: str = "ONNX"
    uses_gpu: bool = False

    @property
    def is_installed(self) -> bool:
        """Whether the inference library can be imported."""
        return any(map(find_spec, self.packages))


_OPENVINO = RuntimeSpec("openvino", "OpenVinoRuntime", ("openvino",))
_ONNX_RUNTIME = RuntimeSpec("onnxruntime", "OnnxRuntime", ("onnxruntime",))
# In order of preference.
RUNTIMES = {
    "openvino": _OPENVINO,
    "onnxruntime": _ONNX_RUNTIME,
    "litert": RuntimeSpec(
        "litert", "LiteRtRuntime", ("ai_edge_litert", "tflite_runtime"), "TFLite"
    ),
    "tensorrt": _ONNX_RUNTIME._replace(uses_gpu=True),
    "cuda": _ONNX_RUNTIME._replace(uses_gpu=True),
    "openvino-gpu": _OPENVINO._replace(uses_gpu=True),
}
GPU_RUNTIMES = [name for name, spec in RUNTIMES.items() if spec.uses_gpu]
DEFAULT_INPUT_SIZE = 640  # YOLOv5's default


class InputSpec(NamedTuple):
    """A network's input tensor. `shape` includes the batch axis.

    `scale` is 0 unless the model file states the input's quantization.
    """

    shape: tuple[int, ...]
    dtype: str
    scale: float = 0.0
    zero_point: int = 0


class Runtime(Protocol):
    """One loaded network. `name` is a key of `RUNTIMES`, and `version` is the library's."""

    name: str
    version: str
    input: InputSpec

    def run_inference(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return every output tensor for `image`. Neither has the batch axis.

        The results may share the runtime's memory, and are valid only until the next call.
        """


def resolve_input_shape(dimensions: Sequence[object], dynamic_size: int) -> tuple[int, ...]:
    """Return `dimensions` with a dynamic batch as 1, and other dynamic axes as `dynamic_size`."""
    shape = []
    for axis, dimension in enumerate(dimensions):
        if isinstance(dimension, int) and dimension > 0:
            shape.append(dimension)
        else:
            shape.append(1 if axis == 0 else dynamic_size)
    return tuple(shape)


def get_installed_runtimes(model_format: str = "ONNX") -> list[str]:
    """Return the installed CPU runtimes that load `model_format`, in order of preference."""
    return [
        name
        for name, spec in RUNTIMES.items()
        if not spec.uses_gpu and spec.model_format == model_format and spec.is_installed
    ]


def detect_model_format(model_bytes: bytes) -> str:
    """Return "TFLite" if `model_bytes` has that format's identifier, and otherwise "ONNX"."""
    return "TFLite" if model_bytes[4:8] == b"TFL3" else "ONNX"


def open_runtime(name: str, model_bytes: bytes, dynamic_size: int = DEFAULT_INPUT_SIZE) -> Runtime:
    """Return the runtime `name`, or the preferred one for "auto", with `model_bytes` loaded.

    A dynamic input width or height becomes `dynamic_size`. Raise `InputError` if the runtime is
    not installed or does not support the model's format.
    """
    model_format = detect_model_format(model_bytes)
    compatible = [key for key, spec in RUNTIMES.items() if spec.model_format == model_format]
    if name == "auto":
        name = (get_installed_runtimes(model_format) or compatible)[0]
    if name not in compatible:
        raise InputError(
            f"the runtime {name} cannot run {model_format} files: use auto or {compatible[0]}"
        )
    spec = RUNTIMES[name]
    if not spec.is_installed:
        distribution = spec.packages[0].replace("_", "-")
        raise InputError(f"the runtime {name} is not installed: pip install {distribution}")
    runtime_class = getattr(import_module(f"{__name__}.{spec.module}"), spec.class_name)
    runtime: Runtime = runtime_class(name, model_bytes, dynamic_size)
    return runtime
