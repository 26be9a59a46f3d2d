"""Tools that the API runs: those in the conversation itself, and the search behind WebSearch."""

from __future__ import annotations

from typing import Any

from agent.core.feature import Feature
from agent.core.session import Session
from agent.options import Options
from agent.settings.load import Config
from tools.registry import Offer, lazily


class ApiTools(Feature):
    def __init__(self, session: Session, options: Options) -> None:
        self._session = session
        # Blocks that a beta left in the history need it for good, also in a run without their tool.
        session.requested.betas = session.file.latest("server_betas", [])
        self._declared = None
        if is_any_wanted(options, session.config):
            from agent.features.server_tools.declared import KeptDeclared

            self._declared = KeptDeclared(session, options)

    def tools(self) -> list[Offer]:
        platform = self._session.model.platform
        needs = f"{platform.title} has no web search" if "web_search" in platform.lacks else ""
        make = lazily("agent.features.server_tools.tool:WebSearch", lambda: self._session.model)
        return [Offer("WebSearch", make, unavailable=needs)]

    def before_request(self) -> None:
        if self._declared:
            self._declared.follow_changes()


def is_any_wanted(options: Options, config: Config) -> bool:
    advisor, setting = config.get("advisorModel", str, ""), config.get("serverTools", Any, None)
    return bool(options.server_tools or options.advisor or advisor or setting)
