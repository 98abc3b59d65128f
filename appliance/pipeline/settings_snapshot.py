"""The numbered snapshot of the active settings, and the changes that are pending."""

from collections.abc import Collection

from appliance.records.events import SettingsRecord
from appliance.settings.parsing import flatten_settings, override_settings
from appliance.settings.schema import Settings, SettingsSection


class SettingsSnapshot:
    """Holds the active settings, initially `settings`, and defers changes during a procedure.

    Attributes:
        active: The settings in effect.
        requested: The settings that will be in effect between procedures.
        number: Starts at 1, and increases with each change of `active`.
    """

    def __init__(self, settings: Settings) -> None:
        self.active = settings
        self.requested = settings
        self.number = 1

    @property
    def has_pending_changes(self) -> bool:
        """Whether a requested change is waiting for the end of the procedure."""
        return self.active != self.requested

    def build_record(self) -> SettingsRecord:
        """Return the journal record of the active settings."""
        return SettingsRecord(self.number, flatten_settings(self.active))

    def apply_requested(self, in_procedure: bool, forced_keys: Collection[str] = ()) -> bool:
        """Activate the requested settings that may change now, and return whether any changed.

        While `in_procedure`, sections that apply between procedures keep their values, except for
        the dotted `forced_keys`.
        """
        settings = self.requested
        if in_procedure:
            settings = settings.model_copy(update=self._get_deferred_sections())
            if forced_keys:
                requested = flatten_settings(self.requested)
                forced = {key: value for key, value in requested.items() if key in forced_keys}
                settings = override_settings(settings, forced)
        if settings == self.active:
            return False
        self.active = settings
        self.number += 1
        return True

    def _get_deferred_sections(self) -> dict[str, SettingsSection]:
        return {
            name: section
            for name, section in self.active
            if isinstance(section, SettingsSection) and section.applies == "between procedures"
        }
