"""The manual's pages, as a Markdown parser sees them."""

from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def spans(page):
    """What stands within paragraphs, headings and cells: text, code, links and pictures."""
    return [child for token in tokens(page) for child in token.children or ()]


def rows(page, heading):
    """The rows of the tables under a heading, without their headers. Each cell is the list of its code spans."""
    found, is_under = [], False
    for token, following in zip(tokens(page), tokens(page)[1:], strict=False):
        if token.type == "heading_open":
            is_under = following.content == heading
        elif is_under and token.type == "tr_open" and following.type == "td_open":
            found.append([])
        elif is_under and token.type == "td_open":
            found[-1].append([child.content for child in following.children if child.type == "code_inline"])
    return found
