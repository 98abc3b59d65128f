"""The detector process, which crashes when it loads the installed model that `crash` names."""

import os
from functools import partial

from appliance.common.concurrency import run_child_process
from appliance.daemon.detector.detector_process import run_detector
from appliance.daemon.detector.gpu_fallback import GpuFallbackDetector


def create_detector(model, runtime):
    """Return the detector for `model` on `runtime`, or exit if the flag file names `model`."""
    if model and model.is_absolute():
        flag_path = model.parents[2] / "crash"  # beside the state directory
        if flag_path.exists() and flag_path.read_text() in model.name:
            os._exit(1)
    return GpuFallbackDetector(model, runtime)


if __name__ == "__main__":
    run_child_process(partial(run_detector, create_detector=create_detector))
