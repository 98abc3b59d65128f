"""Parsing and validation of settings from a TOML file and from `KEY=VALUE` assignments."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomli
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from appliance.common.errors import InputError
from appliance.settings.schema import Settings, SettingsSection
from appliance.settings.serialization import AUTO, SETTINGS_FORMAT, SettingValues

MAX_SETTINGS_FILE_BYTES = 1 << 20

SETTING_FIELDS: dict[str, FieldInfo] = {
    f"{section_name}.{name}": field
    for section_name, section in Settings()
    if isinstance(section, SettingsSection)
    for name, field in type(section).model_fields.items()
}


def flatten_settings(settings: Settings) -> SettingValues:
    """Return every value of `settings` by dotted key, with `auto` in place of None."""
    sections = settings.model_dump(mode="json")
    values: SettingValues = {}
    for key in SETTING_FIELDS:
        section, _, name = key.partition(".")
        value = sections[section][name]
        values[key] = AUTO if value is None else value
    return values


def get_setting_description(key: str) -> str:
    """Return the description of the setting `key` on one line."""
    return " ".join(str(SETTING_FIELDS[key].description).split())


def format_allowed_range(key: str) -> str:
    """Return the range of the numeric setting `key`, or an empty string for other settings."""
    constraints = SETTING_FIELDS[key].metadata
    limits = [getattr(rule, "ge", getattr(rule, "le", None)) for rule in constraints]
    return f"{limits[0]:.9g} to {limits[1]:.9g}" if len(limits) == 2 else ""


def _format_unknown_key_error(key: str) -> str:
    suffix = "." + key.rpartition(".")[2]
    suggestions = [known for known in SETTING_FIELDS if known.endswith(suffix)]
    suggestions = suggestions or difflib.get_close_matches(key, SETTING_FIELDS, 1)
    if suggestions:
        return f"unknown setting {key}; try {suggestions[0]}"
    return f"unknown setting {key}"


def _format_invalid_value_error(error: ValidationError, values: Mapping[str, object]) -> str:
    failure = error.errors()[0]
    key = ".".join(map(str, failure["loc"][:2]))
    if failure["type"] == "string_pattern_mismatch":
        reason = f"expected {get_setting_description(key)}"
    else:
        reason = failure["msg"].removeprefix("Value error, ")
    if allowed_range := format_allowed_range(key):
        reason += f" (allowed: {allowed_range})"
    return f"{key} cannot be {values.get(key)!r}: {reason}"


def override_settings(settings: Settings, values: Mapping[str, object]) -> Settings:
    """Return a copy of `settings` with `values`, by dotted key. `auto` clears an optional one.

    Raises `InputError` for an unknown key or an invalid value.
    """
    sections = settings.model_dump()
    for key, value in values.items():
        if key not in SETTING_FIELDS:
            raise InputError(_format_unknown_key_error(key))
        section, _, name = key.partition(".")
        is_optional = SETTING_FIELDS[key].default is None
        sections[section][name] = None if is_optional and value == AUTO else value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        raise InputError(_format_invalid_value_error(error, values)) from error


def parse_assignments(assignments: Iterable[str]) -> SettingValues:
    """Return the unvalidated values of `assignments`, each of the form `KEY=VALUE`."""
    values: SettingValues = {}
    for assignment in assignments:
        key, separator, value = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"expected a setting as KEY=VALUE, got {assignment!r}")
        if key == "video.area" and "," in value:
            values[key] = [*value.strip("[]").split(",")]
        else:
            values[key] = value
    return values


def parse_toml(text: str) -> dict[str, object]:
    """Return the unvalidated values of the settings file `text`, by dotted key."""
    try:
        document = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}") from error
    file_format = document.pop("format", SETTINGS_FORMAT)
    if file_format != SETTINGS_FORMAT:
        raise InputError(
            f"settings format {file_format!r} is not supported; expected {SETTINGS_FORMAT}"
        )
    values: dict[str, object] = {}
    for section, content in document.items():
        if isinstance(content, dict):
            values |= {f"{section}.{name}": value for name, value in content.items()}
        else:
            values[section] = content
    return values


def read_settings(file: Path | None, assignments: Iterable[str] = ()) -> Settings:
    """Return the defaults, overridden first by the TOML `file` and then by `assignments`."""
    settings = Settings()
    if file:
        if file.stat().st_size > MAX_SETTINGS_FILE_BYTES:
            raise InputError(f"{file} exceeds the limit of 1 MB for a settings file")
        try:
            settings = override_settings(settings, parse_toml(file.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError as error:
            raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from error
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
    return override_settings(settings, parse_assignments(assignments))
