"""Measurements with limits, and the resource usage of a process."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import psutil


class Measurement(NamedTuple):
    """The `value` of the quantity `name`, and its inclusive limits."""

    name: str
    value: float
    maximum: float = math.inf
    minimum: float = -math.inf


def report_measurements(measurements: Iterable[Measurement]) -> bool:
    """Print each of `measurements` as it arrives, and return whether all are within limits."""
    all_passed = True
    for name, value, maximum, minimum in measurements:
        passed = minimum <= value <= maximum
        all_passed &= passed
        print(f"{name:66}{value:9.2f}{'' if passed else '  MISSED'}", flush=True)
    return all_passed


class ResourceUsage(NamedTuple):
    """The resources of one process that can leak. `memory_mb` is resident anonymous memory."""

    memory_mb: float
    descriptor_count: int
    thread_count: int


def measure_resource_usage(process: psutil.Process) -> ResourceUsage:
    """Return the current usage of `process`."""
    memory = process.memory_info()
    anonymous_mb = round((memory.rss - memory.shared) / 1e6, 1)
    return ResourceUsage(anonymous_mb, process.num_fds(), process.num_threads())
