"""Every relative link in the README and the manual leads somewhere."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them: a heading that comes again gets a number."""
    headings = [inline for opening, inline in pairwise(tokens(page)) if opening.type == "heading_open"]
    texts = ("".join(part.content for part in each.children if part.type != "html_inline") for each in headings)
    names = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts)
    return {f"{name}-{number}" if number else name for name, count in names.items() for number in range(count)}


def broken_links(page):
    parts = (part for token in tokens(page) for part in token.children or ())
    for link in filter(None, (part.attrs.get("href") or part.attrs.get("src") for part in parts)):
        address = urlsplit(link)
        if address.scheme:
            continue
        target = page.parent / unquote(address.path) if address.path else page
        has_headings = address.fragment and target.suffix == ".md"
        if not target.exists() or (has_headings and unquote(address.fragment) not in anchors(target)):
            yield link


def test_every_link_and_anchor_resolves():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)]
    assert not broken, "\n".join(broken)


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    good = "[a](#whats-a_b) [b](page.md#whats-a_b-1) [c](https://example.com/x#y) `[d](code.md)`"
    bad = "[e](gone.md) ![f](gone.png) [g](#comment)"
    (page := tmp_path / "page.md").write_text(f"# What's `a_b`?\n## What's a_b\n{good} {bad}\n```\n# comment\n```\n")
    assert list(broken_links(page)) == ["gone.md", "gone.png", "#comment"]
