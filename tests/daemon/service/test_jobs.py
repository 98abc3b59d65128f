import os
from pathlib import Path

import pytest

from appliance.common.errors import OperationTimeoutError, ProcessCrashedError
from appliance.daemon.service.jobs import (
    BackgroundJob,
    JobFailedError,
    VerifyJournalJob,
    run_background_job,
)


class CrashingJob(BackgroundJob):
    def execute_job(self):
        os._exit(1)


def test_job_error_keeps_its_message(tmp_path):
    with pytest.raises(JobFailedError, match=r"box\.sqlite"):
        list(run_background_job(VerifyJournalJob(tmp_path), timeout_s=60))


def test_slow_job_raises_timeout(tmp_path):
    with pytest.raises(OperationTimeoutError, match="VerifyJournalJob exceeded"):
        list(run_background_job(VerifyJournalJob(tmp_path), timeout_s=0))


def test_crashed_job_raises_crash_error(monkeypatch, capfd):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))  # the child imports this file
    with pytest.raises(ProcessCrashedError, match="CrashingJob"):
        list(run_background_job(CrashingJob(), timeout_s=60))
    assert "Traceback" not in capfd.readouterr().err
