"""The service process, with a journal that blocks while the file `hang` exists."""

import time
from functools import partial

from appliance.common.concurrency import run_child_process
from appliance.daemon.service.service_process import run_service
from appliance.journal.store import Journal


class HangingJournal(Journal):
    """A journal whose writes block while `hang` exists beside the state directory."""

    def append_entry(self, entry):
        """Wait until the flag file is absent, then append `entry`."""
        while (self.directory.parents[1] / "hang").exists():
            time.sleep(0.1)
        super().append_entry(entry)


if __name__ == "__main__":
    run_child_process(partial(run_service, open_journal=HangingJournal))
