"""Supervises the recorder process, which runs only while a procedure is being recorded."""

from functools import partial
from pathlib import Path

from appliance.common.concurrency import ChildProcess, SupervisedResource
from appliance.common.errors import DeviceError
from appliance.daemon.messages import RecorderProcessConfig, RecordFrame

RECORDER_MODULE = "appliance.daemon.recorder_process"
MAX_BACKOFF_S = 8.0


class RecorderClient:
    """Records frames from the ring whose file descriptor is `ring_descriptor`.

    Attributes:
        supervisor: Keeps the process running. It is None while recording is off.
    """

    def __init__(self, ring_descriptor: int) -> None:
        self.supervisor: SupervisedResource[ChildProcess] | None = None
        self._ring_descriptor = ring_descriptor
        self._directory: Path | None = None

    def get_notices(self) -> tuple[str, ...]:
        """Return the recorder's line for the status strip, while recording is on."""
        if self.supervisor is None:
            return ()
        return ("Recording is on",) if self.supervisor.resource else ("Recording failed",)

    def set_directory(self, directory: Path | None) -> None:
        """Record into `directory` from now on. None stops the recorder."""
        if directory == self._directory:
            return
        if self.supervisor:
            self.supervisor.request_stop()
        self.supervisor = None
        self._directory = directory
        if directory is not None:
            config = RecorderProcessConfig(self._ring_descriptor, directory)
            start_process = partial(ChildProcess, RECORDER_MODULE, config, [self._ring_descriptor])
            self.supervisor = SupervisedResource(start_process, MAX_BACKOFF_S)

    def submit_frame(self, message: RecordFrame) -> None:
        """Send `message` if the recorder is running. It is discarded if the recorder is behind."""
        if self.supervisor and (child := self.supervisor.resource):
            try:
                child.channel.send(message)
            except DeviceError as error:
                self.supervisor.request_reopen(child, str(error))
