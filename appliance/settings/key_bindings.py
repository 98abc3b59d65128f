"""Linux key names, and the syntax that binds the keys of a pedal or keypad to actions."""

import re
from typing import cast, get_args

from appliance.records.enums import PedalAction

MAX_KEY_CODE = 0x2FF
# Ranges of consecutive codes in linux/input-event-codes.h, by their first code.
_KEY_RANGES = {
    1: "ESC 1 2 3 4 5 6 7 8 9 0 MINUS EQUAL BACKSPACE TAB Q W E R T Y U I O P",
    28: "ENTER LEFTCTRL A S D F G H J K L",
    44: "Z X C V B N M COMMA DOT SLASH RIGHTSHIFT KPASTERISK LEFTALT SPACE CAPSLOCK",
    59: "F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 NUMLOCK SCROLLLOCK",
    71: "KP7 KP8 KP9 KPMINUS KP4 KP5 KP6 KPPLUS KP1 KP2 KP3 KP0 KPDOT",
    87: "F11 F12",
    96: "KPENTER RIGHTCTRL KPSLASH",
    102: "HOME UP PAGEUP LEFT RIGHT END DOWN PAGEDOWN INSERT DELETE",
    183: "F13 F14 F15 F16 F17 F18 F19 F20 F21 F22 F23 F24",
}
KEY_CODES = {
    name: code
    for first_code, names in _KEY_RANGES.items()
    for code, name in enumerate(names.split(), first_code)
}
_KEY_NAMES = {code: name for name, code in KEY_CODES.items()}


def get_key_name(code: int) -> str:
    """Return the name of the key `code`, or `CODE<code>` if it has none."""
    return _KEY_NAMES.get(code, f"CODE{code}")


def _parse_key_code(key: str) -> int:
    name = key.upper().removeprefix("KEY_")
    if name in KEY_CODES:
        return KEY_CODES[name]
    match = re.fullmatch(r"CODE([0-9]{1,3})", name)
    if match and int(match[1]) <= MAX_KEY_CODE:
        return int(match[1])
    raise ValueError(f"{key!r} is not a key name; examples are A, F13, KP1, PAGEUP and CODE256")


def parse_key_bindings(text: str) -> dict[int, PedalAction]:
    """Return the action for each key code in `text`, such as `A=segment B=pause`.

    Raises `ValueError` for an unknown key, an unknown action or a duplicate key.
    """
    actions = get_args(PedalAction)
    bindings: dict[int, PedalAction] = {}
    for assignment in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", text)):
        key, _, action = assignment.partition("=")
        if action.lower() not in actions:
            raise ValueError(
                f"{assignment!r} is not KEY=ACTION; the actions are {', '.join(actions)}"
            )
        code = _parse_key_code(key)
        if code in bindings:
            raise ValueError(f"the key {key} is bound twice")
        bindings[code] = cast(PedalAction, action.lower())
    return bindings
