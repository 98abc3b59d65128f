"""The child process that executes one `BackgroundJob`."""

import os
from contextlib import suppress
from pathlib import Path

from appliance.common.concurrency import run_child_process
from appliance.common.errors import EndowatchError, get_error_reason
from appliance.common.ipc import Channel
from appliance.daemon.service.jobs import BackgroundJob, JobFailedError, JobFinished

NICE_INCREMENT = 5
MAX_ERROR_LENGTH = 1000


def main(channel: Channel, job: object) -> None:
    """Execute `job`, and send its results and then its outcome on `channel`."""
    assert isinstance(job, BackgroundJob)
    os.nice(NICE_INCREMENT)
    with suppress(OSError):  # if memory runs out, the kernel kills this and not the video process
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        for result in job.execute_job():
            channel.send(result)
        channel.send(JobFinished())
    except (EndowatchError, OSError) as error:
        channel.send(JobFailedError(get_error_reason(error)[:MAX_ERROR_LENGTH]))
    # The parent would lose the last messages if it saw the closed channel in the same read.
    channel.wait_for_messages()


if __name__ == "__main__":
    run_child_process(main)
