"""The debouncer's durations for each preset. The score thresholds come from the model card."""

from appliance.records.enums import Preset

# The values are (confirm_confident_ms, confirm_doubtful_ms, hold_ms).
# `python -m tools.presets` measures their effect; see docs/tuning.md.
PRESETS: dict[Preset, tuple[int, int, int]] = {
    "sensitive": (30, 60, 400),
    "balanced": (60, 120, 300),
    "quiet": (120, 350, 300),
}
