"""`/plugin`: the words of `reins plugin`, or without any, a menu."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from agent import UserError
from agent.features.plugins.commands import Help, PluginCommands, parse, summary
from agent.features.plugins.marketplaces import OURS
from agent.render.console import grid, outline, plain
from agent.render.lines import CYAN, one_line
from agent.repl.dialog import Dialog, Option
from agent.validation import validate

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def plugin(repl: Repl, arguments: str) -> None:
    user = _User(repl)
    commands = PluginCommands(repl.config, user, validate)
    try:
        words = shlex.split(arguments)
    except ValueError as error:
        raise UserError(f"/plugin: {error}.") from None
    if not (words := words or await _choose(repl, commands)):
        return
    try:
        given = parse("/plugin", words)
    except Help as text:
        user.say(*str(text).split("\n"))
        return
    user.always_agrees, before = given.yes, commands.installed()
    repl.view.begin("Working on plugins")
    try:
        await given.run(commands, given)
    except OSError as error:
        raise UserError(str(error)) from None
    finally:
        if commands.installed() != before:
            repl.screen.say("This takes effect after /clear, or when you start Reins again (--continue goes on here).")


async def _choose(repl: Repl, commands: PluginCommands) -> list[str]:
    """The words that do what the user picks."""
    installed = commands.installed()
    options = [Option(one["id"], summary(one)) for one in installed]
    options += [Option("Install a plugin"), Option("Add a marketplace", asks="Folder, git URL or owner/repo: ")]
    if not (picked := await repl.screen.ask(Dialog("Plugins", options), expected=True)):
        return []
    if picked.index > len(installed):
        return ["marketplace", "add", "--", picked.text] if picked.text else []
    if picked.index == len(installed):
        if not (offered := [Option(name, about) for name, about in commands.available().items()]):
            return ["list", "--available"]
        picked = await repl.screen.ask(Dialog("Install a plugin", offered, searchable=True), expected=True)
        return ["install", "--", offered[picked.index].label] if picked else []
    one = installed[picked.index]
    actions = ["Details", "Disable" if one["enabled"] else "Enable"]
    if one["installedBy"] == OURS:
        actions += ["Update", "Remove"]
    picked = await repl.screen.ask(Dialog(one["id"], [*map(Option, actions)]), expected=True)
    return [actions[picked.index].lower(), "--", one["id"]] if picked else []


class _User:
    def __init__(self, repl: Repl) -> None:
        self._screen = repl.screen
        self.always_agrees = False

    def say(self, *lines: str) -> None:
        self._screen.draw(outline("\n".join(map(one_line, lines))))

    def tabulate(self, rows: list[tuple[str, str]]) -> None:
        self._screen.draw(grid((plain(name, CYAN), plain(about)) for name, about in rows))

    async def agrees(self, question: str) -> bool:
        if self.always_agrees:
            return True
        # It comes up after a fetch, so a key typed meanwhile must not answer it.
        picked = await self._screen.ask(Dialog(question, [Option("Yes", key="y"), Option("No", key="n")], at=1))
        return picked is not None and picked.index == 0
