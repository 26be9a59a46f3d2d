"""WebSearch: titles and URLs from the API's own search."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Struct

from tools.base import Call, Json, Result, Tool, ToolError
from tools.display import Item, Listing
from tools.workspace import Workspace

CALLS_PER_SESSION = 200

Search = Callable[[str, list[str], list[str]], Awaitable[list[Json]]]
"""From a query, the allowed domains and the blocked ones to the blocks of a searching model's answer."""


class WebSearchInput(Struct, omit_defaults=True):
    query: Annotated[str, Meta(min_length=2)]
    allowed_domains: Annotated[list[str], Meta(description="Only these, as in example.com")] | None = None
    blocked_domains: Annotated[list[str], Meta(description="Never these. Not with allowed_domains")] | None = None


class WebSearch(Tool[WebSearchInput]):
    name = "WebSearch"
    description = (
        "Search the web. You get titles, URLs and a short summary; to read a page, use WebFetch. "
        "Link the sources that your answer rests on."
    )
    input = WebSearchInput
    read_only = True

    def __init__(self, workspace: Workspace, search: Search) -> None:
        super().__init__(workspace)
        self._search = search
        self._calls = 0

    def label(self, args: WebSearchInput) -> str:
        return args.query

    async def run(self, args: WebSearchInput, call: Call) -> Result:
        if not args.query.strip():
            raise ToolError("The query is blank.")
        limit = self.workspace.number("CLAUDE_CODE_MAX_WEB_SEARCHES_PER_SESSION", CALLS_PER_SESSION)
        if self._calls >= limit:
            raise ToolError(f"This session has used its {limit} web searches. Go on with what you have found.")
        self._calls += 1
        started = time.monotonic()
        content = await self._search(args.query, args.allowed_domains or [], args.blocked_domains or [])
        searches = [
            {"tool_use_id": block["tool_use_id"], "content": [_link(page) for page in block["content"]]}
            for block in content
            if block["type"] == "web_search_tool_result" and isinstance(block["content"], list)
        ]
        summary = "".join(block["text"] for block in content if block["type"] == "text").strip()
        titles = {page["url"]: page["title"] for found in searches for page in found["content"]}
        lines = "\n".join(f"- {title}: {url}" for url, title in titles.items()) or "No page was found."
        data = {
            "query": args.query,
            "results": [*searches, *filter(None, [summary])],
            "durationSeconds": round(time.monotonic() - started, 3),
        }
        links = [Item(title, link=url) for url, title in titles.items()]
        return Result(f"{lines}\n\n{summary}".strip(), data, display=Listing(links) if links else None)


def _link(page: Json) -> Json:
    return {"title": " ".join((page.get("title") or page["url"]).split()), "url": page["url"]}
