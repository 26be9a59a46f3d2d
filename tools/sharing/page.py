"""A Markdown or HTML file as one page that needs nothing else, and may load nothing from anywhere."""

from __future__ import annotations

import html
import os
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tools.base import ToolError
from tools.files.text import readable
from tools.sharing.send_file import media_type
from tools.text import replace_surrogates, single_spaced

_FRONT_MATTER = r"\A---\r?\n(?=[\w-]+:)(?s:.*?)\n---\r?(?:\n|\Z)"
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}

MAX_BYTES = 16 * 2**20
MAX_MARKDOWN = 2 * 2**20
MARKDOWN, HTML = (".md", ".markdown"), (".html", ".htm")
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline' data:; img-src data: blob:; media-src data: blob:; "
    "font-src data:; form-action 'none'; base-uri 'none'"
)
SCRIPTS = "; script-src 'unsafe-inline' 'unsafe-eval' data:"
STYLE = """\
:root { color-scheme: light dark; font: 17px/1.6 system-ui, sans-serif }
body { max-width: 46rem; margin: 3rem auto; padding: 0 1.25rem }
h1, h2, h3 { line-height: 1.25 }
code { font: 0.88em ui-monospace, monospace }
pre, :not(pre) > code { background: #8882; border-radius: 5px; padding: 0.15em 0.35em }
pre { padding: 0.9em; overflow-x: auto }
blockquote { margin: 0; padding-left: 1em; border-left: 3px solid #8886 }
table { border-collapse: collapse }
th, td { border: 1px solid #8886; padding: 0.35em 0.75em; text-align: left }
img { max-width: 100% }"""
ICON = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 18 18"><text y="14">{}</text></svg>'
_IN_TAG = (
    r"(?i)(<(?:(?:img|script|source|video|audio)\b[^<>]*?\ssrc|link\b[^<>]*?\shref)\s*=\s*)"
    r"""("[^"<>]*"|'[^'<>]*'|[^\s"'<>]+)"""
)
_IN_STYLE = r"""(?i)(\burl\(\s*+)("[^"()]*"|'[^'()]*'|[^\s"'()]+)"""
_STYLE_BLOCK = r"(?is)<style\b.*?(?:</style|\Z)"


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


class Page:
    """Making one blocks."""

    def __init__(self, source: Path, title: str, icon: str, may_read: Callable[[Path], bool]) -> None:
        self._folder, self._may_read = source.parent, may_read
        self._room = MAX_BYTES
        self.left_out: list[str] = []
        """What the page refers to and does not hold."""
        is_markdown = source.suffix.lower() in MARKDOWN
        if is_markdown and source.stat().st_size > MAX_MARKDOWN:
            raise ToolError(f"{source} is over the limit of {MAX_MARKDOWN // 2**20} MB for Markdown.")
        text = readable(self._take(source))
        body = to_html(text) if is_markdown else text
        self.title = replace_surrogates(title or _title_in(body) or source.stem)
        self.text = _head(self.title, replace_surrogates(icon), is_markdown) + self._embed_all(body)

    def _take(self, path: Path) -> bytes:
        self._room -= path.stat().st_size
        if self._room < 0:
            raise ToolError(f"With {path}, the page is over the limit of {MAX_BYTES // 2**20} MB.")
        return path.read_bytes()

    def _embed_all(self, body: str) -> str:
        body = re.sub(_STYLE_BLOCK, lambda block: self._embed(_IN_STYLE, block[0], self._folder), body)
        return self._embed(_IN_TAG, body, self._folder)

    def _embed(self, pattern: str, text: str, folder: Path) -> str:
        """The pattern's two groups are what leads up to an address, and the address."""

        def replaced(found: re.Match[str]) -> str:
            address = html.unescape(found[2].strip("\"'"))
            if address.lower().startswith(("data:", "#")):
                return found[0]
            path = folder / unquote(re.split("[?#]", address)[0])
            is_local = not re.match(r"(?i)//|[a-z][\w+.-]*:", address)
            if not (is_local and os.path.isfile(path) and self._may_read(path)):
                self.left_out.append(address)
                return found[0]
            kind, content = media_type(path), self._take(path)
            if kind == "text/css" and pattern == _IN_TAG:
                content = self._embed(_IN_STYLE, readable(content), path.parent).encode()
            return f'{found[1]}"{_data_url(kind, content)}"'

        return re.sub(pattern, replaced, text)


def _title_in(body: str) -> str:
    found = re.search(r"(?is)<(title|h1)\b[^<>]*>(.*?)(?:</\1|\Z)", body)
    return single_spaced(html.unescape(re.sub(r"<[^<>]*>", "", found[2])), 200) if found else ""


def _head(title: str, icon: str, is_markdown: bool) -> str:
    """It goes before an HTML file's own, so that the policy is in force from that file's first byte."""
    lines = [
        '<!doctype html>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}{"" if is_markdown else SCRIPTS}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{html.escape(title)}</title>",
    ]
    if icon:
        picture = ICON.format(html.escape(icon))
        lines.append(f'<link rel="icon" href="{_data_url("image/svg+xml", picture.encode())}">')
    if is_markdown:
        lines.append(f"<style>\n{STYLE}\n</style>")
    return "\n".join(lines) + "\n"


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
