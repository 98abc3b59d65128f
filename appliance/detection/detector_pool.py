"""Parallel analysis of recordings and image directories, with one detector per thread."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from queue import SimpleQueue
from typing import TypeVar

from appliance.common.concurrency import ItemT, ResultT, create_thread_pool, map_ordered
from appliance.detection.cascade import Cascade
from appliance.detection.detector import Detector
from appliance.detection.runtimes import GPU_RUNTIMES

MIN_THREAD_COUNT = 2
MAX_THREAD_COUNT = 4  # about as many as one video decoding thread can supply
POOL_GROWTH_INDEX = 30  # a job with fewer items ends before another detector has loaded

DetectorT = TypeVar("DetectorT", Detector, Cascade)


def map_with_detectors(
    function: Callable[[DetectorT, ItemT], ResultT], items: Iterable[ItemT], detector: DetectorT
) -> Generator[ResultT, None, None]:
    """Yield `function(a detector, item)` for each of `items`, in order.

    Copies of `detector` are loaded in the background. If that fails, `detector` does all the work.
    """
    core_count = 1 if detector.model_info.runtime in GPU_RUNTIMES else os.cpu_count() or 1
    thread_count = min(MAX_THREAD_COUNT, max(MIN_THREAD_COUNT, core_count))
    idle_detectors = SimpleQueue[DetectorT]()
    idle_detectors.put(detector)

    def load_copies() -> None:
        for _ in range(thread_count - 1):
            copy = detector.load_copy()
            if copy.model_info == detector.model_info:  # the file may have been replaced
                idle_detectors.put(copy)

    def process_item(item: ItemT) -> ResultT:
        acquired = idle_detectors.get()
        try:
            return function(acquired, item)
        finally:
            idle_detectors.put(acquired)

    with (
        create_thread_pool(1) as loader,
        closing(map_ordered(process_item, items, thread_count)) as results,
    ):
        for index, result in enumerate(results):
            if index == POOL_GROWTH_INDEX:
                loader.submit(load_copies)
            yield result
