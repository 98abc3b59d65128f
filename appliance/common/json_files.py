"""Reading of JSON files that users may have edited."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from appliance.common.errors import InputError, format_validation_error

Schema = TypeVar("Schema", bound=BaseModel)


def read_json_file(path: Path, schema: type[Schema], description: str) -> Schema:
    """Return the content of `path` as an instance of `schema`. A byte order mark is accepted.

    Raises `InputError`, stating that the file is not `description`, if validation fails.
    """
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        reason = format_validation_error(error)
        raise InputError(f"{path} is not {description}: {reason}") from error
