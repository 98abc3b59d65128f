"""A fake of ONNX Runtime's GPU build that computes on the CPU. Files in a directory control it.

`building` blocks an engine build. `no-tensorrt` and `no-cuda` make that provider fail to load.
`hang`, `crash` and `nan` affect the next inference. Each engine build appends a line to `builds`.
"""

import os
import time
from pathlib import Path

import onnxruntime

CPU_PROVIDER = "CPUExecutionProvider"
RUNTIME_NAMES = {"TensorrtExecutionProvider": "tensorrt", "CUDAExecutionProvider": "cuda"}


def build_sitecustomize(control_directory):
    """Return a sitecustomize.py that installs the fake in the detector and GPU processes.

    If it is not installed, no GPU runtime starts and the test fails.
    """
    return f"""
import sys
if any(argument.startswith("appliance.daemon.detector.") for argument in sys.orig_argv):
    import appliance, tests.support.fake_gpu
    tests.support.fake_gpu.install_fake_gpu({str(control_directory)!r})
"""


def install_fake_gpu(control_directory, set_attribute=setattr):
    """Patch ONNX Runtime with `set_attribute`, so that it follows `control_directory`."""
    control_directory = Path(control_directory)

    def is_flag_set(name):
        return (control_directory / name).exists()

    def wait_while_flag_set(name):
        while is_flag_set(name):
            time.sleep(0.02)

    def build_engine(engine_path):
        wait_while_flag_set("building")
        engine_path.touch()
        with (control_directory / "builds").open("a") as builds:
            print(engine_path, file=builds)

    class FakeGpuSession(onnxruntime.InferenceSession):
        def __init__(self, model_bytes, options, providers):
            super().__init__(model_bytes, options, [CPU_PROVIDER])
            requested = dict(provider for provider in providers if provider != CPU_PROVIDER)
            self.gpu_providers = [
                name for name in requested if not is_flag_set(f"no-{RUNTIME_NAMES[name]}")
            ]
            provider_options = requested[self.gpu_providers[0]] if self.gpu_providers else {}
            if cache_path := provider_options.get("trt_engine_cache_path"):
                engine_path = Path(cache_path) / "toy.engine"
                if not engine_path.exists():
                    build_engine(engine_path)

        def get_providers(self):
            return [*self.gpu_providers, CPU_PROVIDER]

        def run(self, *arguments):
            if not self.gpu_providers:
                return super().run(*arguments)
            if is_flag_set("crash"):
                os._exit(1)
            wait_while_flag_set("hang")
            factor = float("nan") if is_flag_set("nan") else 1
            return [output * factor for output in super().run(*arguments)]

    set_attribute(onnxruntime, "InferenceSession", FakeGpuSession)
    set_attribute(onnxruntime, "get_available_providers", lambda: [*RUNTIME_NAMES, CPU_PROVIDER])
    set_attribute(onnxruntime, "preload_dlls", lambda: None)
