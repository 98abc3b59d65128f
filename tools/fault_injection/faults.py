"""The faults that a daemon can be started with."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

FAULTS_VARIABLE = "ENDOWATCH_INJECTED_FAULTS"  # holds `InjectedFaults` as JSON


class InjectedFaults(BaseModel):
    """The differences from the production daemon.

    Attributes:
        detector_delay_s: Added to the analysis of each frame.
        detector_crash_file: While this file exists, the detector process exits on its next frame.
        detector_module: Runs as the detector process, instead of the one with the above faults.
        service_module: Runs as the service process, instead of the production module.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    detector_delay_s: float = 0
    detector_crash_file: Path | None = None
    detector_module: str = "tools.fault_injection.detector_process"
    service_module: str | None = None
