"""The detector process, with a cleansing grader that raises an unexpected exception."""

from unittest.mock import patch

from appliance.cleansing.grader import CleansingGrader
from appliance.common.concurrency import run_child_process
from appliance.daemon.detector.detector_process import run_detector

if __name__ == "__main__":
    with patch.object(CleansingGrader, "measure_frame", side_effect=ZeroDivisionError("injected")):
        run_child_process(run_detector)
