"""What the API's own tools did, and what a reply cites, in words for people.

The text comes from the model or the web, so a front end makes it harmless before it reaches a terminal.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from agent.model.assembly import text_of
from tools.display import Display, Item, Listing, Text
from tools.text import Json, plural, single_spaced

_LABEL_FIELDS = ("query", "url", "path", "command", "code", "pattern")
_ERRORS = {
    "content_too_large": "the page is too large",
    "execution_time_exceeded": "the code ran out of time",
    "max_uses_exceeded": "the tool has been used as often as max_uses allows",
    "too_many_requests": "the tool's rate limit was reached",
    "unavailable": "the tool is not available just now",
    "unsupported_content_type": "the page is neither text nor PDF",
    "url_not_accessible": "the page could not be reached",
    "url_not_allowed": "a domain list keeps this URL out",
    "url_not_in_prior_context": "only a URL that is already in the conversation can be fetched",
}


class ServerResult(Struct):
    """How a server call went."""

    summary: str
    """One line."""
    display: Display | None = None
    is_error: bool = False


def is_call(block: Json) -> bool:
    return block.get("type") in ("server_tool_use", "mcp_tool_use")


def is_result(block: Json) -> bool:
    """Its `tool_use_id` names the call, which may be in an earlier reply."""
    return str(block.get("type")).endswith("_tool_result")


def describe_call(block: Json) -> tuple[str, str]:
    """The tool's name, and the query, URL or code that stands beside it."""
    name = f"mcp__{block['server_name']}__{block['name']}" if "server_name" in block else block["name"]
    given = block.get("input") or {}
    return name, next((given[field] for field in _LABEL_FIELDS if isinstance(given.get(field), str)), "")


def describe_result(block: Json) -> ServerResult:
    content: Any = block.get("content")
    match content:
        case {"error_code": code} as failure:
            why = failure.get("error_message") or _ERRORS.get(code)
            return ServerResult(f"Failed: {why} ({code})" if why else f"Failed: {code}", is_error=True)
        case list() as pages if block["type"] == "web_search_tool_result":
            links = [Item(page.get("title") or page["url"], link=page["url"]) for page in pages]
            return ServerResult(f"Found {plural(len(links), 'page')}", Listing(links) if links else None)
        case {"type": "web_fetch_result", "url": url} as page:
            title = (page.get("content") or {}).get("title") or url
            return ServerResult("Fetched the page", Listing([Item(title, link=url)]))
        case {"return_code": status} as run:
            output = "\n".join(run[stream].rstrip() for stream in ("stdout", "stderr") if run.get(stream))
            files = "".join(f", made the file {file.get('file_id')}" for file in run.get("content") or ())
            return ServerResult(f"Exit code {status}{files}", Text(output) if output else None, status != 0)
        case {"type": "advisor_result", "text": advice}:
            return ServerResult("The advisor answered", Text(advice, "markdown"))
        case {"type": "advisor_redacted_result"}:
            return ServerResult("The advisor answered, for the model's eyes only")
        case {"tool_references": found}:
            return ServerResult(f"Loaded {', '.join(tool['tool_name'] for tool in found) or 'nothing'}")
        case {"lines": list() as lines}:
            return ServerResult("Edited the file", Text("\n".join(lines), "diff"))
        case {"file_type": "text", "content": str() as text}:
            return ServerResult("Read the file", Text(text))
        case str() | list():
            failed, text = bool(block.get("is_error")), text_of(content)
            return ServerResult("Failed" if failed else "Done", Text(text) if text else None, failed)
    return ServerResult("Done")


def log_line(block: Json) -> str:
    """A call or a result for a log, and "" for any other block."""
    if is_call(block):
        name, label = describe_call(block)
        label = single_spaced(label)
        return f"{name}({label[:120]}{'...' if len(label) > 120 else ''})"
    return f"{block['type'].removesuffix('_tool_result')}: {describe_result(block).summary}" if is_result(block) else ""


def sources(content: Iterable[Json]) -> list[Item]:
    """What the text among these blocks cites, each source once."""
    content = list(content)
    fetched = {
        page.get("content", {}).get("title"): page.get("url", "")
        for block in content
        if block.get("type") == "web_fetch_tool_result" and isinstance(page := block.get("content"), dict)
    }
    found: dict[str, Item] = {}
    for block in content:
        for cited in block.get("citations") or () if block.get("type") == "text" else ():
            title = cited.get("title") or cited.get("document_title")
            # A citation of a fetched page gives only its title.
            link = cited.get("url") or cited.get("source") or (fetched.get(title, "") if title else "")
            title = title or link or f"Document {cited.get('document_index', 0) + 1}"
            found.setdefault(link or title, Item(title, link=link))
    return list(found.values())


def sources_as_text(content: Iterable[Json]) -> str:
    """A list to put under an answer, or "" if it cites nothing."""
    lines = [
        f"[{number}] {source.text}" + (f" <{source.link}>" if source.link not in ("", source.text) else "")
        for number, source in enumerate(sources(content), 1)
    ]
    return "\n".join(["Sources:", *lines]) if lines else ""
