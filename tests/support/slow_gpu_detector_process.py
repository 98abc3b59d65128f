"""The detector process, with a GPU timeout that a fake GPU meets on a loaded machine."""

from unittest.mock import patch

from appliance.common.concurrency import run_child_process
from appliance.daemon.detector import gpu_process
from appliance.daemon.detector.detector_process import run_detector

if __name__ == "__main__":
    with patch.object(gpu_process, "INFERENCE_TIMEOUT_S", 10):
        run_child_process(run_detector)
