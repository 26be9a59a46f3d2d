"""Which hooks are in force, for a session and all its subagents."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from agent.core.hooks import DeclaredHooks, HookOrigin
from agent.features.hooks.hook import parse_hooks
from tools.base import Result
from tools.text import Json

if TYPE_CHECKING:
    from agent.features.hooks.hook import Hook, Warn
    from agent.settings.layers import Layer
    from agent.settings.load import Config

CallMcp = Callable[[str, str, Json], Awaitable[Result]]
"""Takes a server, a tool and its input."""
AskAgent = Callable[[str, str, str], Awaitable[str]]
"""Takes a system prompt, a question and a model (or ""), and gives a subagent's last words."""


class HookTable:
    def __init__(self, config: Config, warn: Warn, call_mcp: CallMcp, ask_agent: AskAgent, *, bare: bool) -> None:
        self.config = config
        self.call_mcp = call_mcp
        self.ask_agent = ask_agent
        self.warn = cache(warn)
        """Settings are read again whenever a file changes, and a fault in them is worth one mention."""
        self._bare = bare
        self._layers: list[Layer] | None = None
        self._declared: list[Hook] = []
        self._added: list[Hook] = []
        self._permitted: set[str] | None = None
        """The only scopes whose hooks run, if there is such a limit."""
        self._matching: dict[tuple[str, str], list[Hook]] = {}
        self._follow_settings()

    @property
    def hooks(self) -> list[Hook]:
        """All that are known, whether permitted or not."""
        self._follow_settings()
        return [*self._declared, *self._added]

    @property
    def events(self) -> set[str]:
        """Those that have a hook which may run."""
        return {hook.event for hook in self.hooks if self.permits(hook)}

    def matching(self, event: str, subject: str) -> list[Hook]:
        self._follow_settings()
        if (found := self._matching.get((event, subject))) is None:
            found = self._matching[event, subject] = self.select(self.hooks, event, subject)
        return found

    def select(self, hooks: Iterable[Hook], event: str, subject: str) -> list[Hook]:
        return [hook for hook in hooks if hook.event == event and self.permits(hook) and hook.matches(subject)]

    def permits(self, hook: Hook) -> bool:
        scope = "managed" if hook.origin.is_forced else hook.origin.scope
        return self._permitted is None or scope in self._permitted

    def parse(self, declared: DeclaredHooks) -> list[Hook]:
        return parse_hooks(declared.events, declared.origin, self.warn)

    def extend(self, hooks: Iterable[Hook]) -> None:
        self._added += hooks
        self._matching.clear()

    def of_scope(self, scope: str) -> list[Hook]:
        """Among those that no settings file holds."""
        return [hook for hook in self._added if hook.origin.scope == scope]

    def retire(self, *hooks: Hook) -> None:
        self._added = [other for other in self._added if other not in hooks]
        self._matching.clear()

    def _follow_settings(self) -> None:
        if (layers := self.config.layers) is self._layers:
            return
        self._layers, self._declared = layers, []
        self._matching.clear()
        self._permitted = _permitted_scopes(self.config)
        for layer in layers:
            declared = layer.read("hooks", Any)
            if declared and (not self._bare or layer.scope in ("flag", "managed")):
                self._declared += self.parse(
                    DeclaredHooks(declared, HookOrigin(layer.scope, str(layer.path or "--settings")))
                )


def _permitted_scopes(config: Config) -> set[str] | None:
    """None means all. Callbacks belong to the program that runs Reins.

    Where hooks are locked to plugins, `skill` stays, because only a plugin's skills then get to declare any.
    """
    if (sources := config.hook_sources) != "all":
        return {"callback"} if sources == "none" else {"callback", "managed"}
    return {"callback", "managed", "plugin", "skill"} if config.locks("hooks") else None
