"""The system prompt and tool list of a conversation: frozen at its start, stored, and used again on resume.

Thinking blocks and the prompt cache are both bound to them, so a change costs both. It is made only on request.
"""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Raw, Struct

from agent.core.history import History
from agent.model.request import Conversation
from agent.text import to_json
from tools.registry import Toolbox
from tools.text import Json

STREAMED = "eager_input_streaming"


class RequestedPrefix(Struct):
    """What this run would put in a new prefix."""

    system: str
    system_asked: Any = None
    """The options behind `system`, or None if there were none. A resume compares these, not the text."""
    tools_asked: Any = None
    is_local: bool = False
    """A local model and a remote one share neither a prefix nor any thinking."""
    server_tools: list[Json] = []
    fields: Json = {}
    """Other request fields that server tools need."""
    betas: list[str] = []
    streamed_tools: tuple[str, ...] = ()
    """Those whose input is to be sent as it is written. None where the server may refuse the request for that."""


class StoredPrefix(Struct):
    system: str
    tools: list[Json]
    server_tools: list[Json]
    system_asked: Any = None
    tools_asked: Any = None
    is_local: bool = False


class Prefix:
    def __init__(self, requested: RequestedPrefix, toolbox: Toolbox, history: History) -> None:
        self.requested = requested
        self.last_used: Conversation | None = None
        self._toolbox = toolbox
        self._history = history
        self._file = history.file
        self._frozen: StoredPrefix | None = None
        self._loaded: dict[str, Json] = {
            tool["name"]: tool for tool in self._file.recall("loaded_tool", Json) if "name" in tool
        }
        self._announced: set[str] = set(self._file.latest("announced_tools", (), list[str]))
        self._encoded: Raw | tuple[()] | None = None
        self._known_tools: list[str] = []
        toolbox.by_reference = not any("tool_reference" in kinds for kinds in self._file.recall("dropped", list[str]))

    @property
    def frozen(self) -> StoredPrefix:
        if self._frozen is None:
            self._frozen = self._stored()
            self._change(self._as_requested(self._frozen))
        assert self._frozen
        return self._frozen

    def preview(self) -> StoredPrefix:
        """The prefix that the next request would have, without freezing it yet."""
        return self._frozen or self._as_requested(self._stored())

    def _stored(self) -> StoredPrefix | None:
        stored: StoredPrefix | None = self._file.latest("prefix", None, StoredPrefix)
        return stored

    def conversation(self) -> Conversation:
        self._follow_requested()
        frozen = self.frozen
        if self._encoded is None:
            deferred = [tool | {"defer_loading": True} for tool in self._loaded.values() if not self._has(tool["name"])]
            tools = [*frozen.tools, *frozen.server_tools, *deferred]
            self._encoded = Raw(to_json(tools)) if tools else ()
        self.last_used = Conversation(
            frozen.system, self._history.messages, self._encoded, self.requested.fields, self.requested.betas
        )
        return self.last_used

    def news(self, everything: bool = False) -> str:
        """Tells the model of deferred tools that it has not heard of."""
        available = [name for name, offer in self._toolbox.offered.items() if not offer.unavailable]
        if not everything and self._known_tools == available:
            return ""
        self._known_tools = available
        missing = [name for name in self._toolbox.names() if not self._has(name)]
        if not self._has("ToolSearch"):
            self._declare([self._toolbox.definition(n) for n in missing if not self._toolbox.offered[n].builtin])
            return ""
        if not (new := [name for name in missing if everything or name not in self._announced]):
            return ""
        self._announced.update(new)
        self._file.remember("announced_tools", sorted(self._announced))
        return f"Deferred tools, to load with ToolSearch before use: {', '.join(new)}"

    def stop_deferring(self) -> None:
        """For a server that refused a deferred tool: from now on, a loaded tool is simply declared."""
        self._toolbox.by_reference = False
        self._history.drop("tool_reference")

    def stop_streaming_input(self) -> None:
        self.requested.streamed_tools = ()
        self._change(msgspec.structs.replace(self.frozen, tools=_unstreamed(self.frozen.tools)))

    def save_loaded_tools(self) -> None:
        """Once a result refers to a deferred tool, every later request has to define it."""
        for name in self._toolbox.requested:
            if name not in self._loaded and not self._has(name) and self._toolbox.offers(name):
                self._loaded[name], self._encoded = self._toolbox.definition(name), None
                self._file.remember("loaded_tool", self._loaded[name])

    def _definition(self, name: str) -> Json:
        return self._toolbox.definition(name) | ({STREAMED: True} if name in self.requested.streamed_tools else {})

    def _has(self, name: str) -> bool:
        return any(tool.get("name") == name for tool in self.frozen.tools)

    def _as_requested(self, stored: StoredPrefix | None) -> StoredPrefix:
        requested = self.requested
        if stored and stored.is_local != requested.is_local:
            stored = None
        frozen = (
            StoredPrefix("", [], [], is_local=requested.is_local) if stored is None else msgspec.structs.replace(stored)
        )
        if stored is None or requested.system_asked not in (None, stored.system_asked):
            frozen.system, frozen.system_asked = requested.system, requested.system_asked
        if stored is None or requested.tools_asked not in (None, stored.tools_asked):
            names = self._toolbox.names()
            upfront = [name for name in names if "ToolSearch" not in names or not self._toolbox.defers(name)]
            frozen.tools, frozen.tools_asked = [self._definition(name) for name in upfront], requested.tools_asked
        elif not requested.streamed_tools:
            frozen.tools = _unstreamed(frozen.tools)
        frozen.server_tools = requested.server_tools
        return frozen

    def _follow_requested(self) -> None:
        # Rules decide which server tools there are, so these follow what is requested now, once no call waits on them.
        if self.frozen.server_tools != self.requested.server_tools and self._history.accepts_text:
            self._change(msgspec.structs.replace(self.frozen, server_tools=self.requested.server_tools))
        self.save_loaded_tools()
        if not self._toolbox.by_reference:
            self._declare(list(self._loaded.values()))

    def _declare(self, definitions: list[Json]) -> None:
        new = [tool for tool in definitions if not self._has(tool["name"])]
        self._change(msgspec.structs.replace(self.frozen, tools=[*self.frozen.tools, *new]))

    def _change(self, frozen: StoredPrefix) -> None:
        if frozen != self._frozen:
            if self._history.has_replies:
                self._history.drop()
            self._frozen, self._encoded = frozen, None
            self._file.remember("prefix", msgspec.to_builtins(frozen))


def _unstreamed(tools: list[Json]) -> list[Json]:
    return [{key: value for key, value in tool.items() if key != STREAMED} for tool in tools]
