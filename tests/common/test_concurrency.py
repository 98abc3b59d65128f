import threading
import time
from itertools import pairwise

import pytest

from appliance.common.concurrency import SupervisedResource, map_ordered, stop_resources
from appliance.common.errors import DeviceError


def test_map_ordered_keeps_order_when_later_item_finishes_first():
    later_item_finished = threading.Event()

    def delay_first_item(number):
        if number == 0:
            assert later_item_finished.wait(10)
        later_item_finished.set()
        return number

    assert list(map_ordered(delay_first_item, range(20), thread_count=2)) == list(range(20))


def test_map_ordered_limits_read_ahead():
    items = iter(range(100))
    assert next(map_ordered(str, items, thread_count=2)) == "0"
    assert next(items) <= 5


def test_map_ordered_yields_all_results_before_source_error():
    def generate_items():
        yield from range(7)
        raise EOFError

    results = []
    with pytest.raises(EOFError):
        results.extend(map_ordered(abs, generate_items(), thread_count=2))
    assert results == list(range(7))


def test_map_ordered_yields_nothing_after_function_error():
    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(map_ordered(lambda number: 6 // (2 - number), range(20), thread_count=2))
    assert results == [3, 6]


def test_supervised_resource_backs_off_after_failures():
    attempt_times_s = []

    def open_broken_resource():
        attempt_times_s.append(time.monotonic())
        raise DeviceError("broken")

    supervisor = SupervisedResource(open_broken_resource, max_backoff_s=8)
    while len(attempt_times_s) < 5:
        time.sleep(0.05)
    stop_resources(supervisor)
    delays_s = [later - earlier for earlier, later in pairwise(attempt_times_s)]
    for delay_s, min_delay_s in zip(delays_s, (0, 0.25, 0.5, 1), strict=False):
        assert delay_s >= min_delay_s
    assert supervisor.error == "broken"
