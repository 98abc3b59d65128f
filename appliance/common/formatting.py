"""Text formatting of durations, percentages and untrusted strings."""

UNDEFINED = "n/a"
# Floating-point error must not round 0.29 * 100 = 28.999... down to 28.
FLOOR_EPSILON = 1e-6


def escape_control_characters(text: str) -> str:
    """Return `text` with each unprintable character, except the newline, as a Python escape.

    Text from an appliance or a bundle must not be able to send control sequences to a terminal.
    """
    return "".join(
        character if character.isprintable() or character == "\n" else repr(character)[1:-1]
        for character in text
    )


def format_minutes_seconds(seconds: float) -> str:
    """Return `seconds`, rounded down, as a timer reading such as "1:05"."""
    minutes, remaining_seconds = divmod(int(seconds), 60)
    return f"{minutes}:{remaining_seconds:02}"


def format_duration(seconds: float, decimals: int = 1) -> str:
    """Return `seconds` with units: "4.0 s", "2 min 05 s" or "1 h 02 min".

    `decimals` applies below one minute. A positive duration that would round to zero is given as
    an upper bound, such as "under 0.1 s".
    """
    resolution_s = 10.0**-decimals
    if 0 < seconds < resolution_s / 2:
        return f"under {resolution_s:.{decimals}f} s"
    if seconds < 59.5:
        return f"{seconds:.{decimals}f} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {remaining_seconds:02} s"
    hours, remaining_minutes = divmod(minutes, 60)
    return f"{hours} h {remaining_minutes:02} min"


def format_number(value: float | None, decimals: int = 0) -> str:
    """Return `value` with `decimals` decimal digits, or `UNDEFINED` if it is None."""
    return UNDEFINED if value is None else f"{value:.{decimals}f}"


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    """Return `fraction` as a percentage with `decimals` digits, or `UNDEFINED` if it is None."""
    return UNDEFINED if fraction is None else f"{100 * fraction:.{decimals}f}%"


def format_percent_floor(fraction: float, decimals: int = 0) -> str:
    """Return `fraction` as a percentage rounded down to `decimals` digits, so 100% means all."""
    steps_per_percent = 10**decimals
    step_count = int(fraction * (100 * steps_per_percent) + FLOOR_EPSILON)
    return f"{step_count / steps_per_percent:.{decimals}f}%"
