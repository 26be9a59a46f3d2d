"""A tool call as an editor shows it: a title, a kind, the files that it touches, and what came of it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Literal

from acp import schema
from msgspec import Struct

from agent.acp.link import Link
from agent.text import escape_controls, shorten, to_json
from permissions.families import facts_of
from tools.base import Result
from tools.display import Diff, Display, Listing, Text
from tools.text import Json, fenced, replace_surrogates, single_spaced

SHOWN_CHARACTERS, TITLE_CHARACTERS = 16_000, 200
Kind = Literal["read", "edit", "search", "execute", "think", "fetch", "switch_mode", "other"]
Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
_BY_FAMILY: dict[str | None, Kind] = {
    "read": "read",
    "edit": "edit",
    "bash": "execute",
    "powershell": "execute",
    "web": "fetch",
    "agent": "think",
}
_BY_NAME: dict[str, Kind] = {
    **dict.fromkeys(("Glob", "Grep", "LSP", "ToolSearch"), "search"),
    **dict.fromkeys(("WebSearch", "web_search", "web_fetch"), "fetch"),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList"), "think"),
    **dict.fromkeys(("EnterPlanMode", "ExitPlanMode"), "switch_mode"),
}


class ShownCall(Struct):
    id: str
    name: str
    label: str
    input: Json
    folder: Path
    """What its relative paths start from."""
    link: Link
    agent: str = ""
    """The subagent that makes it, if one does."""
    output: str = ""

    @property
    def kind(self) -> Kind:
        facts = facts_of(self.name)
        return _BY_NAME.get(self.name) or _BY_FAMILY.get(facts.family if facts else None, "other")

    @property
    def title(self) -> str:
        words = f"{self.name} {shorten(self.label, TITLE_CHARACTERS)}" + (f" (for {self.agent})" if self.agent else "")
        return escape_controls(replace_surrogates(single_spaced(words)))

    @property
    def path(self) -> str:
        """The file that it reads or changes, if it names one."""
        facts = facts_of(self.name)
        written = self.input.get(facts.main) if facts and self.kind in ("read", "edit") else None
        return self.link.spelled(self.folder / written) if isinstance(written, str) and "\0" not in written else ""

    def fields(self) -> Json:
        """Those of the protocol, which an announcement and a request for approval share."""
        given = json.loads(to_json(self.input))
        about = {"tool_call_id": self.id, "title": self.title, "kind": self.kind, "raw_input": given}
        return about | {"locations": self.locations(None)}

    def locations(self, display: Display | None) -> list[schema.ToolCallLocation]:
        line = self.input.get("offset")
        if isinstance(display, Diff) and display.hunks:
            first = display.hunks[0]
            line = first.new_start + next((at for at, row in enumerate(first.lines) if row[0] != " "), 0)
        at = line if type(line) is int and 0 < line < 1 << 31 else None
        return [schema.ToolCallLocation(path=path, line=at)] if (path := self.path) else []

    def content(self, display: Display | None, limit: int = SHOWN_CHARACTERS) -> list[Content]:
        if isinstance(display, Diff):
            return [diff_content(display, self.path or self.link.spelled(self.folder / display.path))]
        if isinstance(display, Listing):
            rows = (" ".join(filter(None, ["-", item.text, item.link, item.detail])) for item in display.items)
            return [] if any(item.state for item in display.items) else [text_content("\n".join(rows))]
        if not isinstance(display, Text) or not display.text.strip():
            return []
        text = escape_controls(shorten(display.text, limit))
        return [text_content(text if display.language == "markdown" else fenced(text, display.language))]

    def outcome(self, result: Result) -> schema.ToolCallProgress:
        text = result.text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
        return schema.ToolCallProgress(
            tool_call_id=self.id,
            status="failed" if result.is_error else "completed",
            content=self.content(result.display or Text(text)),
            locations=self.locations(result.display),
        )


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=replace_surrogates(text))


def text_content(markdown: str) -> Content:
    return schema.ContentToolCallContent(content=text_block(markdown))


def diff_content(diff: Diff, path: str) -> Content:
    """The whole file where we have it, and else the changed places with their context."""
    before, after = diff.before, diff.after
    if after is None:
        before, after = _side(diff, "+") or None, _side(diff, "-")
    return schema.FileEditToolCallContent(path=path, old_text=before, new_text=after)


def _side(diff: Diff, without: str) -> str:
    return "…\n".join("".join(f"{row[1:]}\n" for row in hunk.lines if row[0] != without) for hunk in diff.hunks)
