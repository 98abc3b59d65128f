from datetime import timedelta

import pytest

from appliance.journal.clock import EPOCH, BootTimestamp, WallClock
from appliance.records.events import ClockRecord

HOUR, DAY, NOW = 3600, 86400, 1_800_000_000


def create_wall_clock(*boots):
    """Each reading in `boots` is (source, uptime in s, wall time in s, optionally `battery`)."""
    return WallClock(
        (BootTimestamp(str(boot), uptime_s * 10**6), ClockRecord(source, wall_s * 10**6, *battery))
        for boot, readings in enumerate(boots)
        for source, uptime_s, wall_s, *battery in readings
    )


CHECKED = [("box", 0, NOW - HOUR, True), ("vouched", 50, NOW + 50)]
CASES = {
    "never checked": ([[("box", 0, NOW, True)]], NOW, False),
    "set later in the boot": ([[("box", 0, 0), ("vouched", 500, NOW + 500)]], NOW, True),
    "a laptop agrees": ([[("box", 0, NOW), ("laptop", 9, NOW + 40)]], NOW, True),
    "only a laptop reading": ([[("box", 0, 0), ("laptop", 9, NOW + 9)]], NOW, False),
    "set without a passphrase": ([[("box", 0, 0), ("told", 9, NOW + 9)]], NOW, False),
    "unauthenticated time does not move a set clock": ([[*CHECKED, ("told", 60, 5)]], NOW, True),
    "the correction carries over": (
        [CHECKED, [("box", 0, NOW + DAY - HOUR, True)]],
        NOW + DAY,
        True,
    ),
    "unauthenticated time only removes trust": (
        [CHECKED, [("box", 0, NOW + DAY - HOUR, True), ("told", 5, 5)]],
        NOW + DAY,
        False,
    ),
    "no battery": ([CHECKED, [("box", 0, NOW + DAY, False)]], NOW + DAY, False),
    "back to 1970": ([CHECKED, [("box", 0, 0, True)]], 0, False),
    "loss of trust persists across boots": (
        [CHECKED, [("box", 0, 0, True)], [("box", 0, DAY, True)]],
        DAY,
        False,
    ),
    "the system's clock steps": (
        [CHECKED, [("box", 0, NOW + DAY, True), ("box", 9, NOW + 2 * DAY + 9, True)]],
        NOW + 2 * DAY,
        False,
    ),
}


@pytest.mark.parametrize(("boots", "boot_time_s", "trusted"), CASES.values(), ids=CASES)
def test_last_boot_has_the_expected_time_and_trust(boots, boot_time_s, trusted):
    clock, boot = create_wall_clock(*boots), BootTimestamp(str(len(boots) - 1), 0)
    assert (clock.to_datetime(boot), clock.is_trusted(boot)) == (
        EPOCH + timedelta(seconds=boot_time_s),
        trusted,
    )


def test_boot_without_a_reading_has_no_time():
    clock = create_wall_clock(CHECKED)
    assert (
        clock.to_datetime(BootTimestamp("other", 0)),
        clock.is_trusted(BootTimestamp("other", 0)),
    ) == (None, False)
