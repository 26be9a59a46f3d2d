"""A server's prompts, as `/mcp__server__prompt` commands."""

from __future__ import annotations

import asyncio
import re

from agent.core.seams import Command
from agent.errors import UserError
from agent.text import shorten
from tools.base import Json, ToolError
from tools.mcp.server import Server
from tools.mcp.spec import qualified_name
from tools.mcp.tool import output_limit


def command_for(server: Server, prompt: Json) -> Command:
    name, declared = qualified_name(server.name, prompt["name"]), prompt.get("arguments", [])
    hint = " ".join(f"<{one['name']}>" if one.get("required") else f"[{one['name']}]" for one in declared)

    async def expand(text: str) -> str:
        arguments = split_arguments(text, [one["name"] for one in declared])
        if missing := [one["name"] for one in declared if one.get("required") and one["name"] not in arguments]:
            raise UserError(f"/{name} needs {', '.join(missing)}. Write /{name} {hint}")
        try:
            answer = await server.get_prompt(prompt["name"], arguments)
        except ToolError as error:
            raise UserError(str(error)) from None
        return shorten(await asyncio.to_thread(_as_text, server, answer["messages"]), output_limit(server.workspace))

    return Command(name, prompt.get("description", "")[:300], expand, hint)


def split_arguments(text: str, names: list[str]) -> dict[str, str]:
    """A word or a quoted phrase for each name. The last takes all that is left, as it was typed."""
    arguments = {}
    for name in names:
        if not (found := re.match(r"""\s*(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""", text)):
            break
        rest = text[found.end() :]
        arguments[name] = text.strip() if name == names[-1] and rest.strip() else found[found.lastindex or 0]
        text = rest
    return arguments


def _as_text(server: Server, messages: list[Json]) -> str:
    from tools.mcp.content import Converter

    converter = Converter(server.workspace, images=0)  # A command is text, so the model gets a path to read.
    is_dialogue = any(message["role"] != "user" for message in messages)
    texts = ((message["role"], converter.block(message["content"])["text"]) for message in messages)
    return "\n\n".join(f"{role}: {text}" if is_dialogue else text for role, text in texts)
