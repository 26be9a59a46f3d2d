"""--json-schema: the answer is a call to StructuredOutput."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agent.errors import UserError
from agent.settings.files import parse_json

if TYPE_CHECKING:
    from agent.assemble.app import App

NAME = "StructuredOutput"


def wire(app: App) -> None:
    session, given = app.session, app.options.json_schema
    wishes = session.context.prefix.wishes
    if not given:
        if any(tool["name"] == NAME for tool in session.file.latest("prefix", {}).get("tools", ())):
            wishes.tools_asked = [wishes.tools_asked]  # An earlier run's schema does not bind this one.
        return
    from tools.structured_output import StructuredOutput

    schema = parse_json(os.fsencode(given), "--json-schema")
    try:
        tool = StructuredOutput(session.workspace, schema)
    except ValueError as error:
        raise UserError(f"--json-schema is not a schema that can be used: {error}") from None

    async def start_over() -> None:
        tool.start_over()

    session.toolbox.add(NAME, lambda workspace: tool, deferred=False, builtin=False)
    session.seams.before_turn.append(start_over)
    session.seams.before_stop.append(tool.reminder)
    wishes.tools_asked = [wishes.tools_asked, schema]
