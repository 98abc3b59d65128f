"""Formatting and comparison of settings by dotted key. This module does not import the schema."""

import json
from collections.abc import Iterable, Mapping, Sequence

import tomli_w
from pydantic import JsonValue

from appliance.common.errors import InputError

SETTINGS_FORMAT = 1
MODEL_KEY = "detection.model"
AUTO = "auto"  # the external form of an optional setting that is None

SettingValues = dict[str, JsonValue]
"""Values by dotted key, such as `{"sound.volume": 0.5}`."""

SettingChanges = dict[str, tuple[JsonValue, JsonValue]]
"""Pairs of old and new value by dotted key."""


def format_setting_value(value: object) -> str:
    """Return `value` in the form that `--set KEY=VALUE` accepts."""
    return value if isinstance(value, str) else json.dumps(value)


def diff_settings(old: Mapping[str, JsonValue], new: Mapping[str, JsonValue]) -> SettingChanges:
    """Return the old and new value of each key of `new` whose value differs in `old`."""
    return {key: (old.get(key), value) for key, value in new.items() if old.get(key) != value}


def format_toml(values: Mapping[str, JsonValue]) -> str:
    """Return the text of a settings file that holds `values`, in their order."""
    sections: dict[str, SettingValues] = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    return tomli_w.dumps({"format": SETTINGS_FORMAT, **sections})


def select_setting_keys(keys: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return those of `keys` that match one of `names`, or all if `names` is empty.

    A name is a dotted key, a section or the part after the dot. Raises `InputError` for a name
    that matches no key.
    """
    aliases = {key: {key, *key.split(".")} for key in keys}
    for name in names:
        if not any(name in key_aliases for key_aliases in aliases.values()):
            sections = ", ".join(dict.fromkeys(key.partition(".")[0] for key in aliases))
            raise InputError(f"unknown setting {name}; the sections are {sections}")
    return [key for key in aliases if not names or not aliases[key].isdisjoint(names)]
