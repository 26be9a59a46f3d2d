"""What a turn works on: the parts of one conversation, its model and its mode."""

from __future__ import annotations

from msgspec.structs import replace

from agent.core.context import Context
from agent.core.dispatch import Dispatcher
from agent.core.events import ModeChanged, Notice
from agent.core.feature import Hooks
from agent.core.gate import Gate
from agent.core.inbox import Inbox
from agent.model.client import Model
from tools.registry import Toolbox
from tools.text import Json


class BaseSession:
    def __init__(self, gate: Gate, toolbox: Toolbox, context: Context, dispatcher: Dispatcher, model: Model) -> None:
        self.config, self.host, self.workspace, self.features = gate.config, gate.host, gate.workspace, gate.features
        self.gate = gate
        self.toolbox = toolbox
        self.context = context
        self.dispatcher = dispatcher
        self.model = model
        self.history = context.history
        self.file = context.history.file
        self.requested = context.prefix.requested
        self.inbox = Inbox(context.history)
        self.fallback_models: list[str] = []
        self.max_turns: int | None = None
        self.denials: list[Json] = []
        """The calls denied since the last turn ended, those of subagents too."""
        self._shown_mode = self.workspace.policy.mode
        self.follow_mode()

    @property
    def hooks(self) -> Hooks:
        return self.features.hooks

    def warn(self, text: str) -> None:
        self.host.show(Notice(text, "warning"))

    def announce_mode(self) -> None:
        """Show the permission mode, if something has changed it."""
        self.follow_mode()
        if (mode := self.workspace.policy.mode) != self._shown_mode:
            self._shown_mode = mode
            self.host.show(ModeChanged(mode))

    def follow_mode(self) -> None:
        """`opusplan` is one model in plan mode and another outside it."""
        if (info := self.model.info.in_mode(self.workspace.policy.mode)) is not self.model.info:
            self.model = replace(self.model, info=info)
