"""An answer that must fit a JSON schema, and is given as a call to StructuredOutput."""

from __future__ import annotations

import os

from agent import UserError
from agent.core.feature import Feature
from agent.core.session import Session
from agent.settings.files import parse_json
from tools.base import ToolError
from tools.registry import Offer
from tools.text import Json

NAME = "StructuredOutput"


class StructuredAnswer(Feature):
    def __init__(self, session: Session, schema: Json) -> None:
        """Raises ValueError for a schema that cannot be used."""
        from tools.structured_output import StructuredOutput

        self._tool = StructuredOutput(session.workspace, schema)

    def tools(self) -> list[Offer]:
        return [Offer(NAME, lambda workspace: self._tool, deferred=False, builtin=False)]

    async def before_turn(self) -> None:
        self._tool.start_over()

    def reason_to_go_on(self) -> str:
        return self._tool.reminder()


def for_flag(session: Session, given: str | None) -> StructuredAnswer | None:
    requested = session.requested
    if not given:
        if any(tool["name"] == NAME for tool in session.file.latest("prefix", {}).get("tools", ())):
            requested.tools_asked = [requested.tools_asked]  # An earlier run's schema does not bind this one.
        return None
    schema = parse_json(os.fsencode(given), "--json-schema")
    requested.tools_asked = [requested.tools_asked, schema]
    try:
        return StructuredAnswer(session, schema)
    except ValueError as error:
        raise UserError(f"--json-schema is not a schema that can be used: {error}") from None


def for_subagent(child: Session, schema: Json | None) -> StructuredAnswer | None:
    try:
        return None if schema is None else StructuredAnswer(child, schema)
    except ValueError as error:
        raise ToolError(f"That is not a schema that can be used: {error}") from None
