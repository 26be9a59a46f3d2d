"""The `/commands` that Reins answers itself, for every front end. Those that stand for a prompt come from features."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.core.context_usage import context_usage
from agent.core.hooks import DirectoryAdded
from agent.core.inbox import Prompt
from agent.core.session import Session
from agent.features.cache.sources import statement
from agent.model.catalogue import ALIASES, EFFORTS
from agent.text import money


class SlashCommand(Struct):
    name: str
    summary: str
    hint: str = ""
    """Its arguments: `<needed>` or `[optional]`."""
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    needs_idle: bool = False
    """It waits for the running turn to end."""
    headless: bool = False
    """It works in a script too."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.hint}".strip()


CLEAR = SlashCommand("clear", "Start a new conversation", needs_idle=True, aliases=("new", "reset"), headless=True)
COMMANDS = (
    SlashCommand("help", "Commands and keys"),
    CLEAR,
    SlashCommand("compact", "Replace the conversation with a summary", "[focus]", needs_idle=True, headless=True),
    SlashCommand("context", "Where the tokens go", headless=True),
    SlashCommand("cost", "Tokens and dollars so far", aliases=("usage",), headless=True),
    SlashCommand(
        "model", "Change the model, and save the choice", "[name]", (*ALIASES, "opusplan", "best"), needs_idle=True
    ),
    SlashCommand("effort", "How hard the model thinks", "[level]", (*EFFORTS, "auto"), needs_idle=True),
    SlashCommand("permissions", "List or change rules", "[change]", ("allow", "ask", "deny", "remove")),
    SlashCommand("add-dir", "Let Reins work in another folder too", "<path>"),
    SlashCommand("plan", "Plan before anything is changed", "[task]"),
    SlashCommand(
        "resume", "Go back to an earlier conversation", "[id or name]", needs_idle=True, aliases=("continue",)
    ),
    SlashCommand("rename", "Name this conversation", "<name>"),
    SlashCommand("branch", "Go on in a copy of this conversation", "[name]", needs_idle=True),
    SlashCommand("btw", "Ask on the side, without adding to the conversation", "<question>"),
    SlashCommand("tasks", "Show or stop background tasks"),
    SlashCommand("agents", "The types of subagent, and those of this conversation"),
    SlashCommand("diff", "What has changed in this conversation", needs_idle=True),
    SlashCommand("undo", "Take back the last prompt's file changes", needs_idle=True),
    SlashCommand("redo", "Take back the last undo or rewind of files", needs_idle=True),
    SlashCommand("rewind", "Go back to before a prompt: files, conversation or both", needs_idle=True),
    SlashCommand("copy", "Copy the last answer, or its code", "[code]", ("code",)),
    SlashCommand("export", "Save the conversation as Markdown", "[file]"),
    SlashCommand("memory", "Edit the memory or an instruction file", needs_idle=True),
    SlashCommand("mcp", "MCP servers: state, tools, login", needs_idle=True),
    SlashCommand("hooks", "The hooks in force"),
    SlashCommand("skills", "The skills on offer"),
    SlashCommand(
        "plugin",
        "Install and manage plugins",
        "[action]",
        ("install", "update", "remove", "enable", "disable", "list", "details", "marketplace"),
        ("plugins",),
        needs_idle=True,
    ),
    SlashCommand("sandbox", "What confined commands may reach"),
    SlashCommand("status", "Session, model and folders"),
    SlashCommand("config", "Change and save settings, or show them all", "[key=value]", ("show",), ("settings",), True),
    SlashCommand("output-style", "How the model answers", "[name]", needs_idle=True),
    SlashCommand("theme", "The colours of diffs", "[name]"),
    SlashCommand("statusline", "Your own rows under the draft", "[what it shows]", ("off", "command"), needs_idle=True),
    SlashCommand("keybindings", "Edit your key bindings", needs_idle=True),
    SlashCommand("login", "Enter an API key", needs_idle=True),
    SlashCommand("logout", "Remove the stored API key", needs_idle=True),
    SlashCommand("vim", "Turn vi keys on or off"),
    SlashCommand("doctor", "Check the installation and the settings"),
    SlashCommand("exit", "Leave", aliases=("quit",)),
)
HEADLESS = tuple(command for command in COMMANDS if command.headless)


def find_command(name: str) -> SlashCommand | None:
    return next((command for command in COMMANDS if name.lower() in (command.name, *command.aliases)), None)


def command_in(prompt: Prompt, session: Session) -> SlashCommand | None:
    """The command, if a prompt from a program is one."""
    words = None if prompt.verbatim else prompt.text[:100].split(maxsplit=1)
    if not words or not words[0].startswith("/"):
        return None
    command = find_command(name := words[0][1:])
    is_users_own = name in session.features.commands and not (command and command.headless and command.name == name)
    return None if is_users_own else command


def arguments_in(prompt: Prompt) -> str:
    return "".join(prompt.text.split(maxsplit=1)[1:]).strip()


async def answer_in_text(session: Session, command: SlashCommand, arguments: str) -> str:
    """Carry out a command where there is no terminal."""
    name = command.name
    if not command.headless:  # Sent to the model as text, `/undo` would change nothing and still exit with 0.
        raise UserError(f"/{name} works only in the REPL. `reins --help` lists the flags and commands for scripts.")
    if name == "compact":
        await session.compact(arguments)
    elif name == "cost":
        ledger = session.model.provider.ledger
        lines = [money(ledger.dollars)]
        for heading, rows in statement(ledger).items():
            lines += ["", heading, *(f"{money(dollars)}  {what}" for dollars, what in rows)]
        return "\n".join(lines)
    elif name == "context":
        usage = context_usage(session)
        lines = [f"{category}: {size:,}" for category, size in usage.categories.items()]
        return "\n".join([f"{usage.total:,} of {usage.window:,} tokens", *lines])
    return ""


def rename_conversation(session: Session, name: str) -> str:
    """Gives the title as it is kept."""
    if not name.strip():
        raise UserError("Give the name: /rename fix the login")
    session.file.rename(name)
    return session.file.title


def add_working_directory(session: Session, path: Path, source: str) -> None:
    """For the rest of the run."""
    if not path.is_dir():
        raise UserError(f"There is no folder {path}.")
    policy = session.config.policy
    is_new = path not in (policy.root, *policy.directories)
    session.gate.apply([{"type": "addDirectories", "directories": [str(path)], "destination": "session"}])
    session.context.note(f"The user added a working directory: {path}")
    if is_new:
        session.hooks.announce(DirectoryAdded(source, str(path)))
