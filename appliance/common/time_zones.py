"""Lookup of time zones by name."""

from datetime import timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from appliance.common.errors import InputError


def get_time_zone(name: str) -> tzinfo:
    """Return the time zone with the IANA `name`. `str` of the result is that name.

    UTC needs no time zone database, so an appliance that is not set up can run without one.
    """
    try:
        return timezone.utc if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InputError(f"{name!r} is not a time zone, such as Europe/Berlin") from error
