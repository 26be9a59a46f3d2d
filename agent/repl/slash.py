"""Telling a `/command` from a prompt, and running it."""

from __future__ import annotations

import os
import re
from difflib import get_close_matches
from typing import TYPE_CHECKING

from agent import UserError
from agent.assemble import App
from agent.commands import COMMANDS, SlashCommand, check_is_not_lacking, find_command

if TYPE_CHECKING:
    from agent.repl.repl import Repl

_UNKNOWN = SlashCommand("", "")


def listing(app: App | None) -> list[SlashCommand]:
    """Ours, and then those that stand for a prompt."""
    prompts = app.session.features.commands.values() if app else ()
    others = (SlashCommand(one.name, one.description, one.argument_hint) for one in prompts)
    return [*COMMANDS, *(command for command in others if not find_command(command.name))]


def parse(text: str, app: App | None) -> tuple[SlashCommand, str] | None:
    """None for whatever goes to the model, as a text that begins with a path does."""
    if not (found := re.fullmatch(r"/([\w:-]+)(?:\s+(.*))?", text.rstrip(), re.DOTALL)):
        return None
    if command := find_command(found[1]):
        return command, found[2] or ""
    is_prompt = (app and app.session.features.command(found[1])) or os.path.exists(f"/{found[1]}")
    return None if is_prompt else (_UNKNOWN, text)


async def run(repl: Repl, command: SlashCommand, arguments: str, typed: str) -> None:
    from agent.repl.commands import HANDLERS

    if command is _UNKNOWN:
        name = typed.split()[0][1:]
        repl.draft.put_back([typed])
        check_is_not_lacking(name)
        close = get_close_matches(name, [known.name for known in listing(repl.opened)], 1)
        advice = f"Did you mean /{close[0]}?" if close else "See /help, or begin with a space to send it as it is."
        raise UserError(f"There is no command /{name}. {advice}")
    repl.view.prompt(typed)
    await HANDLERS[command.name](repl, arguments)
