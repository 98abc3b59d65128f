"""The service process's connection to the video process."""

import threading
import time
from collections.abc import Callable

from appliance.common.errors import OperationTimeoutError
from appliance.common.ipc import Channel
from appliance.daemon.messages import ApplySettings, VideoStatus
from appliance.settings.schema import Settings

STATUS_TIMEOUT_S = 10.0
NOT_RESPONDING = "the video process is not responding"


class VideoClient:
    """Sends messages on `channel`, and caches the video process's status. Thread-safe.

    Attributes:
        status: The latest status, or None before the first.
        status_received_s: When it arrived, on the monotonic clock.
    """

    def __init__(self, channel: Channel) -> None:
        self.status: VideoStatus | None = None
        self.status_received_s = time.monotonic()
        self._channel = channel
        self._condition = threading.Condition()
        self._status_count = 0
        self._settings_revision = 0

    def update_status(self, status: VideoStatus) -> None:
        """Cache the received `status`, and wake the threads that wait for one."""
        with self._condition:
            self.status = status
            self.status_received_s = time.monotonic()
            self._status_count += 1
            self._condition.notify_all()

    def send_message(self, message: object) -> None:
        """Send `message`. Raises `OperationTimeoutError` if the channel's buffer is full."""
        if not self._channel.send(message):
            raise OperationTimeoutError(NOT_RESPONDING)

    def send_settings(self, settings: Settings, forced_keys: frozenset[str] = frozenset()) -> int:
        """Request `settings`, and return the revision to pass to `wait_for_revision`.

        The values of `forced_keys` apply at once, even during a procedure.
        """
        with self._condition:
            # Based on the clock, so that revisions keep increasing after this process restarts.
            revision = max(self._settings_revision + 1, time.monotonic_ns())
            self._settings_revision = revision
            self.send_message(ApplySettings(settings, forced_keys, revision))
        return revision

    def wait_for_revision(self, revision: int) -> VideoStatus:
        """Return the first status that acknowledges the settings `revision`."""
        status = self._wait_until(lambda s: s.settings_revision >= revision, STATUS_TIMEOUT_S)
        if not status:
            raise OperationTimeoutError(NOT_RESPONDING)
        return status

    def wait_for_status(self) -> VideoStatus:
        """Return a status that reflects every message sent before this call."""
        status = self.wait_for_matching_status(lambda _: True, STATUS_TIMEOUT_S)
        if not status:
            raise OperationTimeoutError(NOT_RESPONDING)
        return status

    def wait_for_matching_status(
        self, predicate: Callable[[VideoStatus], bool], timeout_s: float
    ) -> VideoStatus | None:
        """Return the first new status that satisfies `predicate`, or None after `timeout_s`."""
        # The next status may have been sent before this call, so it is skipped.
        stale_count = self._status_count + 1
        return self._wait_until(
            lambda status: self._status_count > stale_count and predicate(status), timeout_s
        )

    def _wait_until(
        self, predicate: Callable[[VideoStatus], bool], timeout_s: float
    ) -> VideoStatus | None:
        with self._condition:
            matched = self._condition.wait_for(
                lambda: self.status is not None and predicate(self.status), timeout_s
            )
            return self.status if matched else None
