"""The base schema of the JSON files in the daemon's state directory."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from appliance.common.files import write_atomically


class StateFile(BaseModel):
    """A versioned JSON file. The field names of a subclass are stored keys: never rename them.

    Releases up to 0.3.0 wrote format 1 without the `format` key. Any other format fails
    validation, so a file from a later release is never misread. Unknown keys are ignored, so an
    optional field can be added without a new format.
    """

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1

    def write(self, path: Path) -> None:
        """Write this object to `path` atomically."""
        write_atomically(path, self.model_dump_json(indent=1).encode())
