"""Dispatch of control requests to the handlers in a table."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from appliance.common.concurrency import start_thread
from appliance.common.errors import EndowatchError, StorageError, get_error_reason
from appliance.control.authentication import RefusalCounter
from appliance.control.errors import RequestRejectedError
from appliance.control.requests import DiffSettingsRequest, Request
from appliance.control.responses import Response
from appliance.control.session import RequestOrigin
from appliance.daemon.service.journal_writer import DISK_ERRORS

MAX_CONCURRENT_REQUESTS = 8  # without a limit, threads would accumulate while the disk hangs
MAX_ERROR_LENGTH = 1000

RequestT = TypeVar("RequestT", bound=Request)

logger = logging.getLogger(__name__)


class RequestDispatcher:
    """Runs the registered handler of each request, and counts failures in `refusals`.

    Requests that need no passphrase are answered from memory, in the caller's thread. Each other
    request gets its own thread, so that the control server responds while the disk hangs.
    """

    def __init__(self, refusals: RefusalCounter) -> None:
        self._refusals = refusals
        self._handlers: dict[type[Request], Callable[[Any, RequestOrigin], Response]] = {}
        self._thread_slots = threading.Semaphore(MAX_CONCURRENT_REQUESTS)

    @property
    def request_types(self) -> set[type[Request]]:
        """The types of request that have a handler."""
        return set(self._handlers)

    def register_handler(
        self, request_type: type[RequestT], handler: Callable[[RequestT, RequestOrigin], Response]
    ) -> None:
        """Make `handler(request, origin)` answer the requests of `request_type`."""
        self._handlers[request_type] = handler

    def dispatch_request(self, request: Request, origin: RequestOrigin) -> "Future[Response]":
        """Start the handler of `request` from `origin`, and return the future of its response."""
        future: Future[Response] = Future()

        def run_in_thread() -> None:
            self._run_handler(request, origin, future)
            self._thread_slots.release()

        if not request.requires_passphrase:
            self._run_handler(request, origin, future)
        elif self._thread_slots.acquire(blocking=False):
            start_thread(run_in_thread)
        else:
            raise RequestRejectedError(
                "earlier requests have not finished; the appliance's disk may be failing"
            )
        return future

    def _run_handler(
        self, request: Request, origin: RequestOrigin, future: "Future[Response]"
    ) -> None:
        try:
            response = self._handlers[type(request)](request, origin)
        except Exception as error:  # the client must get a response, whatever the failure
            if not isinstance(request, DiffSettingsRequest):  # that only validates a file
                self._refusals.count_refusal(f"`{request.command}` failed")
            future.set_exception(_convert_error(request, error))
        else:
            future.set_result(response)


def _convert_error(request: Request, error: Exception) -> EndowatchError:
    """Return the error that the client gets for `error`, and log an unexpected one."""
    if isinstance(error, EndowatchError):
        return RequestRejectedError(str(error)[:MAX_ERROR_LENGTH])
    if isinstance(error, DISK_ERRORS):
        return StorageError(f"the appliance's disk failed: {get_error_reason(error)}")
    logger.error("control: `%s` failed", request.command, exc_info=error)
    return RequestRejectedError(f"internal error: {error!r}"[:MAX_ERROR_LENGTH])
