"""OpenVINO on an x86-64 CPU, and on Intel GPUs."""

import io
import sys
from typing import Any

import cv2

from appliance.common.errors import InputError
from appliance.detection.runtimes import InputSpec, Tensor, resolve_input_shape
from appliance.detection.runtimes.compiled_cache import CompiledNetworkCache
from appliance.detection.runtimes.engine_cache import open_engine_directory

# Importing OpenVINO imports its model converter if it can, and the converter sends telemetry.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

CPU_OPTIONS = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
    "INFERENCE_PRECISION_HINT": "f32",  # or some processors run the float layers in bfloat16
}


class OpenVinoRuntime:
    """The `Runtime` for ONNX `model_bytes`. `name` is "openvino" or "openvino-gpu".

    A dynamic input width or height becomes `dynamic_size`.
    """

    version = str(openvino.__version__).partition("-")[0]

    def __init__(self, name: str, model_bytes: bytes, dynamic_size: int) -> None:
        self.name = name
        core = openvino.Core()
        if name == "openvino":
            compiled = _compile_for_cpu(core, model_bytes, dynamic_size)
        elif any(device.startswith("GPU") for device in core.available_devices):
            engine_version = f"{name}-{self.version}-{dynamic_size}"
            with open_engine_directory(model_bytes, engine_version) as directory:
                options = {"PERFORMANCE_HINT": "LATENCY", "CACHE_DIR": str(directory)}
                graph = _read_graph(core, model_bytes, dynamic_size)
                compiled = core.compile_model(graph, "GPU", options)
        else:
            raise InputError(f"the runtime {name} finds no Intel GPU: it needs intel-opencl-icd")
        self._request = compiled.create_infer_request()
        self._input_batch = self._request.get_input_tensor(0).data
        self.input = InputSpec(self._input_batch.shape, self._input_batch.dtype.name)

    def run_inference(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return every output for `image`, without the batch axis, in the runtime's memory."""
        self._input_batch[0] = image
        return tuple(output[0] for output in self._request.infer(share_outputs=True).to_tuple())


def _read_graph(core: Any, model_bytes: bytes, dynamic_size: int) -> Any:
    graph = core.read_model(model_bytes)
    graph_input = graph.inputs[0]
    dimensions = [
        dimension.get_length() if dimension.is_static else None
        for dimension in graph_input.partial_shape
    ]
    if None in dimensions:
        shape = resolve_input_shape(dimensions, dynamic_size)
        graph.reshape({graph_input: openvino.PartialShape(list(shape))})
    return graph


def _compile_for_cpu(core: Any, model_bytes: bytes, dynamic_size: int) -> Any:
    # OpenVINO's own cache is not used, because it would run a file that a power cut has corrupted.
    processor = core.get_property("CPU", "FULL_DEVICE_NAME"), cv2.getCPUFeaturesLine()
    cache = CompiledNetworkCache(
        model_bytes, openvino.__version__, processor, CPU_OPTIONS, dynamic_size
    )
    if network := cache.read():
        return core.import_model(io.BytesIO(network), "CPU", CPU_OPTIONS)
    compiled = core.compile_model(_read_graph(core, model_bytes, dynamic_size), "CPU", CPU_OPTIONS)
    exported = io.BytesIO()
    compiled.export_model(exported)
    cache.write(exported.getvalue())
    return compiled
