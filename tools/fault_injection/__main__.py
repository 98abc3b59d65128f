"""`endowatch run`, with the faults in the variable ENDOWATCH_INJECTED_FAULTS."""

import argparse
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from appliance.cli.main import prepare_process
from tools.fault_injection.faults import FAULTS_VARIABLE, InjectedFaults


def main() -> None:
    """Run the daemon with the options on the command line, until it is stopped."""
    parser = argparse.ArgumentParser("python -m tools.fault_injection", description=__doc__)
    parser.add_argument("command", choices=["run"])
    parser.add_argument("--state", type=Path, required=True)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--set", dest="assignments", action="append", default=[])
    arguments = parser.parse_args()
    faults = InjectedFaults.model_validate_json(os.environ[FAULTS_VARIABLE])

    prepare_process(["run"])  # must precede the import of NumPy, whose thread count it sets
    from appliance.common.concurrency import ChildProcess
    from appliance.daemon.runner import run_daemon
    from appliance.daemon.video.dependencies import VideoDependencies

    dependencies = VideoDependencies(start_detector=partial(ChildProcess, faults.detector_module))
    if faults.service_module:
        start_service = partial(ChildProcess, faults.service_module)
        dependencies = replace(dependencies, start_service=start_service)
    run_daemon(arguments.state, arguments.config, arguments.assignments, dependencies)


if __name__ == "__main__":
    main()
