"""GPU runtimes in a separate process, which can hold several networks.

Loading a GPU runtime holds the GIL for seconds, or for minutes while an engine is built, and its
driver can hang or crash. Detection on the CPU must continue in all these cases.
"""

import logging
import math
import mmap
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from appliance.common.concurrency import ChildProcess, run_child_process, start_thread
from appliance.common.errors import DeviceError, InputError
from appliance.common.ipc import Channel
from appliance.detection.runtimes import InputSpec, Runtime, Tensor

# Short enough for the CPU to analyse the same frame before the system state becomes "off".
INFERENCE_TIMEOUT_S = 0.25

# Takes a runtime name, and returns that runtime with one verified network or raises InputError.
# It is pickled, so it must be a module-level function or a `partial` of one.
RuntimeLoader = Callable[[str], Runtime]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GpuProcessConfig:
    """The child's first message.

    Attributes:
        loaders: One loader per network.
        runtime_names: The runtimes to try for each network. The first that loads it is used.
        memory_descriptors: One shared memory file per network.
    """

    loaders: tuple[RuntimeLoader, ...]
    runtime_names: tuple[str, ...]
    memory_descriptors: tuple[int, ...]


@dataclass(frozen=True)
class GpuNetworkInfo:
    """A network that the child has loaded: its runtime, and the shapes of its tensors."""

    runtime_name: str
    runtime_version: str
    input: InputSpec
    output_shapes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class GpuRuntimeReady:
    """The child's reply once it has loaded all `networks`, in the order of the loaders."""

    networks: tuple[GpuNetworkInfo, ...]


@dataclass(frozen=True)
class InferenceRequest:
    """Asks the child to run network `network_index`. The child echoes it when the run has ended."""

    network_index: int


class SharedTensors:
    """The `input` and the float32 `outputs` of `network`, in the memory file `descriptor`."""

    def __init__(self, network: GpuNetworkInfo, descriptor: int) -> None:
        input_shape, input_dtype = network.input.shape[1:], np.dtype(network.input.dtype)
        output_bytes = sum(map(math.prod, network.output_shapes)) * np.dtype(np.float32).itemsize
        total_bytes = output_bytes + math.prod(input_shape) * input_dtype.itemsize
        os.ftruncate(descriptor, total_bytes)
        memory = mmap.mmap(descriptor, total_bytes)
        outputs: list[Tensor] = []
        offset = 0
        for shape in network.output_shapes:
            outputs.append(np.ndarray(shape, np.float32, memory, offset))
            offset += outputs[-1].nbytes
        self.outputs = tuple(outputs)
        self.input: Tensor = np.ndarray(input_shape, input_dtype, memory, offset)


class RemoteRuntime:
    """The `Runtime` proxy for `network`, which has `index` in the process behind `channel`."""

    def __init__(
        self, channel: Channel, index: int, network: GpuNetworkInfo, tensors: SharedTensors
    ) -> None:
        self.name = network.runtime_name
        self.version = network.runtime_version
        self.input = network.input
        self._channel = channel
        self._request = InferenceRequest(index)
        self._tensors = tensors

    def run_inference(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return every output for `image`, or raise `DeviceError` if the GPU process has failed."""
        self._tensors.input[...] = image
        self._channel.send(self._request)
        if not self._channel.wait_for_messages(INFERENCE_TIMEOUT_S):
            raise DeviceError(f"inference exceeded the timeout of {INFERENCE_TIMEOUT_S:g} s")
        # FP16 can overflow, and a NaN score would be interpreted as the absence of a polyp.
        if any(math.isnan(output.min()) for output in self._tensors.outputs):
            raise DeviceError("inference returned NaN")
        return self._tensors.outputs


class GpuProcess:
    """Starts a process that calls each of `loaders` with the first of `runtime_names` that works.

    Its runtimes share one channel: use them from one thread, and call `close` after any
    `DeviceError`.
    """

    def __init__(self, loaders: Sequence[RuntimeLoader], runtime_names: Sequence[str]) -> None:
        self._memory_descriptors = tuple(os.memfd_create("endowatch-gpu") for _ in loaders)
        config = GpuProcessConfig(tuple(loaders), tuple(runtime_names), self._memory_descriptors)
        self._child = ChildProcess(__name__, config, self._memory_descriptors)

    def wait_for_runtimes(self) -> list[Runtime]:
        """Return one runtime per loader once all are ready, or raise `DeviceError` if one fails."""
        channel = self._child.channel
        (ready,) = channel.wait_for_messages()
        assert isinstance(ready, GpuRuntimeReady)
        runtimes: list[Runtime] = []
        for index, network in enumerate(ready.networks):
            tensors = SharedTensors(network, self._memory_descriptors[index])
            runtimes.append(RemoteRuntime(channel, index, network, tensors))
        return runtimes

    def close(self) -> None:
        """Kill the process without waiting for it."""
        for descriptor in self._memory_descriptors:
            os.close(descriptor)
        self._child.kill()
        start_thread(self._child.close)  # a process that is blocked in a driver can be slow to exit


def _load_first_working_runtime(loader: RuntimeLoader, names: Sequence[str]) -> Runtime | None:
    for name in names:
        try:
            return loader(name)
        except InputError as error:
            logger.warning("%s: %s", name, error)
    return None


def _describe_network(runtime: Runtime) -> GpuNetworkInfo:
    outputs = runtime.run_inference(np.zeros(runtime.input.shape[1:], runtime.input.dtype))
    output_shapes = tuple(output.shape for output in outputs)
    return GpuNetworkInfo(runtime.name, runtime.version, runtime.input, output_shapes)


def main(channel: Channel, config: object) -> None:
    """Load the networks of `config`, and then serve the inference requests on `channel`."""
    assert isinstance(config, GpuProcessConfig)
    runtimes = []
    for loader in config.loaders:
        runtime = _load_first_working_runtime(loader, config.runtime_names)
        if runtime is None:
            return
        runtimes.append(runtime)
    networks = tuple(map(_describe_network, runtimes))
    shared_tensors = list(map(SharedTensors, networks, config.memory_descriptors))
    channel.send(GpuRuntimeReady(networks))
    while requests := channel.wait_for_messages():
        for request in requests:
            assert isinstance(request, InferenceRequest)
            tensors = shared_tensors[request.network_index]
            outputs = runtimes[request.network_index].run_inference(tensors.input)
            for target, output in zip(tensors.outputs, outputs, strict=True):
                target[...] = output
            channel.send(request)


if __name__ == "__main__":
    # The pickled messages refer to the classes of the module with this name, not of `__main__`.
    from appliance.daemon.detector import gpu_process

    run_child_process(gpu_process.main)
