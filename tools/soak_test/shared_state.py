"""The simulated clock and the disk fault, which the daemon's three processes share."""

import mmap
from pathlib import Path

from appliance.common.clock import SYSTEM_CLOCK

_CLOCK_OFFSET_INDEX, _DISK_FAULT_INDEX = range(2)
_SIZE_BYTES = 16


class SharedState:
    """A `TimeSource` that can skip time, and a disk fault flag, mapped from the file `path`.

    Only timestamps follow this clock. The daemon's hang timeouts and retries take real time.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("r+b") as file:
            self._values = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    @classmethod
    def create_file(cls, path: Path) -> "SharedState":
        """Create `path` with no clock offset and no fault, and return its state."""
        path.write_bytes(bytes(_SIZE_BYTES))
        return cls(path)

    def __reduce__(self) -> tuple[type["SharedState"], tuple[Path]]:
        """Pickle as the path, so that a child process maps the same file."""
        return SharedState, (self.path,)

    def get_monotonic_us(self) -> int:
        """Return the system's monotonic time plus the skipped time."""
        return SYSTEM_CLOCK.get_monotonic_us() + self._values[_CLOCK_OFFSET_INDEX]

    def get_wall_us(self) -> int:
        """Return the system's wall time plus the skipped time."""
        return SYSTEM_CLOCK.get_wall_us() + self._values[_CLOCK_OFFSET_INDEX]

    def skip_time(self, duration_us: int) -> None:
        """Advance the clock of every process by `duration_us`."""
        self._values[_CLOCK_OFFSET_INDEX] += duration_us

    @property
    def is_disk_failing(self) -> bool:
        """Whether journal writes must fail."""
        return bool(self._values[_DISK_FAULT_INDEX])

    @is_disk_failing.setter
    def is_disk_failing(self, value: bool) -> None:
        self._values[_DISK_FAULT_INDEX] = value
