"""Supervises the service process, sends it journal items and status, and receives its requests."""

import time
from collections.abc import Iterator

from appliance.common.clock import TimeSource
from appliance.common.concurrency import ChildProcess, SupervisedResource, stop_resources
from appliance.common.errors import DeviceError
from appliance.daemon.messages import (
    ItemStored,
    ServiceHeartbeat,
    ServiceProcessConfig,
    StartupConfigChanged,
    StoreItem,
    VideoStatus,
)
from appliance.daemon.startup import StartupConfig
from appliance.daemon.video.dependencies import ChildFactory
from appliance.daemon.video.outbox import JournalOutbox

STORE_WARNING_TIMEOUT_S = 3.0
FIRST_STORE_TIMEOUT_S = 20.0  # the service process must start and open the journal first
RESPONSE_TIMEOUT_S = 15.0
DRAIN_TIMEOUT_S = 2.0
DRAIN_POLL_INTERVAL_S = 0.002
MAX_BACKOFF_S = 8.0


class ServiceClient:
    """Keeps a service process running with `start_service`. Only `close` blocks.

    Attributes:
        outbox: The journal items that are not yet stored, timed by `clock`.
        startup: The configuration that a restarted service starts from.
        procedure_number: The procedure that is open on disk, or None.
    """

    def __init__(
        self, startup: StartupConfig, start_service: ChildFactory, clock: TimeSource
    ) -> None:
        self.outbox = JournalOutbox(clock)
        self.startup = startup
        self.procedure_number: int | None = None
        self._start_service = start_service
        self._clock = clock
        self._heartbeat = ServiceHeartbeat(notices=(), disk_full=False)
        self._storing_child: ChildProcess | None = None  # it has the outbox's oldest item
        self._last_stored_s = self._last_message_s = time.monotonic()
        self._store_timeout_s = FIRST_STORE_TIMEOUT_S
        self.supervisor = SupervisedResource(self._start_process, MAX_BACKOFF_S)

    @property
    def is_disk_full(self) -> bool:
        """Whether the disk has no space for a recording."""
        return self._heartbeat.disk_full

    def get_notices(self) -> tuple[str, ...]:
        """Return the journal's and the service's faults for the status strip."""
        if self.outbox.is_dropping:
            return ("Journal: records lost", *self._heartbeat.notices)
        if time.monotonic() - self._last_stored_s > self._store_timeout_s:
            return ("Journal not being saved", *self._heartbeat.notices)
        return self._heartbeat.notices

    def format_local_time(self) -> str:
        """Return `HH:MM:SS` on the journal's clock, or on the system's until that is known."""
        offset_s = self._heartbeat.clock_offset_s
        if offset_s is None:
            return time.strftime("%H:%M:%S")
        local_s = self._clock.get_monotonic_us() / 1e6 + offset_s
        return time.strftime("%H:%M:%S", time.gmtime(local_s))

    def send_status(self, status: VideoStatus) -> None:
        """Send `status`. It is discarded if the service is not running or not reading."""
        if child := self.supervisor.resource:
            try:
                child.channel.send(status)
            except DeviceError as error:
                self.supervisor.request_reopen(child, str(error))

    def exchange_messages(self) -> Iterator[object]:
        """Yield the service's requests, and send the next item if the previous one is stored."""
        now_s = time.monotonic()
        if not self.outbox:
            self._last_stored_s = now_s
        if not (child := self.supervisor.resource):
            return
        try:
            for message in child.channel.receive():
                self._last_message_s = now_s
                if isinstance(message, ItemStored):
                    self._acknowledge_item(message, now_s)
                elif isinstance(message, ServiceHeartbeat):
                    self._heartbeat = message
                elif isinstance(message, StartupConfigChanged):
                    self.startup = message.startup
                else:
                    yield message
            self._send_next_item(child)
            if now_s - max(self._last_message_s, child.started_s) > RESPONSE_TIMEOUT_S:
                raise DeviceError("not answering")
        except DeviceError as error:
            self.supervisor.request_reopen(child, str(error))

    def close(self) -> None:
        """Wait up to `DRAIN_TIMEOUT_S` for the outbox to empty, and stop the process."""
        deadline_s = time.monotonic() + DRAIN_TIMEOUT_S
        while self.outbox and time.monotonic() < deadline_s:
            for _ in self.exchange_messages():
                pass  # requests are ignored during shutdown
            time.sleep(DRAIN_POLL_INTERVAL_S)
        stop_resources(self.supervisor)

    def _send_next_item(self, child: ChildProcess) -> None:
        if not self.outbox or self._storing_child is child:
            return
        if child.channel.send(StoreItem(self.outbox.peek_oldest())):
            self._storing_child = child

    def _acknowledge_item(self, message: ItemStored, now_s: float) -> None:
        self._storing_child = None
        self._store_timeout_s = STORE_WARNING_TIMEOUT_S
        self._last_stored_s = now_s
        item = self.outbox.pop_oldest()
        if item == "open":
            self.procedure_number = message.procedure_number
        elif item == "close":
            self.procedure_number = None

    def _start_process(self) -> ChildProcess:
        config = ServiceProcessConfig(self.startup, in_procedure=self.procedure_number is not None)
        return self._start_service(config, ())
