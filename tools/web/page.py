"""A response as text for a model."""

from __future__ import annotations

from w3lib.encoding import html_to_unicode

from tools.base import ToolError
from tools.web.download import Response


def text_of(response: Response) -> str | None:
    """Markdown for HTML, other text as it is, and None for a file that is not text."""
    kind = response.content_type.partition(";")[0].strip().lower()
    if kind == "application/pdf" or (kind.startswith(("image/", "audio/", "video/")) and not kind.endswith("xml")):
        return None
    is_markup = not kind or kind.endswith(("html", "xml"))
    # The first label counts. Only markup can name its own: in other text, a `<meta>` tag is an example.
    labels = response.content_type if is_markup else f"{response.content_type}; charset=utf-8"
    _, text = html_to_unicode(labels, response.body, url=response.url)
    if "\0" in text[:8192] or text.startswith("%PDF-"):
        return None
    is_html = "html" in kind or (not kind and text.lstrip().lower().startswith(("<!doctype html", "<html")))
    return _markdown(text, response.url) if is_html else text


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
