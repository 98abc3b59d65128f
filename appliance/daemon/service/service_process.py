"""The entry point and the threads of the service process."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from appliance.common.clock import SYSTEM_CLOCK, TimeSource
from appliance.common.concurrency import run_child_process, start_thread
from appliance.common.errors import DeviceError, EndowatchError
from appliance.common.ipc import Channel
from appliance.control.runtime_paths import get_socket_path
from appliance.daemon.messages import (
    ItemStored,
    JournalItem,
    ServiceHeartbeat,
    ServiceProcessConfig,
    StoreItem,
    VideoStatus,
)
from appliance.daemon.service.components import ServiceComponents, create_request_backend
from appliance.daemon.service.control_server import ControlServer
from appliance.daemon.service.journal_writer import DISK_ERRORS, JournalFactory
from appliance.daemon.service.resumption import load_resumed_procedure
from appliance.journal.chain import JournalEntry
from appliance.journal.store import Journal, get_procedure_path
from appliance.records.events import NoteRecord, RefusalRecord, StateRecord
from appliance.records.notes import USER_NOTE_TOPIC
from appliance.settings.schema import MIN_RESERVE_MB

NICE_INCREMENT = 5
IDLE_TIMEOUT_S = 1.0
WRITE_RETRY_INTERVAL_S = 0.5
PERIODIC_TASK_INTERVAL_S = 0.5

logger = logging.getLogger(__name__)


def _log_item(item: JournalItem) -> None:
    if not isinstance(item, JournalEntry):
        logger.info("procedure: %s", item)
    elif item.kind in ("state", "note"):  # decoding the other kinds would only waste time
        record = item.record
        if isinstance(record, StateRecord):
            logger.info("state: %s", f"{record.state} {record.cause}".rstrip())
        elif isinstance(record, NoteRecord) and record.topic != USER_NOTE_TOPIC:
            logger.info("%s: %s", record.topic, record.text)


class ServiceProcess:
    """Runs `components` in five threads, and exchanges messages with the video on `channel`.

    The main thread and the control server never access the disk, so they respond while it hangs.
    The other threads write the journal, run periodic tasks and export to USB drives.
    """

    def __init__(self, channel: Channel, components: ServiceComponents) -> None:
        self._channel = channel
        self._components = components
        self._server = ControlServer(create_request_backend(components))
        self._running = True

    def run(self) -> None:
        """Run until the video process disconnects or a thread exits, then flush the journal."""
        components = self._components
        # This ends any video trial that the previous service process left unfinished.
        components.video.send_settings(components.settings_store.requested)
        periodic_tasks = (
            self._poll_monitors,
            self._record_refusals,
            components.journal_queue.report_dropped_records,
            components.bundle_cache.delete_expired_bundle,
            components.model_installer.roll_back_failed_model,
            partial(self._server.bind_socket, get_socket_path(components.state_directory)),
        )
        writer_thread = start_thread(self._write_journal)
        threads = [
            writer_thread,
            start_thread(partial(self._server.run, lambda: self._running)),
            start_thread(partial(self._run_periodically, *periodic_tasks)),
            start_thread(partial(self._run_periodically, self._poll_usb_drives)),
        ]
        try:
            while all(thread.is_alive() for thread in threads):
                for message in self._channel.wait_for_messages(IDLE_TIMEOUT_S):
                    self._handle_message(message)
        finally:
            self._record_refusals(flush=True)
            self._running = False
            components.journal_queue.wake_consumer()
            writer_thread.join(IDLE_TIMEOUT_S)

    def _handle_message(self, message: object) -> None:
        if isinstance(message, StoreItem):
            on_stored = partial(self._acknowledge_item, message.item)
            self._components.journal_queue.put_item(message.item, on_stored)
            _log_item(message.item)
        elif isinstance(message, VideoStatus):
            self._handle_status(message)

    def _handle_status(self, status: VideoStatus) -> None:
        components, writer = self._components, self._components.journal_writer
        components.video.update_status(status)
        reserve_mb = status.settings.storage.reserve_mb
        if components.settings_store.fallback_notice:
            # Fallback settings must not prune records that the settings file would keep.
            reserve_mb = MIN_RESERVE_MB
        writer.reserve_bytes = reserve_mb << 20
        heartbeat = ServiceHeartbeat(
            notices=writer.notices + components.usb_monitor.notices,
            disk_full=writer.disk_space.below_reserve,
            clock_offset_s=components.clock_monitor.get_local_offset_s(),
        )
        self._channel.send(heartbeat)

    def _acknowledge_item(self, item: JournalItem, procedure_number: int) -> None:
        if item == "open":
            path = get_procedure_path(self._components.journal_writer.directory, procedure_number)
            if resumed := load_resumed_procedure(path):
                self._channel.send(resumed)
        self._channel.send(ItemStored(procedure_number))

    def _write_journal(self) -> None:
        queue, writer = self._components.journal_queue, self._components.journal_writer
        while self._running or not queue.is_empty():
            queued = queue.get_item(IDLE_TIMEOUT_S)
            item = queued.item if queued else None
            procedure_number = writer.write_item(item)
            while procedure_number is None and self._running:
                time.sleep(WRITE_RETRY_INTERVAL_S)
                procedure_number = writer.write_item(item)
            if queued and procedure_number is not None:
                with suppress(DeviceError):  # the video process has exited
                    queued.on_stored(procedure_number)
            if self._running:
                self._components.settings_store.save_recovery_state()
        writer.close()

    def _run_periodically(self, *tasks: Callable[[], None]) -> None:
        while self._running:
            for task in tasks:
                # The task is retried in the next cycle, and the writer reports a failing disk.
                with suppress(*DISK_ERRORS, EndowatchError):
                    task()
            time.sleep(PERIODIC_TASK_INTERVAL_S)

    def _poll_monitors(self) -> None:
        components = self._components
        components.identity_store.reload_identity()
        if status := components.video.status:
            # This raises until the journal exists, so the monitors below never read it too early.
            components.identity_store.record_identity()
            components.clock_monitor.poll_system_clock()
            reserve_bytes = status.settings.storage.reserve_mb << 20
            components.disk_monitor.poll_disk(reserve_bytes, status.in_procedure)

    def _poll_usb_drives(self) -> None:
        if self._components.video.status:
            self._components.usb_monitor.poll_drives()

    def _record_refusals(self, flush: bool = False) -> None:
        counts = self._components.authenticator.refusals.pop_due_counts(flush)
        for reason, count in counts.items():
            self._components.journal_queue.put_record(RefusalRecord(reason, count))


def run_service(
    channel: Channel,
    config: object,
    clock: TimeSource = SYSTEM_CLOCK,
    open_journal: JournalFactory = Journal,
) -> None:
    """Run the service on `channel` with `config`, a `ServiceProcessConfig`.

    A simulation can replace `clock`, which timestamps the records, and `open_journal`.
    """
    assert isinstance(config, ServiceProcessConfig)
    os.nice(NICE_INCREMENT)
    ServiceProcess(channel, ServiceComponents(channel, config, clock, open_journal)).run()


if __name__ == "__main__":
    run_child_process(run_service)
