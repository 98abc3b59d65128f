"""A virtual serial cable between two pseudo-terminals, with rate limit, noise and unplugging."""

import os
import random
import select
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

BITS_PER_BYTE = 10  # 8N1: a start bit, eight data bits and a stop bit
POLL_INTERVAL_S = 0.05
MAX_BUFFER_BYTES = 1 << 18


class VirtualSerialCable:
    """Forwards bytes between two ports, at `baud_rate` or, if that is None, without a limit.

    Each port is a symbolic link in `directory`. It exists only while the cable is connected,
    like the device file of a USB adapter.

    Attributes:
        byte_error_rate: The probability that a byte is changed, lost or replaced by several.
        echo: Whether each side also receives the bytes that it sent.
        traffic: Every byte sent in either direction.
        on_traffic: Called after each read.
    """

    def __init__(self, directory: Path, baud_rate: int | None = None) -> None:
        self.appliance_port = directory / "appliance-port"
        self.laptop_port = directory / "laptop-port"
        self.baud_rate = baud_rate
        self.byte_error_rate = 0.0
        self.echo = False
        self.traffic = bytearray()
        self.on_traffic: Callable[[], None] = lambda: None
        self._random = random.Random(0)
        self._thread: threading.Thread | None = None
        self._disconnected = threading.Event()
        self._busy_until_s = 0.0
        self.connect()

    def connect(self) -> None:
        """Create both ports, after removing them if they exist."""
        self.close()
        self._disconnected.clear()
        terminals = {self.appliance_port: os.openpty(), self.laptop_port: os.openpty()}
        for port, (master, slave) in terminals.items():
            os.set_blocking(master, False)
            port.symlink_to(os.ttyname(slave))
        # The appliance's port starts with echo enabled, as a real port does.
        tty.setraw(terminals[self.laptop_port][1])
        self._thread = threading.Thread(target=self._forward_bytes, args=(terminals,), daemon=True)
        self._thread.start()

    def disconnect(self) -> None:
        """Start removing both ports. This does not wait, so `on_traffic` may call it."""
        self._disconnected.set()

    def close(self) -> None:
        """Disconnect, and wait until both ports have been removed."""
        self.disconnect()
        if self._thread:
            self._thread.join()

    def _forward_bytes(self, terminals: dict[Path, tuple[int, int]]) -> None:
        buffers = {master: bytearray() for master, _ in terminals.values()}
        while not self._disconnected.is_set():
            pending = [master for master, buffer in buffers.items() if buffer]
            readable, writable, _ = select.select(list(buffers), pending, [], POLL_INTERVAL_S)
            for sender in readable:
                data = os.read(sender, 256 if self.baud_rate else 4096)
                self.traffic += data
                self._wait_for_transmission(len(data))
                for receiver, buffer in buffers.items():
                    if (receiver != sender or self.echo) and len(buffer) < MAX_BUFFER_BYTES:
                        buffer += self._add_noise(data)
                self.on_traffic()
            for receiver in writable:
                with suppress(BlockingIOError):
                    del buffers[receiver][: os.write(receiver, buffers[receiver])]
        for port, descriptors in terminals.items():
            port.unlink()
            for descriptor in descriptors:
                os.close(descriptor)

    def _wait_for_transmission(self, byte_count: int) -> None:
        if not self.baud_rate:
            return
        # A start time slightly in the past compensates for an earlier sleep that overran.
        start_s = max(self._busy_until_s, time.monotonic() - POLL_INTERVAL_S)
        self._busy_until_s = start_s + byte_count * BITS_PER_BYTE / self.baud_rate
        time.sleep(max(0, self._busy_until_s - time.monotonic()))

    def _add_noise(self, data: bytes) -> bytes:
        corrupted = bytearray(data)
        index = 0
        while error_rate := self.byte_error_rate:
            index += int(self._random.expovariate(error_rate))
            if index >= len(corrupted):
                break
            corrupted[index : index + 1] = self._random.randbytes(self._random.choice([0, 1, 1, 8]))
        return bytes(corrupted)
