"""Train a detector. Run the same command again to resume."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from appliance.common.errors import InputError, format_validation_error
from tools.command import run_with_exit_status
from tools.training.loop import train_models
from tools.training.recipe import Recipe


def _train_from_options(options: dict[str, str], output_directory: Path) -> None:
    try:
        recipe = Recipe.model_validate(options)
    except ValidationError as error:
        raise InputError(f"invalid recipe: {format_validation_error(error)}") from error
    train_models({output_directory: recipe})


def main(argv: Sequence[str]) -> int:
    """Run the training that the arguments `argv` specify, and return the exit code."""
    parser = argparse.ArgumentParser(
        "python -m tools.train", description=__doc__, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--out", type=Path, required=True, help="directory for the weights")
    for name, field in Recipe.model_fields.items():
        default = "" if field.is_required() or not field.default else f" (default: {field.default})"
        flag = "--" + (field.alias or name).replace("_", "-")
        parser.add_argument(flag, help=f"{field.description}{default}")
    options = vars(parser.parse_args(argv))
    output_directory = options.pop("out")
    return run_with_exit_status(lambda: _train_from_options(options, output_directory))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
