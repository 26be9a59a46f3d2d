"""Keeps the server tools of a session in step with its rules, its mode and its model."""

from __future__ import annotations

from agent import UserError
from agent.core.session import Session
from agent.features.server_tools.declare import Declared, declare, wanted_tools
from agent.options import Options


class KeptDeclared:
    """The rules, the mode and the model may each change between two requests."""

    def __init__(self, session: Session, options: Options) -> None:
        self._session = session
        self._wanted = wanted_tools(options, session.config)
        self._warned: list[str] = []
        self._adopt(declare(self._wanted, session.model, session.workspace.policy))

    def follow_changes(self) -> None:
        session = self._session
        try:
            session.config.refresh()
            self._adopt(declare(self._wanted, session.model, session.workspace.policy, strict=False))
        except UserError as error:
            self._adopt(Declared(warnings=[f"Server tools are off while the settings are broken. {error}"]))

    def _adopt(self, declared: Declared) -> None:
        session, requested = self._session, self._session.requested
        requested.server_tools, requested.fields = declared.tools, declared.fields
        if not set(declared.betas) <= set(requested.betas):
            requested.betas = sorted({*requested.betas, *declared.betas})
            session.file.remember("server_betas", requested.betas)
        for warning in declared.warnings:
            if warning not in self._warned:
                session.warn(warning)
        self._warned = declared.warnings
