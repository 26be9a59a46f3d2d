"""Language servers, from the `lspServers` setting and from plugins. Without one, nothing of them is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agent.core.feature import Feature, Told
from agent.core.session import Session
from agent.options import Options
from tools.base import Result
from tools.registry import Offer, lazily

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from tools.lsp.diagnostics import Watch

NEEDED = "set up a language server, with a plugin or the lspServers setting"


class LanguageServers(Feature):
    """Every agent uses the same servers, and hears of its own edits."""

    def __init__(self, watch: Watch | None) -> None:
        self._watch = watch

    @classmethod
    def configured(cls, session: Session, options: Options, plugins: Sequence[Plugin]) -> LanguageServers:
        declared = {} if options.bare else dict(session.config.get("lspServers", dict[str, Any], {}))
        for plugin in plugins:
            for name, entry in plugin.lsp_servers().items():
                env = entry.get("env", {})
                env = plugin.variables | env if isinstance(env, dict) else env
                declared[f"{plugin.name}:{name}"] = entry | {"env": env}
        if not declared:
            return cls(None)
        from tools.lsp import diagnostics, server

        servers = server.Servers.declared(declared, session.workspace.env, session.warn)
        return cls(diagnostics.Watch(servers, session.workspace, session.warn) if servers else None)

    def for_subagent(self, child: Session) -> LanguageServers:
        return LanguageServers(self._watch and self._watch.for_agent(child.workspace, child.warn))

    def tools(self) -> list[Offer]:
        servers = self._watch and self._watch.servers
        return [Offer("LSP", lazily("tools.lsp.tool:Lsp", servers), unavailable="" if servers else NEEDED)]

    async def after_call(self, result: Result) -> str:
        return await self._watch.after_call(result) if self._watch else ""

    def news(self, told: Told) -> str:
        return self._watch.news() if self._watch else ""

    async def close(self) -> None:
        if self._watch:
            await self._watch.close()
