"""The `verify` command."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from appliance.audit.manifest import MANIFEST_MEMBER
from appliance.audit.verification import VerificationFailure, verify_bundle
from appliance.audit.verification_report import (
    build_verification_report,
    format_verification_report,
)
from appliance.cli.common import JsonOption
from appliance.common.errors import InputError
from appliance.journal.signing import compute_fingerprint

FINGERPRINT_REMINDER = (
    "Anyone can sign a bundle: compare this fingerprint with the one recorded at installation."
)


def _normalize_fingerprint(text: str) -> str:
    digits = re.sub(r"[-:\s]", "", text).lower()
    if not re.fullmatch("[0-9a-f]{32}", digits):
        raise InputError(f"--fingerprint takes 32 hexadecimal digits, not {text!r}")
    return digits


def run_command(
    bundle: Annotated[Path, typer.Argument(help="A zip file from `export` or `ctl export`.")],
    expected_fingerprint: Annotated[
        str | None,
        typer.Option(
            "--fingerprint", "--key", help="Fail unless the key has this fingerprint, from `setup`."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> int:
    """Verify a bundle against its signed manifest, offline. Exit status 1 means that it failed."""
    expected_digits = None
    if expected_fingerprint is not None:
        expected_digits = _normalize_fingerprint(expected_fingerprint)
    result = verify_bundle(bundle)
    if expected_digits and result.manifest:
        fingerprint = compute_fingerprint(result.manifest.key)
        if _normalize_fingerprint(fingerprint) != expected_digits:
            text = f"it is signed by another key: {fingerprint}, not {expected_fingerprint}"
            result.failures.insert(0, VerificationFailure(MANIFEST_MEMBER, text))
    report = build_verification_report(bundle, result)
    print(json.dumps(report.to_json_object()) if as_json else format_verification_report(report))
    if report.ok and not (expected_digits or as_json):
        print(FINGERPRINT_REMINDER)
    return 0 if report.ok else 1
