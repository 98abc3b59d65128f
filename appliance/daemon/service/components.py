"""Construction of the service process's components, and the table of request handlers."""

import time
from functools import partial

from appliance.common.clock import TimeSource
from appliance.common.ipc import Channel
from appliance.control import requests
from appliance.control.authentication import Authenticator
from appliance.control.responses import LogListingRow, PageResponse, ProcedureListingRow
from appliance.control.runtime_paths import get_journal_directory
from appliance.control.session import RequestBackend
from appliance.daemon.messages import ServiceProcessConfig
from appliance.daemon.service.bundle_cache import BundleDownloadCache
from appliance.daemon.service.clock_monitor import ClockMonitor
from appliance.daemon.service.disk_monitor import DiskMonitor
from appliance.daemon.service.dispatcher import RequestDispatcher
from appliance.daemon.service.identity_store import IdentityStore
from appliance.daemon.service.journal_queue import JournalQueue
from appliance.daemon.service.journal_writer import JournalFactory, JournalWriter
from appliance.daemon.service.listings import PagedListing, read_log_rows, read_procedure_rows
from appliance.daemon.service.model_installer import ModelInstaller
from appliance.daemon.service.model_store import ModelStore
from appliance.daemon.service.operation_requests import OperationRequestHandler
from appliance.daemon.service.self_test import SelfTestRunner
from appliance.daemon.service.settings_manager import SettingsManager
from appliance.daemon.service.settings_requests import SettingsRequestHandler
from appliance.daemon.service.settings_store import SettingsStore
from appliance.daemon.service.status import StatusReporter
from appliance.daemon.service.usb_enrolment import UsbDriveRegistry
from appliance.daemon.service.usb_monitor import UsbExportMonitor
from appliance.daemon.service.video_client import VideoClient


class ServiceComponents:
    """Constructs the components, and gives each only those that it uses. It has no behaviour.

    Construction does not access the disk.

    Args:
        channel: The connection to the video process.
        config: The state directory and the initial settings.
        clock: Timestamps the journal's records.
        open_journal: Opens the journal.
    """

    def __init__(
        self,
        channel: Channel,
        config: ServiceProcessConfig,
        clock: TimeSource,
        open_journal: JournalFactory,
    ) -> None:
        self.state_directory = state_directory = config.startup.state_directory
        journal_directory = get_journal_directory(state_directory)
        self.video = video = VideoClient(channel)
        self.journal_queue = queue = JournalQueue(clock)
        self.journal_writer = JournalWriter(
            journal_directory, config.in_procedure, clock, open_journal
        )
        self.authenticator = Authenticator(time.monotonic)
        self.identity_store = IdentityStore(state_directory, queue)
        self.clock_monitor = ClockMonitor(journal_directory, queue, self.identity_store, clock)
        self.disk_monitor = DiskMonitor(state_directory, self.clock_monitor)
        self.settings_store = SettingsStore(config.startup, video)
        self.settings_manager = SettingsManager(self.settings_store, video, queue)
        self.model_installer = ModelInstaller(
            ModelStore(state_directory), self.settings_store, self.settings_manager, video, queue
        )
        self.bundle_cache = BundleDownloadCache(state_directory, self.settings_store, queue)
        self.usb_registry = UsbDriveRegistry(state_directory, queue)
        self.usb_monitor = UsbExportMonitor(journal_directory, self.usb_registry, queue)
        self.status_reporter = StatusReporter(
            video, self.settings_store, self.identity_store, self.clock_monitor, self.disk_monitor
        )
        self.settings_handler = SettingsRequestHandler(
            self.settings_store, self.settings_manager, video
        )


def create_dispatcher(components: ServiceComponents) -> RequestDispatcher:
    """Return a dispatcher with a handler from `components` for every type of request."""
    status, settings = components.status_reporter, components.settings_handler
    bundles, models = components.bundle_cache, components.model_installer
    drives, writer = components.usb_registry, components.journal_writer
    video, queue, clock = components.video, components.journal_queue, components.clock_monitor
    operations = OperationRequestHandler(components.state_directory, video, queue, clock, status)
    self_test = SelfTestRunner(video, queue, writer, clock)
    procedures = PagedListing(
        PageResponse[ProcedureListingRow], partial(read_procedure_rows, writer.directory)
    )
    logs = PagedListing(PageResponse[LogListingRow], partial(read_log_rows, writer.directory))

    dispatcher = RequestDispatcher(components.authenticator.refusals)
    register = dispatcher.register_handler
    register(requests.StatusRequest, lambda *_: status.get_status())
    register(requests.GetSettingsRequest, lambda *_: settings.get_settings())
    register(requests.DiffSettingsRequest, lambda request, _: settings.diff_settings(request))
    register(requests.SetSettingsRequest, settings.set_settings)
    register(requests.LoadSettingsRequest, settings.load_settings)
    register(requests.ResetSettingsRequest, settings.reset_settings)
    register(requests.SetClockRequest, operations.set_clock)
    register(requests.NoteRequest, lambda request, _: operations.write_note(request))
    register(
        requests.ProcedureCommandRequest, lambda request, _: operations.execute_command(request)
    )
    register(requests.PlayToneRequest, lambda request, _: operations.play_test_tone(request))
    register(requests.ShowPatternRequest, lambda request, _: operations.show_test_pattern(request))
    register(requests.RestartRequest, operations.restart_daemon)
    register(requests.SelfTestRequest, lambda *_: self_test.run_self_test())
    register(requests.ListProceduresRequest, lambda request, _: procedures.get_page(request))
    register(requests.ListLogsRequest, lambda request, _: logs.get_page(request))
    register(requests.ExportRequest, bundles.prepare_bundle)
    register(requests.FetchChunkRequest, lambda request, _: bundles.read_chunk(request))
    register(requests.ConfirmDownloadRequest, bundles.confirm_download)
    register(requests.UploadChunkRequest, lambda request, _: models.receive_chunk(request))
    register(requests.InstallModelRequest, models.install_model)
    register(requests.UsbDrivesRequest, lambda request, _: drives.update_enrolment(request))
    return dispatcher


def create_request_backend(components: ServiceComponents) -> RequestBackend:
    """Return the services of `components` that control sessions use."""
    return RequestBackend(
        authenticator=components.authenticator,
        get_identity=lambda: components.identity_store.identity,
        record_laptop_time=partial(components.clock_monitor.record_client_time, "laptop"),
        get_status=components.status_reporter.get_status,
        get_settings=components.settings_handler.get_settings,
        submit_request=create_dispatcher(components).dispatch_request,
    )
