"""ONNX Runtime on any CPU, and on NVIDIA GPUs through CUDA or TensorRT."""

import io
from contextlib import redirect_stdout

import numpy as np
import onnxruntime

from appliance.common.errors import InputError
from appliance.detection.runtimes import InputSpec, Tensor, resolve_input_shape
from appliance.detection.runtimes.engine_cache import open_engine_directory

ConfiguredProvider = tuple[str, dict[str, object]]  # an execution provider and its options

CPU_PROVIDER = "CPUExecutionProvider"
GPU_PROVIDERS = {"tensorrt": "TensorrtExecutionProvider", "cuda": "CUDAExecutionProvider"}
CUDA: ConfiguredProvider = GPU_PROVIDERS["cuda"], {"cudnn_conv_algo_search": "HEURISTIC"}
TENSORRT_OPTIONS: dict[str, object] = {"trt_fp16_enable": True, "trt_engine_cache_enable": True}
FATAL_LOG_LEVEL = 4  # errors are raised as exceptions; a lower level would also print them
MAX_REASON_LENGTH = 300


def get_available_gpu_runtimes() -> tuple[str, ...]:
    """Return the GPU runtimes that this build includes, best first. They may still fail to load."""
    available = onnxruntime.get_available_providers()
    return tuple(name for name, provider in GPU_PROVIDERS.items() if provider in available)


class OnnxRuntime:
    """The `Runtime` for ONNX `model_bytes`. `name` is "onnxruntime", "cuda" or "tensorrt".

    A dynamic input width or height becomes `dynamic_size`.
    """

    version = str(onnxruntime.__version__)

    def __init__(self, name: str, model_bytes: bytes, dynamic_size: int) -> None:
        self.name = name
        if name == "onnxruntime":
            self._create_session(model_bytes, dynamic_size, [CPU_PROVIDER])
        elif name not in get_available_gpu_runtimes():
            raise InputError(f"the runtime {name} is not installed: it needs onnxruntime-gpu")
        elif name == "cuda":
            self._create_gpu_session(model_bytes, dynamic_size, [CUDA])
        else:
            engine_version = f"{name}-{self.version}-{dynamic_size}"
            with open_engine_directory(model_bytes, engine_version) as directory:
                options = TENSORRT_OPTIONS | {"trt_engine_cache_path": str(directory)}
                tensorrt = GPU_PROVIDERS["tensorrt"], options
                self._create_gpu_session(model_bytes, dynamic_size, [tensorrt, CUDA])

    def run_inference(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return every output for `image`, without the batch axis."""
        outputs = self._session.run(self._output_names, {self._input_name: image[None]})
        return tuple(output[0] for output in outputs)

    def _create_session(
        self, model_bytes: bytes, dynamic_size: int, providers: list[str] | list[ConfiguredProvider]
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = FATAL_LOG_LEVEL
        self._session = onnxruntime.InferenceSession(model_bytes, options, providers)
        self._session.disable_fallback()  # or a GPU failure would silently move it to the CPU
        graph_input = self._session.get_inputs()[0]
        self._input_name = graph_input.name
        self._output_names = [output.name for output in self._session.get_outputs()]
        dtype = graph_input.type.removeprefix("tensor(").removesuffix(")")
        shape = resolve_input_shape(graph_input.shape, dynamic_size)
        self.input = InputSpec(shape, "float32" if dtype == "float" else dtype)

    def _create_gpu_session(
        self, model_bytes: bytes, dynamic_size: int, providers: list[ConfiguredProvider]
    ) -> None:
        onnxruntime.set_default_logger_severity(FATAL_LOG_LEVEL)
        # If an available provider fails to load, ONNX Runtime prints the reason and uses the next.
        with redirect_stdout(io.StringIO()) as captured:
            if hasattr(onnxruntime, "preload_dlls"):  # from 1.21; finds the CUDA that pip installs
                onnxruntime.preload_dlls()
            self._create_session(model_bytes, dynamic_size, providers)
        requested_provider, _ = providers[0]
        if self._session.get_providers()[0] != requested_provider:
            reason = " ".join(captured.getvalue().replace("*", "").split())[:MAX_REASON_LENGTH]
            reason = reason or "a library or the GPU is missing"
            raise InputError(f"the runtime {self.name} did not start: {reason}")
        # With a dynamic input size, the first run builds the engine.
        self.run_inference(np.zeros(self.input.shape[1:], self.input.dtype))
