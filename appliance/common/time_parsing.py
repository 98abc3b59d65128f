"""Parsing of a position in a recording, as users type it."""

import re

from appliance.common.errors import InputError

TIME_PATTERN = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,6}):(?=[0-5]?\d(?!\d)))?(\d{1,9}(?:[.,]\d+)?) ?s?"
)
TIME_FORMATS = "seconds, MM:SS or HH:MM:SS"
SPREADSHEET_TIME_HINT = " (a spreadsheet turns 1:05 into 01:05:00; type 0:01:05)"


def parse_seconds(text: str, location: str) -> float:
    """Return the seconds in `text`. If it is invalid, raise an `InputError` naming `location`."""
    text = text.strip()
    match = TIME_PATTERN.fullmatch(text)
    if not match:
        raise InputError(f"{location}: {text[:40]!r} is not a time in {TIME_FORMATS}")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
