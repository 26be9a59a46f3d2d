"""Markdown as HTML, much as GitHub shows it, except that raw HTML stays text."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

_FRONT_MATTER = r"\A---\r?\n(?=[\w-]+:)(?s:.*?)\n---\r?(?:\n|\Z)"
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


def to_html(text: str) -> str:
    parser = MarkdownIt("js-default", {"html": True})  # It links to no script.
    parser.add_render_rule("html_inline", lambda _, tokens, at, *rest: _as_text(tokens[at]))
    parser.add_render_rule("html_block", lambda _, tokens, at, *rest: f"<p>{_as_text(tokens[at])}</p>\n")
    tokens = parser.parse(re.sub(_FRONT_MATTER, "", text))
    _name_headings(tokens)
    _draw_boxes(tokens)
    return f"<body>\n{parser.renderer.render(tokens, parser.options, {})}</body>\n"


def _as_text(raw: Token) -> str:
    """A comment was not written for the page's readers."""
    return html.escape(re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", raw.content))


def _name_headings(tokens: Sequence[Token]) -> None:
    """So that `[jump](#set-up)` leads somewhere."""
    used: Counter[str] = Counter()
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(child.content for child in inline.children or () if child.type != "html_inline")
            name = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            opening.attrSet("id", f"{name}-{used[name]}" if used[name] else name)
            used[name] += 1


def _draw_boxes(tokens: Sequence[Token]) -> None:
    for item, inline in zip(tokens, tokens[2:], strict=False):
        if item.type == "list_item_open" and inline.children and (box := _BOXES.get(inline.children[0].content[:4])):
            inline.children[0].content = box + inline.children[0].content[4:]
