"""The hazards page references only tests that exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs/hazards.md").read_text(encoding="utf-8")
TEST_REFERENCE = re.compile(r"`([\w/]+\.py)::(\w+)`")


def test_every_hazard_references_a_test():
    lines = PAGE.partition("## Remaining risks")[0].splitlines()
    rows = [row for row in lines if row.startswith("| ") and "| Hazard |" not in row]
    assert rows
    assert [row for row in rows if not TEST_REFERENCE.search(row)] == []


def test_every_referenced_test_exists():
    missing = [
        f"{file}::{name}"
        for file, name in TEST_REFERENCE.findall(PAGE)
        if f"\ndef {name}(" not in (TESTS / file).read_text(encoding="utf-8")
    ]
    assert missing == []
