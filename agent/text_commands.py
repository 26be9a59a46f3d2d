"""What the `/commands` do where there is no terminal. No choice is saved in the settings."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from agent import UserError
from agent.assemble import App
from agent.commands import SlashCommand, one_of, rename_conversation
from agent.core.context_usage import context_usage
from agent.features.cache.sources import statement
from agent.model_choice import offered_models, select_effort, select_model
from agent.text import money
from tools.base import ToolError


async def answer_in_text(app: App, command: SlashCommand, arguments: str) -> str:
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
    if not name:
        return f"The model is {session.model.info.id}. Choose from: {', '.join(offered_models(session))}."
    await select_model(session, name, "command")
    session.keep_model()
    return f"The model is now {session.model.info.id}."


async def _effort(app: App, level: str) -> str:
    session = app.session
    if level.lower() in ("", "status"):
        return f"The effort is {session.model.tuning.effort or 'auto'}."
    select_effort(session, level)
    session.keep_model()
    return f"The effort is now {session.model.tuning.effort or 'auto'}."


async def _output_style(app: App, name: str) -> str:
    style = app.output_style
    if not name:
        return f"The output style is {style.name}. Choose from: {', '.join(style.available())}."
    style.choose(one_of(style.available(), name, "The output style"))
    return f"The output style is now {style.name}."


async def _rename(app: App, name: str) -> str:
    return rename_conversation(app.session, name)


async def _mcp(app: App, arguments: str) -> str:
    if not (hub := app.mcp):
        return "There are no MCP servers. `reins mcp add` adds one."
    if words := arguments.split(maxsplit=1):
        action = one_of(("reconnect", "enable", "disable"), words[0], "What /mcp does")
        names = words[1:] if words[1:] not in ([], ["all"]) else None
        affected = [name for name, one in hub.servers.items() if (one.status == "disabled") == (action == "enable")]
        for name in names or affected:
            await (hub.reconnect(name) if action == "reconnect" else hub.toggle(name, action == "enable"))
    await hub.ready()
    states = (f"{name}: {one.summary}{one.error and f' ({one.error})'}" for name, one in hub.servers.items())
    return "\n".join([*states, *(f"{problem.name}: {problem.message}" for problem in hub.problems)])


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
