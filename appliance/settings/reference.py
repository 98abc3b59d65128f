"""The documentation of each setting, derived from the schema."""

from typing import get_args

from appliance.settings.parsing import (
    SETTING_FIELDS,
    format_allowed_range,
    get_setting_description,
)
from appliance.settings.schema import ApplyPolicy, Settings, SettingsSection

_DEFAULTS = Settings()


def get_setting_choices(key: str) -> list[str]:
    """Return the permitted values of the setting `key`, or none if it is not an enumeration."""
    return [value for value in get_args(SETTING_FIELDS[key].annotation) if isinstance(value, str)]


def get_apply_policy(key: str) -> ApplyPolicy:
    """Return when a change of the setting `key` takes effect."""
    section: SettingsSection = getattr(_DEFAULTS, key.partition(".")[0])
    return section.applies


def format_setting_help(key: str) -> str:
    """Return the description, permitted values and apply policy of the setting `key`."""
    sentences = [get_setting_description(key)]
    if allowed := format_allowed_range(key) or ", ".join(get_setting_choices(key)):
        sentences.append(f"Allowed: {allowed}.")
    sentences.append(f"Applies {get_apply_policy(key)}.")
    return " ".join(sentences)
