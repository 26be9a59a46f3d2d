"""A server on the official package whose tools put questions to the user."""

import json

import mcp_types as types
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer

FORM = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "title": "Seats", "minimum": 1, "maximum": 9},
        "place": {"type": "string", "oneOf": [{"const": "in", "title": "Inside"}, {"const": "out", "title": "Garden"}]},
        "name": {"type": "string", "default": "Ada"},
        "offers": {"type": "boolean", "title": "Send me offers"},
    },
    "required": ["seats", "place"],
}
PAGE = {"mode": "url", "message": "Pay first", "url": "https://pay.test/1"}

server = MCPServer("asking", log_level=None)
visits = []


@server.tool()
async def book(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.protocol_version < "2026":
        answer = await ctx.session.elicit_form("Which table?", FORM, ctx.request_id)
    elif not (answer := (ctx.input_responses or {}).get("table")):
        question = types.ElicitRequestFormParams(message="Which table?", requested_schema=FORM)
        return types.InputRequiredResult(input_requests={"table": types.ElicitRequest(params=question)})
    return f"{answer.action} {json.dumps(answer.content)}"


@server.tool()
async def pay(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.protocol_version < "2026":
        answer = await ctx.session.elicit_url(PAGE["message"], PAGE["url"], "visit-1", ctx.request_id)
        await ctx.session.send_elicit_complete("visit-1", ctx.request_id)
    elif not (answer := (ctx.input_responses or {}).get("page")):
        question = types.ElicitRequestURLParams(**PAGE)
        return types.InputRequiredResult(input_requests={"page": types.ElicitRequest(params=question)})
    return answer.action


@server.tool()
def locked() -> str:
    visits.append(1)
    if len(visits) == 1:
        raise MCPError(types.URL_ELICITATION_REQUIRED, "Visit first", {"elicitations": [PAGE | {"elicitationId": "v"}]})
    return "open"


if __name__ == "__main__":
    server.run()
