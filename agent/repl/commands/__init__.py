"""What the REPL does for each command. To add one, give it a row in `agent/commands.py` and one here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from agent.repl import login
from agent.repl.commands import (
    about,
    access,
    aside,
    conversation,
    extensions,
    memory,
    plugins,
    preferences,
    status_line,
    tasks,
    undoing,
)

if TYPE_CHECKING:
    from agent.repl.repl import Repl

HANDLERS: dict[str, Callable[[Repl, str], Awaitable[None]]] = {
    "help": about.show_help,
    "clear": conversation.clear,
    "compact": conversation.compact,
    "context": about.context,
    "cost": about.cost,
    "model": preferences.MODEL.command,
    "effort": preferences.EFFORT.command,
    "permissions": access.permissions,
    "add-dir": access.add_directory,
    "plan": access.plan,
    "resume": conversation.resume,
    "rename": conversation.rename,
    "branch": aside.branch,
    "btw": aside.btw,
    "tasks": tasks.tasks,
    "agents": tasks.agents,
    "diff": undoing.diff,
    "undo": undoing.undo,
    "redo": undoing.redo,
    "rewind": undoing.rewind,
    "copy": conversation.copy,
    "export": conversation.export,
    "memory": memory.memory,
    "mcp": extensions.mcp,
    "hooks": extensions.hooks,
    "skills": extensions.skills,
    "plugin": plugins.plugin,
    "sandbox": access.sandbox,
    "status": about.status,
    "config": preferences.config,
    "output-style": preferences.STYLE.command,
    "theme": preferences.COLOURS.command,
    "statusline": status_line.status_line,
    "keybindings": preferences.keybindings,
    "login": login.log_in,
    "logout": login.log_out,
    "vim": preferences.vim,
    "doctor": about.doctor,
    "exit": conversation.leave,
}
