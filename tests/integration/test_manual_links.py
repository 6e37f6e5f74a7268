"""Every relative link in a Markdown file, and every `docs/` page that the code names, exists."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGE_PATTERNS = ["*.md", "docs/**/*.md", "reports/*.md", "profiles/**/*.md"]
CODE_PATTERNS = [
    "Makefile",
    "Snakefile",
    "*.yaml",
    "benchmarks/*.py",
    "profiles/*/*",
    "src/**/*.py",
    "src/**/*.html",
    "src/**/*.yaml",
    "studies/*.yaml",
    "workflow/**/*.smk",
]


def list_files(patterns):
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern)) if path.is_file()]


@cache
def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def list_anchors(page):
    """The anchors that GitHub generates from the headings. A repeated one gets -1, -2, ..."""
    titles = (
        "".join(child.content for child in content.children)
        for opening, content in pairwise(parse_page(page))
        if opening.type == "heading_open"
    )
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return [
        f"{slug}-{index}" if index else slug
        for slug, count in counts.items()
        for index in range(count)
    ]


def link_resolves(link, base_file):
    url = urlsplit(link)
    if url.scheme:
        return True
    path = base_file.parent / unquote(url.path) if url.path else base_file
    if url.fragment and path.suffix == ".md":
        return path.is_file() and unquote(url.fragment) in list_anchors(path)
    return path.exists()


def list_broken_links(page):
    links = (
        child.attrGet("href") or child.attrGet("src")
        for token in parse_page(page)
        for child in token.children or ()
    )
    return [link for link in links if link and not link_resolves(link, page)]


def test_list_broken_links_reports_missing_files_and_anchors(tmp_path):
    (tmp_path / "other.md").write_text("# EdgeBank's `memory`, in %\n# Limits\n# Limits\n")
    (tmp_path / "page.md").write_text(
        "# Title\n```\n# Comment\n[a](in-code.md)\n```\n"
        "[a](#title) [b](other.md#edgebanks-memory-in-) [c](other.md#limits-1) [d](https://x.test)\n\n"
        "| Table |\n|---|\n| [e](#comment) [f](other.md#limits-2) [g](none.md#a) ![h](none.png) |\n"
    )
    expected = ["#comment", "other.md#limits-2", "none.md#a", "none.png"]
    assert list_broken_links(tmp_path / "page.md") == expected


def test_relative_links_in_markdown_files_resolve():
    pages = list_files(PAGE_PATTERNS)
    assert ROOT / "README.md" in pages
    broken_links = [
        f"{page.relative_to(ROOT)}: {link}" for page in pages for link in list_broken_links(page)
    ]
    assert not broken_links, "\n".join(broken_links)


def test_pages_named_in_code_exist():
    references = [
        (path, link)
        for path in list_files(CODE_PATTERNS)
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
    ]
    assert references
    assert [each for each in references if not link_resolves(each[1], ROOT / "README.md")] == []
