"""One type of agent, as a file or a JSON object describes it."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agent.errors import UserError
from permissions import Mode, split_rules
from tools.base import Json
from tools.mcp.spec import plain_name
from tools.registry import FORMER_NAMES

if TYPE_CHECKING:
    from agent.extensions.front_matter import Document

Words = Annotated[str, Meta(pattern=r"\S")]
POWERS = ("hooks", "mcpServers", "permissionMode")
"""The fields that count neither in a plugin nor in a project that is not trusted."""


class Definition(Struct, rename="camel", kw_only=True):
    name: Words
    description: Words
    prompt: str = ""
    tools: list[str] | None = None
    """None means all of the parent's."""
    disallowed_tools: list[str] = []
    model: str = ""
    effort: Literal["", "low", "medium", "high", "xhigh", "max"] = ""
    permission_mode: Mode | None = None
    max_turns: Annotated[int, Meta(ge=1)] | None = None
    skills: list[str] = []
    mcp_servers: list[str | Json] = []
    hooks: Json = {}
    memory: Literal["", "user", "project", "local"] = ""
    background: bool = False
    isolation: Literal["", "worktree"] = ""
    initial_prompt: str = ""
    scope: str = "built-in"
    origin: str = ""
    """The file, or the flag, that it came from."""

    def permits(self, tool: str) -> bool:
        """A server that `mcpServers` names needs no entry in `tools`."""
        servers = [f"mcp__{plain_name(entry)}" for entry in self.mcp_servers if isinstance(entry, str)]
        listed = self.tools is None or any(_names(entry, tool) for entry in self.tools + servers)
        return listed and not self.forbids(tool)

    def forbids(self, tool: str) -> bool:
        """Monitor runs Bash's commands, so it goes with Bash."""
        names = (tool, "Bash") if tool == "Monitor" else (tool,)
        return any(_names(entry, name) and not _types_in(entry) for entry in self.disallowed_tools for name in names)

    def may_start(self, kind: str) -> bool:
        """`Agent(a, b)` in either list speaks of those types alone."""
        listed = [one for entry in self.tools or () for one in _types_in(entry)]
        allowed = not listed or kind.casefold() in listed
        return allowed and not any(kind.casefold() in _types_in(entry) for entry in self.disallowed_tools)


def from_json(name: str, fields: Any, scope: str, origin: str) -> Definition:
    """Raises UserError."""
    if not isinstance(fields, dict):
        raise UserError(f"{origin}: the agent {name} must be an object with a description and a prompt.")
    given = {key: value for key, value in fields.items() if value is not None}
    for key in given.keys() & {"tools", "disallowedTools"}:
        if isinstance(listed := [given[key]] if isinstance(given[key], str) else given[key], list):
            given[key] = [entry for item in listed for entry in split_rules(str(item))]
    if given.get("permissionMode") == "manual":
        given["permissionMode"] = "default"
    if isinstance(given.get("mcpServers"), dict):
        given["mcpServers"] = [given["mcpServers"]]
    try:
        definition = msgspec.convert(given | {"name": name, "scope": scope, "origin": origin}, Definition, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{origin}: the agent {name} is not valid: {str(error).replace('`$.', '`')}.") from None
    if not name.isprintable():
        raise UserError(f"{origin}: the agent's name holds a control character.")
    return definition


def fields_of(document: Document) -> Json:
    """A file in the form of --agents. People write `disallowedTools`, `disallowed-tools` and `disallowed_tools`."""
    spelling = {key.replace("-", "").replace("_", ""): key for key in document.keys()}  # noqa: SIM118
    fields: Json = {"prompt": document.body.strip()}
    for name in Definition.__struct_encode_fields__:
        if name == "prompt" or not (key := spelling.get(name.lower())):
            continue
        if name in ("tools", "disallowedTools", "skills"):
            fields[name] = document.items(key) or ([] if document.text(key).startswith("[") else None)
        elif name in ("hooks", "mcpServers"):
            fields[name] = document.value(key, Any)
        elif name == "background":
            fields[name] = document.flag(key)
        else:
            text = document.text(key)
            fields[name] = (text.lower() if name in ("effort", "memory", "isolation") else text) or None
    return fields


def _names(entry: str, tool: str) -> bool:
    """An entry names whole tools: `Bash(git *)` is Bash. A server's name stands for all its tools."""
    name = entry.partition("(")[0].strip()
    pattern, tool = FORMER_NAMES.get(name.capitalize(), FORMER_NAMES.get(name, name)).casefold(), tool.casefold()
    return fnmatchcase(tool, pattern) or (pattern.startswith("mcp__") and tool.startswith(f"{pattern}__"))


def _types_in(entry: str) -> list[str]:
    inner = entry.partition("(")[2].removesuffix(")") if _names(entry, "Agent") else ""
    return [kind for written in inner.split(",") if (kind := written.strip().casefold()) not in ("", "*")]
