"""A response as text for a model."""

from __future__ import annotations

import re

from tools.base import ToolError
from tools.files.text import readable
from tools.web.download import Response

CHARSET = rb"""(?i)charset\s*=\s*["']?([\w.:-]+)"""


def text_of(response: Response) -> str | None:
    """Markdown for HTML, other text as it is, and None for a file that is not text."""
    kind = response.content_type.partition(";")[0].strip().lower()
    if kind == "application/pdf" or (kind.startswith(("image/", "audio/", "video/")) and not kind.endswith("xml")):
        return None
    text = _decoded(response, "html" in kind)
    if "\0" in text[:8192] or text.startswith("%PDF-"):
        return None
    is_html = "html" in kind or (not kind and text.lstrip().lower().startswith(("<!doctype html", "<html")))
    return _markdown(text, response.url) if is_html else text


def _decoded(response: Response, is_html: bool) -> str:
    """A byte-order mark outranks the header, and the header outranks a `<meta>` tag."""
    body = response.body
    declared = re.search(CHARSET, response.content_type.encode() + b";" + (body[:2048] if is_html else b""))
    if not declared or body.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        return readable(body)
    name = declared[1].decode().lower()
    try:
        return body.decode("cp1252" if name == "iso-8859-1" else name, "replace")  # As browsers read that label.
    except (LookupError, UnicodeError):
        return readable(body)


def _markdown(html: str, url: str) -> str:
    import html_to_markdown

    options = html_to_markdown.ConversionOptions(
        base_url=url,
        compact_tables=True,
        inline_data_media="alt_text_only",
        hidden_content="reachable",  # Such as the tabs that hold an example in each language.
        preprocessing=html_to_markdown.PreprocessingOptions(remove_forms=False),  # Some sites are one large form.
    )
    try:
        return html_to_markdown.convert(html, options).content or ""
    except html_to_markdown.ConversionError as error:
        raise ToolError(f"The page could not be converted to Markdown: {error}") from None
