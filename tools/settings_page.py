"""Regenerate the reference table of docs/settings.md from the settings schema."""

from pathlib import Path

from appliance.settings.parsing import (
    flatten_settings,
    format_allowed_range,
    get_setting_description,
)
from appliance.settings.reference import get_apply_policy, get_setting_choices
from appliance.settings.schema import Settings
from appliance.settings.serialization import format_setting_value

PAGE_PATH = Path(__file__).parent.parent / "docs" / "settings.md"
REFERENCE_HEADING = "## Reference\n"


def render_settings_page() -> str:
    """Return the text of the page, with everything after `REFERENCE_HEADING` regenerated."""
    rows = ["| Setting | Default | Allowed | Applies | Meaning |", "|---|---|---|---|---|"]
    for key, default in flatten_settings(Settings()).items():
        choices = ", ".join(f"`{choice}`" for choice in get_setting_choices(key))
        cells = (
            f"`{key}`",
            f"`{format_setting_value(default)}`",
            choices or format_allowed_range(key),
            get_apply_policy(key),
            get_setting_description(key),
        )
        rows.append("| " + " | ".join(cells) + " |")
    introduction = PAGE_PATH.read_text("utf-8").partition(REFERENCE_HEADING)[0]
    return introduction + "\n".join([REFERENCE_HEADING, *rows, ""])


if __name__ == "__main__":
    PAGE_PATH.write_text(render_settings_page(), "utf-8")
