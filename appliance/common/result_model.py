"""The base class of results that a command prints as JSON."""

import json

from pydantic import BaseModel, ConfigDict


class ResultModel(BaseModel):
    """An immutable result. A field's alias, if it has one, is its documented JSON key."""

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)

    def format_json(self) -> str:
        """Return the JSON document, without the optional fields that were never set."""
        # Unlike pydantic's serializer, `json` escapes the surrogates in a non-UTF-8 file name.
        values = self.model_dump(by_alias=True, exclude_unset=True)
        return json.dumps(values, indent=1, allow_nan=False)
