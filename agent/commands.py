"""The `/commands` that Reins answers itself, for every front end. Those that stand for a prompt come from features."""

from __future__ import annotations

from collections.abc import Collection, Container
from functools import partial
from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.core.feature import Command
from agent.core.hooks import DirectoryAdded
from agent.core.inbox import Prompt
from agent.core.session import Session
from agent.model.catalogue import ALIASES, EFFORTS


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
    is_reserved: bool = False
    """In a script, it runs even if the user has a command of that name."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.hint}".strip()


_Reserved = partial(SlashCommand, headless=True, is_reserved=True)
_Choice = partial(SlashCommand, headless=True, needs_idle=True)
CLEAR = _Reserved("clear", "Start a new conversation", needs_idle=True, aliases=("new", "reset"))
COMMANDS = (
    SlashCommand("help", "Commands and keys"),
    CLEAR,
    _Reserved("compact", "Replace the conversation with a summary", "[focus]", needs_idle=True),
    _Reserved("context", "Where the tokens go"),
    _Reserved("cost", "Tokens and dollars so far", aliases=("usage",)),
    _Choice("model", "Change the model", "[name]", (*ALIASES, "opusplan", "best")),
    _Choice("effort", "How hard the model thinks", "[level]", (*EFFORTS, "auto")),
    SlashCommand("permissions", "List or change rules", "[change]", ("allow", "ask", "deny", "remove")),
    SlashCommand("add-dir", "Let Reins work in another folder too", "<path>"),
    SlashCommand("plan", "Plan before anything is changed", "[task]"),
    SlashCommand(
        "resume", "Go back to an earlier conversation", "[id or name]", needs_idle=True, aliases=("continue",)
    ),
    SlashCommand("rename", "Name this conversation", "<name>", headless=True),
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
    SlashCommand("mcp", "MCP servers: state, tools, login", needs_idle=True, headless=True),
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
    _Choice("output-style", "How the model answers", "[name]"),
    SlashCommand("theme", "The colours of diffs", "[name]"),
    SlashCommand("statusline", "Your own rows under the draft", "[what it shows]", ("off", "command"), needs_idle=True),
    SlashCommand("keybindings", "Edit your key bindings", needs_idle=True),
    SlashCommand("login", "Enter an API key", needs_idle=True),
    SlashCommand("logout", "Remove the stored API key", needs_idle=True),
    SlashCommand("vim", "Turn vi keys on or off"),
    SlashCommand("doctor", "Check the installation and the settings"),
    SlashCommand("exit", "Leave", aliases=("quit",)),
)

LACKING = {
    name: advice
    for names, advice in (
        ("advisor", "Set advisorModel in the settings."),
        ("allowed-tools", "Use /permissions."),
        ("bashes workflows", "Use /tasks."),
        ("cd", "Use /add-dir, or start Reins in that folder."),
        ("checkpoint", "Use /rewind."),
        ("checkup", "Use /doctor."),
        ("fork", "Use /branch."),
        ("goal", "A Stop hook can keep the model working until a condition is met."),
        ("list-agents peers", "Use /agents."),
        ("reload-plugins", "Plugins load at the start, and again after /clear."),
        ("reload-skills", "New and changed skills are taken up without it."),
        ("stats", "Use /cost."),
        ("ultrareview", "Use /review."),
        ("artifacts autocompact autofix-pr background bg bug chrome color desktop fast feedback focus heapdump", ""),
        ("ide import install-github-app install-slack-app mobile passes powerup privacy-settings radio rc recap", ""),
        ("release-notes remote-control remote-env scroll-speed setup-bedrock setup-vertex stickers stop subtask", ""),
        ("teleport terminal-setup tp tui upgrade usage-credits voice web-setup", ""),
    )
    for name in names.split()
}
"""Claude Code's own commands that Reins does not have, with what to use. As prompts they would only cost money."""


def check_is_not_lacking(name: str) -> None:
    if name in LACKING:
        raise UserError(f"Reins has no /{name}. {LACKING[name]}".strip())


def find_command(name: str) -> SlashCommand | None:
    return next((command for command in COMMANDS if name.lower() in (command.name, *command.aliases)), None)


def command_in(prompt: Prompt, session: Session) -> SlashCommand | None:
    """The command, if a prompt from a program is one."""
    words = None if prompt.verbatim else prompt.text[:100].split(maxsplit=1)
    if not words or not words[0].startswith("/"):
        return None
    if (name := words[0][1:]) in LACKING and not session.features.command(name):
        return SlashCommand(name, "", headless=True)  # Its answer is the refusal.
    return _built_in(name, session.features.commands)


def _built_in(name: str, theirs: Container[str]) -> SlashCommand | None:
    command = find_command(name)
    is_users_own = name in theirs and not (command and command.is_reserved and command.name == name)
    return None if is_users_own else command


def on_offer(session: Session, also: Container[str] = ()) -> tuple[list[SlashCommand], list[Command]]:
    """What a program can send: those of ours that work in a script or are named in `also`, and the features' own."""
    theirs = session.features.commands
    ours = [one for one in COMMANDS if (one.headless or one.name in also) and _built_in(one.name, theirs)]
    taken = {one.name for one in ours}
    return ours, [one for one in theirs.values() if one.name not in taken]


def arguments_in(prompt: Prompt) -> str:
    return "".join(prompt.text.split(maxsplit=1)[1:]).strip()


def one_of(choices: Collection[str], typed: str, subject: str) -> str:
    """The choice that was typed, in whatever letter case."""
    for choice in choices:
        if choice.casefold() == typed.casefold():
            return choice
    raise UserError(f"{subject} is one of {', '.join(choices)}.")


def rename_conversation(session: Session, name: str) -> str:
    """Gives words for the user, with the title as it is kept."""
    if not name.strip():
        raise UserError("Give the name: /rename fix the login")
    session.file.rename(name)
    return f"This conversation is now called {session.file.title}."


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
