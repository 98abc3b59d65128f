"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[1]
PAGES = sorted(
    page for directory in (".", "docs", "models") for page in PROJECT.glob(f"{directory}/*.md")
)


def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def get_anchors(page):
    tokens = parse_tokens(page)
    titles = (
        tokens[index + 1].content
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def find_broken_links(page):
    inline = (child for token in parse_tokens(page) for child in token.children or ())
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline)):
        scheme, _, path, _, anchor = urlsplit(link)
        target = page.parent / unquote(path) if path else page
        if not scheme and (not target.exists() or (anchor and anchor not in get_anchors(target))):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_links_resolve(page):
    assert list(find_broken_links(page)) == []


def test_missing_file_or_heading_is_reported(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's `here`\n[a](#its-here) [b](page.md#gone) ![c](gone.png) `[d](code)`")
    assert list(find_broken_links(page)) == ["page.md#gone", "gone.png"]
