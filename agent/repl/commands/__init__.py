"""The REPL's own `/commands`. To add one, write `async def name(repl, arguments)` and give it a row in TABLE."""

from __future__ import annotations

import os
import re
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from agent.errors import UserError
from agent.model.catalogue import ALIASES, EFFORTS

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.repl.repl import Repl


class Entry(Struct):
    name: str
    summary: str
    location: str = ""
    """`module:function`, with the module in this package. It is imported when the command is first used."""
    hint: str = ""
    """Its arguments: `<needed>` or `[optional]`."""
    choices: tuple[str, ...] = ()
    needs_idle: bool = False
    """It waits for the running turn to end."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.hint}".strip()


TABLE = (
    Entry("help", "Commands and keys", "about:show_help"),
    Entry("clear", "Start a new conversation", "conversation:clear", needs_idle=True),
    Entry("compact", "Replace the conversation with a summary", "conversation:compact", "[focus]", needs_idle=True),
    Entry("context", "Where the tokens go", "spending:context"),
    Entry("cost", "Tokens and dollars so far", "spending:cost"),
    Entry("model", "Change the model", "setup:model", "[name]", (*ALIASES, "opusplan", "best"), needs_idle=True),
    Entry("effort", "How hard the model thinks", "setup:effort", "[level]", (*EFFORTS, "auto"), needs_idle=True),
    Entry("permissions", "List or change rules", "access:permissions", "[change]", ("allow", "ask", "deny", "remove")),
    Entry("add-dir", "Let Reins work in another folder too", "access:add_directory", "<path>"),
    Entry("plan", "Plan before anything is changed", "access:plan", "[task]"),
    Entry("resume", "Go back to an earlier conversation", "conversation:resume", "[id or name]", needs_idle=True),
    Entry("rename", "Name this conversation", "conversation:rename", "<name>"),
    Entry("tasks", "Show or stop background tasks", "tasks:tasks"),
    Entry("agents", "The types of subagent, and those of this conversation", "agents:agents"),
    Entry("diff", "What has changed in this conversation", "undoing:diff", needs_idle=True),
    Entry("undo", "Take back the last prompt's file changes", "undoing:undo", needs_idle=True),
    Entry("redo", "Take back the last undo or rewind of files", "undoing:redo", needs_idle=True),
    Entry("rewind", "Go back to before a prompt: files, conversation or both", "undoing:rewind", needs_idle=True),
    Entry("copy", "Copy the last answer, or its code", "sharing:copy", "[code]", ("code",)),
    Entry("export", "Save the conversation as Markdown", "sharing:export", "[file]"),
    Entry("memory", "Edit an instruction file", "setup:memory", needs_idle=True),
    Entry("mcp", "MCP servers: state, tools, login", "extensions:mcp", needs_idle=True),
    Entry("hooks", "The hooks in force", "extensions:hooks"),
    Entry("skills", "The skills on offer", "extensions:skills"),
    Entry("sandbox", "What confined commands may reach", "access:sandbox"),
    Entry("status", "Session, model and folders", "about:status"),
    Entry("config", "The settings in force, and their files", "about:config"),
    Entry("vim", "Turn vi keys on or off", "setup:vim"),
    Entry("doctor", "Check the installation and the settings", "about:doctor"),
    Entry("exit", "Leave", "conversation:leave"),
)
OTHER_NAMES = {"quit": "exit", "new": "clear", "reset": "clear", "continue": "resume", "usage": "cost"}
_UNKNOWN = Entry("", "", ":unknown")


def find(name: str) -> Entry | None:
    name = OTHER_NAMES.get(name.lower(), name.lower())
    return next((entry for entry in TABLE if entry.name == name), None)


def listing(app: App | None) -> list[Entry]:
    """Ours, and then those that stand for a prompt."""
    prompts = app.session.seams.commands.values() if app else ()
    return [*TABLE, *(Entry(c.name, c.description, hint=c.argument_hint) for c in prompts if not find(c.name))]


def parse(text: str, app: App | None) -> tuple[Entry, str] | None:
    """None for whatever goes to the model, as a text that begins with a path does."""
    if not (found := re.fullmatch(r"/([\w:-]+)(?:\s+(.*))?", text.rstrip(), re.DOTALL)):
        return None
    if entry := find(found[1]):
        return entry, found[2] or ""
    is_prompt = (app and found[1] in app.session.seams.commands) or os.path.exists(f"/{found[1]}")
    return None if is_prompt else (_UNKNOWN, text)


async def run(repl: Repl, entry: Entry, arguments: str, typed: str) -> None:
    if entry is not _UNKNOWN:
        repl.view.prompt(typed)
    module, function = entry.location.split(":")
    await getattr(import_module(f".{module}", __name__), function)(repl, arguments)


async def unknown(repl: Repl, text: str) -> None:
    from difflib import get_close_matches

    name = text.split()[0][1:]
    close = get_close_matches(name, [entry.name for entry in listing(repl.opened)], 1)
    repl.draft.put_back([text])
    advice = f"Did you mean /{close[0]}?" if close else "See /help, or begin with a space to send it as it is."
    raise UserError(f"There is no command /{name}. {advice}")
