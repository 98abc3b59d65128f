"""The pipeline's records between two frames."""

from collections import deque
from collections.abc import Iterable

from appliance.pipeline.frame_output import PipelineRecord
from appliance.records.events import FrameBlock

MAX_HELD_BLOCKS = 60  # half a minute of frames


class RecordBuffer:
    """Collects records in order, and can hold frame blocks back.

    The journal discards frame blocks between procedures. After an `end` that may be accidental,
    they are held until it is known whether another procedure opens.

    Attributes:
        is_holding: Whether `add_block` holds its block until `release_blocks`.
    """

    def __init__(self) -> None:
        self.is_holding = False
        self._records: list[PipelineRecord] = []
        self._held_blocks: deque[FrameBlock] = deque(maxlen=MAX_HELD_BLOCKS)

    def append(self, record: PipelineRecord) -> None:
        """Add `record`."""
        self._records.append(record)

    def extend(self, records: Iterable[PipelineRecord]) -> None:
        """Add each of `records`."""
        self._records.extend(records)

    def add_block(self, block: FrameBlock) -> None:
        """Add `block`, or hold it if `is_holding`."""
        (self._held_blocks if self.is_holding else self._records).append(block)

    def release_blocks(self) -> None:
        """Add the held blocks, and stop holding."""
        self.is_holding = False
        self._records.extend(self._held_blocks)
        self._held_blocks.clear()

    def take_records(self) -> list[PipelineRecord]:
        """Remove and return the records that are not held."""
        records, self._records = self._records, []
        return records
