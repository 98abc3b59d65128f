"""Threads, supervised resources and child processes. No other module creates them."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from appliance.common.errors import DeviceError
from appliance.common.ipc import Channel
from appliance.common.logs import configure_logging

HEALTH_CHECK_INTERVAL_S = 0.25
HEALTHY_AFTER_S = 10.0  # a failure after this much uptime resets the back-off
CLOSE_TIMEOUT_S = 1.0
MAX_BACKOFF_EXPONENT = 10


class Resource(Protocol):
    """A device or child process that `SupervisedResource` can monitor."""

    def check_health(self) -> None:
        """Raise `DeviceError` if the resource has failed. This call may block."""

    def close(self) -> None:
        """Release the resource. This call may block."""


ResourceT = TypeVar("ResourceT", bound=Resource)
BACKGROUND_NICE_INCREMENT = 3

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def start_thread(target: Callable[[], None]) -> threading.Thread:
    """Run `target` in a new daemon thread, and return the thread."""
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def create_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Return a pool of at most `thread_count` threads."""
    return ThreadPoolExecutor(thread_count)


def map_ordered(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], thread_count: int
) -> Generator[ResultT, None, None]:
    """Yield `function(item)` for each of `items` in order, computed on `thread_count` threads.

    At most `2 * thread_count` items are read ahead. If `items` raises an exception, the results
    of all earlier items are yielded before it is re-raised.
    """
    futures: deque[Future[ResultT]] = deque()
    iterator = iter(items)
    source_error = None
    with create_thread_pool(thread_count) as pool:
        while True:
            try:
                futures.append(pool.submit(function, next(iterator)))
            except StopIteration:
                break
            except Exception as error:
                source_error = error
                break
            if len(futures) > 2 * thread_count:
                yield futures.popleft().result()
        for future in futures:
            yield future.result()
    if source_error:
        raise source_error


def lower_thread_priority() -> None:
    """Let the other threads have the CPU before the calling one. It has no effect outside Linux."""
    if sys.platform == "linux":  # only there is the nice value per thread
        os.nice(BACKGROUND_NICE_INCREMENT)


def read_ahead(items: Generator[ItemT, None, None], count: int) -> Generator[ItemT, None, None]:
    """Yield each of `items`, which another thread produces up to `count` items ahead."""
    with closing(items), create_thread_pool(1) as pool:
        futures = deque(pool.submit(_take_next, items) for _ in range(count))
        try:
            while taken := futures.popleft().result():
                futures.append(pool.submit(_take_next, items))
                yield taken[0]
        finally:
            pool.shutdown(cancel_futures=True)


def _take_next(items: Iterator[ItemT]) -> list[ItemT]:
    return list(islice(items, 1))


class SupervisedResource(Generic[ResourceT]):
    """Opens, monitors and reopens a resource in a thread, so that its user never blocks.

    `open_resource` creates the resource. Each consecutive failure doubles the delay before the
    next attempt, up to `max_backoff_s`.

    Attributes:
        resource: The open resource, or None.
        error: The reason for the last failure. Empty before the first failure.
        failure_count: The number of consecutive failures.
    """

    def __init__(
        self,
        open_resource: Callable[[], ResourceT],
        max_backoff_s: float = HEALTH_CHECK_INTERVAL_S,
    ) -> None:
        self.resource: ResourceT | None = None
        self.error = ""
        self.failure_count = 0
        self._open_resource = open_resource
        self._max_backoff_s = max_backoff_s
        self._close_requested = threading.Event()
        self._stop_requested = threading.Event()
        self._thread = start_thread(self._run_supervisor)

    def request_reopen(self, resource: ResourceT | None, error: str) -> None:
        """Close and reopen `resource`, unless it has already been replaced.

        `error` is the reason. An empty one means a change of settings, which is not a failure.
        """
        if resource is not None and resource is self.resource:
            self.error = error
            self.resource = None
            self._close_requested.set()

    def request_stop(self) -> None:
        """Signal the thread to close the resource and exit, without waiting for it."""
        self._stop_requested.set()
        self._close_requested.set()

    def join(self) -> None:
        """Wait a limited time for the thread to exit."""
        self._thread.join(2 * CLOSE_TIMEOUT_S)

    def _run_supervisor(self) -> None:
        while not self._stop_requested.is_set():
            started_s = time.monotonic()
            try:
                self._monitor_until_closed(self._open_resource())
            except Exception as error:  # a driver can raise any type, and must still be retried
                self.error = str(error) or type(error).__name__
            self._update_failure_count(uptime_s=time.monotonic() - started_s)
            if self.failure_count > 1:
                exponent = min(self.failure_count - 2, MAX_BACKOFF_EXPONENT)
                backoff_s = HEALTH_CHECK_INTERVAL_S * 2**exponent
                self._stop_requested.wait(min(backoff_s, self._max_backoff_s))

    def _update_failure_count(self, uptime_s: float) -> None:
        if not self.error:
            self.failure_count = 0
        elif uptime_s < HEALTHY_AFTER_S:
            self.failure_count += 1
        else:
            self.failure_count = 1

    def _monitor_until_closed(self, resource: ResourceT) -> None:
        self._close_requested.clear()
        self.resource = resource
        try:
            while not self._stop_requested.is_set():
                if self._close_requested.wait(HEALTH_CHECK_INTERVAL_S):
                    break
                resource.check_health()
        finally:
            self.resource = None
            # Closing an unplugged device can block indefinitely.
            start_thread(resource.close).join(CLOSE_TIMEOUT_S)


def stop_resources(*supervisors: SupervisedResource[Any] | None) -> None:
    """Stop all `supervisors` in parallel and wait for them. None is skipped."""
    running = [supervisor for supervisor in supervisors if supervisor]
    for supervisor in running:
        supervisor.request_stop()
    for supervisor in running:
        supervisor.join()


class ChildProcess:
    """Runs `python -m module`, connected to this process by `channel`.

    The child receives `initial_message` first, and inherits `shared_descriptors`. Its module
    must call `run_child_process`.
    """

    def __init__(
        self, module: str, initial_message: object, shared_descriptors: Sequence[int] = ()
    ) -> None:
        parent_socket, child_socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.channel = Channel(parent_socket)
        self.channel.send(initial_message)
        with child_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(child_socket.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=(child_socket.fileno(), *shared_descriptors),
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"},
            )
        self.started_s = time.monotonic()

    def check_health(self) -> None:
        """Do nothing: `channel` reports the child's exit, after its last messages."""

    def kill(self) -> None:
        """Send SIGKILL to the child."""
        self._process.kill()

    def close(self) -> None:
        """Close the channel, which makes the child exit. Kill the child if it does not."""
        self.channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_TIMEOUT_S * 0.9)
        self._process.kill()
        self._process.wait()


def run_child_process(main: Callable[[Channel, object], None]) -> None:
    """Call `main(channel, initial_message)` in a `ChildProcess`, until the parent disconnects."""
    # These signals are sent to the whole process group, and the parent must stop first.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    configure_logging()
    channel = Channel(socket.socket(fileno=int(sys.argv[1])))
    with suppress(DeviceError):
        main(channel, next(channel.receive()))
