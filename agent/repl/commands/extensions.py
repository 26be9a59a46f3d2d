"""What the user has added: MCP servers, hooks and skills."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from agent.features.hooks.hook import EVENTS, Hook
from agent.features.hooks.table import HookTable
from agent.render.console import grid, plain, prose
from agent.render.lines import BOLD, CYAN, DIM, RED, one_line, paint
from agent.repl.commands.about import show_table
from agent.repl.dialog import Dialog, Option
from tools.text import single_spaced

if TYPE_CHECKING:
    from agent.features.mcp.servers import McpServers
    from agent.repl.repl import Repl


async def hooks(repl: Repl, arguments: str) -> None:
    repl.screen.draw(*describe_hooks(repl.app.hooks.table))


async def skills(repl: Repl, arguments: str) -> None:
    repl.app.skills.library.refresh()
    if found := repl.app.skills.library.all.values():
        show_table(repl, ((skill.name, f"{skill.description} ({skill.scope})") for skill in found))
    else:
        repl.screen.say("There are no skills. One is a SKILL.md in a folder under .claude/skills.")


async def mcp(repl: Repl, arguments: str) -> None:
    servers, screen = repl.app.mcp, repl.screen
    for problem in servers.problems if servers else ():
        screen.say(f"{problem.name}: {problem.message}", "warning")
    if not servers or not (names := list(servers.servers)):
        screen.say("There are no MCP servers. `reins mcp add` adds one.")
        return
    options = [Option(name, servers.servers[name].summary) for name in names]
    if not (picked := await screen.ask(Dialog("MCP servers", options), expected=True)):
        return
    name = names[picked.index]
    actions = _actions(repl, servers, name)
    dialog = Dialog(name, [*map(Option, actions)], lambda columns: _details(servers, name, columns))
    if picked := await screen.ask(dialog, expected=True):
        repl.view.begin(f"Waiting for {name}")
        await list(actions.values())[picked.index]()
        screen.say(f"{name}: {servers.servers[name].summary}")


def _details(servers: McpServers, name: str, columns: int) -> list[str]:
    server = servers.servers[name]
    entry, tools = server.entry, ", ".join(tool["name"] for tool in server.catalogue.tools)
    lines = prose(f"{server.summary} · {entry.spec.type} · {entry.scope}\n{entry.target}", columns)
    for text, style in ((server.error, RED), (tools, DIM)):
        lines += prose(text, columns, style) if text else []
    return lines


def _actions(repl: Repl, servers: McpServers, name: str) -> dict[str, Callable[[], Awaitable[None]]]:
    def show_url(url: str) -> None:
        # Left for the terminal to wrap, so that it can be clicked or copied.
        repl.screen.show(lambda columns: [paint("Log in at this address:", DIM), one_line(url)])

    server = servers.servers[name]
    if server.status == "disabled":
        return {"Turn it on": lambda: servers.toggle(name, True, save=True)}
    logins = {"Log in": lambda: servers.login(name, show_url), "Log out": lambda: servers.logout(name)}
    return {
        "Reconnect": lambda: servers.reconnect(name),
        **(logins if server.can_log_in else {}),
        "Turn it off": lambda: servers.toggle(name, False, save=True),
    }


def describe_hooks(table: HookTable) -> list[RenderableType]:
    parts: list[RenderableType] = []
    for event in EVENTS:
        if rows := [_about(hook, table.permits(hook)) for hook in table.hooks if hook.event == event]:
            parts += [plain(event, BOLD), Padding(grid(rows), (0, 0, 0, 2), expand=False)]
    held = [layer.path for layer in table.config.layers if layer.held_back.get("hooks")]
    parts += [plain(f"The hooks in {path} wait until you trust this project.") for path in held]
    return parts or ['There are no hooks. Add them under "hooks" in a settings file.']


def _about(hook: Hook, permitted: bool) -> tuple[Text, Text]:
    handler = hook.handler
    notes = [
        handler.type,
        handler.condition and f"if {handler.condition}",
        "in the background" if handler.in_background or handler.async_rewake else "",
        f"from {hook.origin.where}",
        "" if permitted else "turned off by disableAllHooks or by managed settings",
    ]
    matcher = hook.matcher if EVENTS[hook.event].matched else ""
    action, about = plain(single_spaced(handler.action)), plain(", ".join(filter(None, notes)), DIM)
    return plain(matcher or "*", CYAN), Text("\n").join([action, about])
