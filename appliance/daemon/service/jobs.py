"""Slow or crash-prone work, run in a low-priority child process that cannot stop the service.

Each job imports its dependencies in `execute_job`, so that only the child process loads them.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar, cast

from appliance.audit.manifest import ExportSelection
from appliance.common.concurrency import ChildProcess
from appliance.common.errors import (
    DeviceError,
    EndowatchError,
    OperationTimeoutError,
    ProcessCrashedError,
)

JOB_MODULE = "appliance.daemon.service.job_process"
POLL_INTERVAL_S = 1.0

JobResultT = TypeVar("JobResultT")


class JobFailedError(EndowatchError):
    """A job raised an expected error in its child process. The message is that error's."""


class JobFinished:
    """The message with which the child process reports success, after its last result."""


class BackgroundJob(ABC, Generic[JobResultT]):
    """Work for `run_background_job`. The job and its results are pickled."""

    @abstractmethod
    def execute_job(self) -> Iterator[JobResultT]:
        """Do the work and yield the results. This is called in the child process."""


class WrittenBundle(NamedTuple):
    """The hash of a bundle, and the procedures whose complete records it holds."""

    sha256: str
    procedure_numbers: list[int]


@dataclass(frozen=True)
class WriteBundleJob(BackgroundJob[WrittenBundle]):
    """Writes the `selection` of `journal_directory` to `output_path`, and verifies it."""

    journal_directory: Path
    output_path: Path
    selection: ExportSelection

    def execute_job(self) -> Iterator[WrittenBundle]:
        """Yield one result."""
        from appliance.audit.verification import verify_bundle
        from appliance.control.transfer import compute_file_sha256
        from appliance.export.bundle_writer import write_bundle

        with self.output_path.open("wb") as file:
            write_bundle(self.journal_directory, file, self.selection, compress_all=True)
        procedure_numbers = verify_bundle(self.output_path).verified_procedures
        yield WrittenBundle(compute_file_sha256(self.output_path), procedure_numbers)


@dataclass(frozen=True)
class UsbExportJob(BackgroundJob[list[int]]):
    """Exports the records of `journal_directory` that `drive_directory` does not yet hold."""

    journal_directory: Path
    drive_directory: Path

    def execute_job(self) -> Iterator[list[int]]:
        """Yield the numbers of the verified procedures after each bundle."""
        from appliance.export.usb import export_to_usb_drive

        yield from export_to_usb_drive(self.drive_directory, self.journal_directory)


class ModelTrialResult(NamedTuple):
    """The runtime that loaded a model, its analysis time per frame, and which check it passed."""

    runtime: str
    frame_ms: float
    has_known_answer: bool


@dataclass(frozen=True)
class ModelTrialJob(BackgroundJob[ModelTrialResult]):
    """Loads `model` (None: the shipped one) on `runtime`, with its start-up checks."""

    model: Path | None
    runtime: str

    def execute_job(self) -> Iterator[ModelTrialResult]:
        """Yield one result."""
        from appliance.detection.cascade import Cascade
        from appliance.detection.timing import measure_analysis_ms

        detector = Cascade(self.model, self.runtime).detector
        has_answer = detector.card.known_answer is not None
        yield ModelTrialResult(detector.runtime.name, measure_analysis_ms(detector), has_answer)


@dataclass(frozen=True)
class VerifyJournalJob(BackgroundJob[int]):
    """Verifies the hash chain of the appliance's file in `journal_directory`."""

    journal_directory: Path

    def execute_job(self) -> Iterator[int]:
        """Yield the number of records."""
        from appliance.journal.chain import read_entries
        from appliance.journal.store import APPLIANCE_FILE_NAME

        yield sum(1 for _ in read_entries(self.journal_directory / APPLIANCE_FILE_NAME))


def run_background_job(job: BackgroundJob[JobResultT], timeout_s: float) -> Iterator[JobResultT]:
    """Run `job` in a child process, and yield its results as they arrive.

    Raises `JobFailedError`, `ProcessCrashedError`, or `OperationTimeoutError` after `timeout_s`.
    """
    job_name = type(job).__name__
    child = ChildProcess(JOB_MODULE, job)
    try:
        while time.monotonic() - child.started_s < timeout_s:
            for message in child.channel.wait_for_messages(POLL_INTERVAL_S):
                if isinstance(message, JobFinished):
                    return
                if isinstance(message, JobFailedError):
                    raise message
                yield cast(JobResultT, message)
        raise OperationTimeoutError(f"{job_name} exceeded its timeout of {timeout_s:g} s")
    except DeviceError as error:
        raise ProcessCrashedError(f"the process of {job_name} crashed") from error
    finally:
        child.kill()
        child.close()
