"""ToolSearch: loads the tools that are kept out of the opening context."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from tools.base import Call, Result
from tools.display import Text
from tools.registry import Toolbox
from tools.tool import Tool
from tools.workspace import Workspace


class Search(Struct):
    query: str
    max_results: Annotated[int, Meta(ge=1)] = 5


class ToolSearch(Tool[Search]):
    name = "ToolSearch"
    description = (
        "Load deferred tools so that you can call them. The conversation lists their names. "
        'Query "select:A,B" for exact names, or give keywords.'
    )
    input = Search
    read_only = True

    def __init__(self, workspace: Workspace, toolbox: Toolbox) -> None:
        super().__init__(workspace)
        self._toolbox = toolbox

    def label(self, args: Search) -> str:
        return args.query

    async def run(self, args: Search, call: Call) -> Result:
        if not (matches := self._find(args)):
            await self._toolbox.wait_for_arrivals(lambda: self._find(args))
            matches = self._find(args)
        toolbox = self._toolbox
        toolbox.requested += [name for name in matches if name not in toolbox.requested]
        deferred = [name for name in toolbox.names() if toolbox.defers(name)]
        data = {"matches": matches, "query": args.query, "total_deferred_tools": len(deferred)}
        if not matches:
            return Result(f"No tool matches. The deferred tools are: {', '.join(deferred) or 'none'}.", data)
        loaded = f"Loaded {', '.join(matches)}."
        references = [{"type": "tool_reference", "tool_name": name} for name in matches]
        return Result(references if toolbox.by_reference else loaded, data, display=Text(loaded))

    def _find(self, args: Search) -> list[str]:
        names = self._toolbox.names()
        words = re.findall(r"[\w-]+", args.query.lower().removeprefix("select:"))
        if args.query.lower().startswith("select:"):
            return [name for name in names if name.lower() in words]
        scores = {name: self._score(name, words) for name in names if self._toolbox.defers(name)}
        return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])[: args.max_results]

    def _score(self, name: str, words: list[str]) -> int:
        tool = self._toolbox.get(name)
        description = tool.description.lower() if tool else ""
        return sum(10 * (word == name.lower()) + 4 * (word in name.lower()) + (word in description) for word in words)
