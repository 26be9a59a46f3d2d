"""What the `/commands` do where there is no terminal. No choice is saved in the settings."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from agent import UserError
from agent.assemble import App
from agent.commands import SlashCommand, check_is_not_lacking, one_of, rename_conversation
from agent.core.context_usage import context_usage
from agent.features.cache.sources import statement
from agent.model_choice import effort_now, model_now, offered_models, select_effort, select_model
from agent.text import money
from tools.base import ToolError
from tools.text import single_spaced

if TYPE_CHECKING:
    from agent.features.mcp.servers import McpServers

_QUERIES = ("", "status", "current", "list", "help")
"""They ask for the present choice. A gateway would take any of them for the name of a model."""
_NO_SERVERS = "There are no MCP servers. `reins mcp add` adds one."


async def answer_in_text(app: App, command: SlashCommand, arguments: str) -> str:
    check_is_not_lacking(command.name)
    if not command.headless:  # Sent to the model as text, `/undo` would change nothing and still exit with 0.
        raise UserError(
            f"/{command.name} works only in the REPL. `reins --help` lists the flags and commands for scripts."
        )
    try:
        return await ANSWERS[command.name](app, arguments)
    except ToolError as error:
        raise UserError(str(error)) from None


async def _clear(app: App, arguments: str) -> str:
    """The front end has opened the new conversation by now."""
    return ""


async def _compact(app: App, focus: str) -> str:
    await app.session.compact(focus)
    return ""


async def cost(app: App, arguments: str = "") -> str:
    ledger = app.session.model.provider.ledger
    lines = [money(ledger.dollars)]
    for heading, rows in statement(ledger).items():
        lines += ["", heading, *(f"{money(dollars)}  {what}" for dollars, what in rows)]
    return "\n".join(lines)


async def _context(app: App, arguments: str) -> str:
    usage = context_usage(app.session)
    lines = [f"{category}: {size:,}" for category, size in usage.categories.items()]
    return "\n".join([f"{usage.total:,} of {usage.window:,} tokens", *lines])


async def _model(app: App, name: str) -> str:
    session = app.session
    if name.lower() in _QUERIES:
        return f"The model is {session.model.info.id}. Choose from: {', '.join(offered_models(session))}."
    await select_model(session, name, "command")
    session.keep_model()
    return model_now(session)


async def _effort(app: App, level: str) -> str:
    session = app.session
    if level.lower() not in _QUERIES:
        select_effort(session, level)
        session.keep_model()
    return effort_now(session)


async def _output_style(app: App, name: str) -> str:
    style = app.output_style
    if not name:
        return f"The output style is {style.name}. Choose from: {', '.join(style.available())}."
    style.choose(one_of(style.available(), name, "The output style"))
    return f"The output style is now {style.name}."


async def _rename(app: App, name: str) -> str:
    said = rename_conversation(app.session, name)
    app.session.file.keep()  # A script will resume it by that name, even if it has no new message.
    return said


async def _mcp(app: App, arguments: str) -> str:
    hub, (verb, _, name) = app.mcp, single_spaced(arguments).partition(" ")
    action = verb and one_of(("reconnect", "enable", "disable"), verb, "What /mcp does")
    lines = []
    if hub:
        await app.session.run_interruptibly(_change_servers(hub, action, "" if name.lower() == "all" else name))
        lines += [f"{one.name}: {one.summary}{one.error and f' ({one.error})'}" for one in hub.servers.values()]
        lines += [f"{problem.name}: {problem.message}" for problem in hub.problems]
    if action and not lines:
        raise UserError(_NO_SERVERS)
    return "\n".join(lines) or _NO_SERVERS


async def _change_servers(hub: McpServers, action: str, name: str) -> None:
    """Without a name, those that the settings turn off stay so, and a failure shows only in the list of states."""

    def change(name: str) -> Awaitable[None]:
        return hub.reconnect(name) if action == "reconnect" else hub.toggle(name, action == "enable")

    if name:
        await change(name)
    elif action:
        names = [one.name for one in hub.servers.values() if one.entry.enabled or one.status != "disabled"]
        await asyncio.gather(*map(change, names), return_exceptions=True)
    await hub.ready()


ANSWERS: dict[str, Callable[[App, str], Awaitable[str]]] = {
    "clear": _clear,
    "compact": _compact,
    "context": _context,
    "cost": cost,
    "model": _model,
    "effort": _effort,
    "output-style": _output_style,
    "rename": _rename,
    "mcp": _mcp,
}
