"""The soak test's service process, with the simulated clock and a journal that can fail."""

import errno
import os
from functools import partial
from typing import Any

from appliance.common.concurrency import run_child_process
from appliance.common.ipc import Channel
from appliance.daemon.service.service_process import run_service
from appliance.journal.chain import JournalEntry
from appliance.journal.store import Journal
from tools.soak_test.shared_state import SharedState


class FailingJournal(Journal):
    """A `Journal` for `args` and `kwargs`, whose writes fail while `state` has a disk fault."""

    def __init__(self, state: SharedState, *args: Any, **kwargs: Any) -> None:
        self._shared_state = state
        super().__init__(*args, **kwargs)

    def append_entry(self, entry: JournalEntry) -> None:
        """Store `entry`, or raise `OSError` during a disk fault."""
        if self._shared_state.is_disk_failing:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        super().append_entry(entry)


def main(channel: Channel, message: object) -> None:
    """Serve `channel`. `message` is a pair of the `SharedState` and the service's configuration."""
    assert isinstance(message, tuple)
    state, config = message
    run_service(channel, config, clock=state, open_journal=partial(FailingJournal, state))


if __name__ == "__main__":
    run_child_process(main)
