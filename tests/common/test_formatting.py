import pytest

from appliance.common.formatting import (
    escape_control_characters,
    format_duration,
    format_minutes_seconds,
    format_number,
    format_percent,
    format_percent_floor,
)


def test_control_characters_are_escaped_except_newline():
    assert escape_control_characters("côlon\x1b[2J\r\n") == "côlon\\x1b[2J\\r\n"


@pytest.mark.parametrize(("seconds", "expected"), [(0, "0:00"), (65.9, "1:05"), (3725, "62:05")])
def test_timer_reading_is_rounded_down(seconds, expected):
    assert format_minutes_seconds(seconds) == expected


@pytest.mark.parametrize(
    ("seconds", "decimals", "expected"),
    [
        (0, 1, "0.0 s"),
        (0.04, 1, "under 0.1 s"),
        (0.04, 2, "0.04 s"),
        (12.3, 0, "12 s"),
        (59.4, 1, "59.4 s"),
        (59.6, 1, "1 min 00 s"),
        (3599.6, 1, "1 h 00 min"),
    ],
)
def test_duration_units_follow_the_magnitude(seconds, decimals, expected):
    assert format_duration(seconds, decimals) == expected


def test_none_is_formatted_as_undefined():
    assert format_number(None) == format_percent(None) == "n/a"
    assert (format_number(2.26, 1), format_percent(0.1236)) == ("2.3", "12.4%")


@pytest.mark.parametrize(
    ("fraction", "decimals", "expected"),
    [(0.9999, 0, "99%"), (0.9999, 1, "99.9%"), (1, 1, "100.0%"), (0.29, 0, "29%")],
)
def test_floored_percentage_is_100_only_for_all(fraction, decimals, expected):
    assert format_percent_floor(fraction, decimals) == expected
