"""The `fleet` command."""

import json
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from appliance.audit.bundle import BundleIntegrityError
from appliance.audit.bundle_index import group_bundles_by_journal
from appliance.audit.verification_report import escape_line
from appliance.cli.common import JsonOption, track_progress
from appliance.common.errors import InputError
from appliance.common.output_files import OutputFormat, check_output_path, stage_output
from appliance.control.response_formatting import format_columns

TABLE_FORMAT = OutputFormat("fleet", rb"^PAR1")


def run_command(
    bundles: Annotated[list[Path], typer.Argument(help="Bundles, or directories of them.")],
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the Parquet files.")
    ],
    replace: Annotated[bool, typer.Option("--replace", help="Replace existing tables.")] = False,
    as_json: JsonOption = False,
) -> int:
    """Verify bundles and merge them into Parquet tables, without duplicate rows."""
    if not find_spec("pyarrow"):
        raise InputError('`fleet` needs pyarrow: install Endowatch with `pip install ".[fleet]"`')
    from appliance.export.parquet import PARQUET_ROW_TYPES, write_parquet_tables

    table_paths = {name: output_directory / f"{name}.parquet" for name in PARQUET_ROW_TYPES}
    if not replace and any(path.exists() for path in table_paths.values()):
        raise InputError(
            f"{output_directory} contains tables already; name another directory, or add --replace"
        )
    for path in table_paths.values():
        check_output_path(path, TABLE_FORMAT)
    try:
        journals = group_bundles_by_journal(bundles)
        output_directory.mkdir(parents=True, exist_ok=True)
        # Existing tables are replaced only after every bundle has been verified.
        with tempfile.TemporaryDirectory(dir=output_directory, prefix=".") as staging_directory:
            tracked_journals = track_progress(journals, "Merging", len(journals))
            row_counts = write_parquet_tables(tracked_journals, Path(staging_directory))
            for path in table_paths.values():
                with stage_output(path, TABLE_FORMAT) as staged_path:
                    shutil.move(Path(staging_directory, path.name), staged_path)
    except BundleIntegrityError as error:
        print(f"endowatch: {escape_line(str(error))}; nothing was written", file=sys.stderr)
        return 1
    warnings = [text for journal in journals for bundle in journal for text in bundle.warnings]
    for text in warnings:
        print("endowatch: warning:", escape_line(text), file=sys.stderr)
    if as_json:
        print(json.dumps({"rows": row_counts, "warnings": warnings}))
    else:
        print(format_columns((table_paths[name], f"{n} rows") for name, n in row_counts.items()))
    return 0
