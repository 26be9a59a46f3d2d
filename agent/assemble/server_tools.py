"""Tools that the API runs: those in the conversation itself, and the search behind WebSearch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agent.errors import UserError
from tools.base import Json
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.model.server_tools import Wanted
    from agent.options import Options
    from agent.settings.load import Config


def wire(app: App) -> None:
    session = app.session
    provider = session.model.provider
    for name in session.fallback_models:
        provider.look_up(name)  # One that zero data retention rules out is refused now, not in the hour of need.

    async def search(query: str, allowed: list[str], blocked: list[str]) -> list[Json]:
        from agent.model import web_search

        return await web_search.search(session.model, query, allowed, blocked)

    lacking = f"{provider.platform.title} has no web search" if "web_search" in provider.platform.lacks else ""
    session.toolbox.add("WebSearch", lazily("tools.web.search:WebSearch", search), unavailable=lacking)
    # Blocks that a beta left in the history need it for good, also in a run without their tool.
    session.context.prefix.wishes.betas = session.file.latest("server_betas", [])
    if wanted := wanted_tools(app.options, app.config):
        _keep_declared(app, wanted)


def wanted_tools(options: Options, config: Config) -> Wanted | None:
    advisor = config.get("advisorModel", str, "")
    if not (options.server_tools or options.advisor or advisor or config.get("serverTools", Any, None)):
        return None
    from agent.model.server_options import ServerTools
    from agent.model.server_tools import wanted_from

    setting = config.get("serverTools", ServerTools, ServerTools())
    return wanted_from(setting, options.server_tools, options.advisor, advisor)


def _keep_declared(app: App, wanted: Wanted) -> None:
    """The rules, the mode and the model may all change between one request and the next."""
    from agent.model.server_tools import Declared, declare

    session, warned = app.session, set[str]()
    wishes = session.context.prefix.wishes

    def adopt(declared: Declared) -> None:
        wishes.server_tools, wishes.fields = declared.tools, declared.fields
        if not set(declared.betas) <= set(wishes.betas):
            wishes.betas = sorted({*wishes.betas, *declared.betas})
            session.file.remember("server_betas", wishes.betas)
        for warning in declared.warnings:
            if warning not in warned:
                app.warn(warning)
        warned.clear()
        warned.update(declared.warnings)

    def follow_changes() -> str:
        try:
            app.config.refresh()
            adopt(declare(wanted, session.model, session.workspace.policy, strict=False))
        except UserError as error:
            adopt(Declared(warnings=[f"Server tools are off while the settings are broken. {error}"]))
        return ""

    adopt(declare(wanted, session.model, session.workspace.policy))
    session.seams.reminders.append(follow_changes)
