"""The command line, read into Options."""

from __future__ import annotations

import argparse
import math
import os
from typing import Any

from agent import UserError, __version__
from agent.cli import refused
from agent.model.catalogue import EFFORTS
from agent.options import Options
from agent.subcommand import Parser
from permissions import MODES, split_rules
from tools.variables import switch

MODE_NAMES = (*MODES, "manual")
SUBCOMMANDS = {
    "permissions": ("agent.cli.permissions", "check, list, lint and try out permission rules"),
    "batch": ("agent.batch.cli", "run many prompts through the Message Batches API"),
    "undo": ("agent.features.undo.cli", "take back the file changes of the latest prompt"),
    "mcp": ("agent.cli.mcp", "add, list, remove and log in to MCP servers"),
    "plugin": ("agent.cli.plugin", "install and manage plugins and their marketplaces"),
    "auth": ("agent.cli.auth", "store or remove the API key, or show how a run signs in"),
    "acp": ("agent.cli.acp", "serve an editor through the Agent Client Protocol"),
    "tools": ("agent.cli.tools", "list the built-in tools, and which are available"),
    "doctor": ("agent.features.doctor.cli", "check the installation and the settings"),
    "completion": ("agent.cli.completion", "print a completion script for bash, zsh or fish"),
}
SHORT_FORMS = {
    "login": ["auth", "login"],
    "logout": ["auth", "logout"],
    "help": ["--help"],
    "version": ["--version"],
    "plugins": ["plugin"],
}
AS_PROMPT = "To send the word as a prompt, write `reins -- {}`."


def parse(argv: list[str]) -> Options:
    named = {word.partition("=")[0] for word in argv}
    parsed, unknown = (parser := build_parser(named)).parse_known_args(argv)
    given = {name: value for name, value in vars(parsed).items() if name != "no_effect"}
    if "prompt" in given and "--" not in argv and ("print" not in given or unknown):
        _check_is_no_command(given["prompt"])
    if unknown:
        flag = next((name for word in unknown if (name := word.partition("=")[0]) in refused.FLAGS), None)
        if flag:
            raise UserError(f"{flag} is not supported. {refused.FLAGS[flag]}")
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    for name in ("tools", "allowed_tools", "disallowed_tools", "betas", "server_tools"):
        if name in given:
            given[name] = [item for text in given[name] for item in split_rules(text)]
    if "setting_sources" in given:
        given["setting_sources"] = split_rules(given["setting_sources"])
    options = Options(**given)
    if options.safe_mode or switch(os.environ, "CLAUDE_CODE_SAFE_MODE"):
        options.safe_mode, options.bare = not options.bare, True
    if options.input_format == "stream-json" and options.output_format != "stream-json":
        raise UserError("--input-format stream-json needs --output-format stream-json")
    if options.await_initialize and options.input_format != "stream-json":
        raise UserError("--await-initialize needs --input-format stream-json")
    return options


def check_is_not_refused(word: str) -> None:
    if word in refused.COMMANDS:
        problem = f"`{word}` is a command of Claude Code that Reins does not have."
        raise UserError(f"{problem} {refused.COMMANDS[word]} {AS_PROMPT.format(word)}")


def _check_is_no_command(prompt: str) -> None:
    """A command after a flag, or with its letters swapped, would otherwise be paid for as a prompt."""
    as_prompt = AS_PROMPT.format(prompt)
    if prompt in SUBCOMMANDS or prompt in SHORT_FORMS:
        raise UserError(f"a command goes before any flag, as in `reins {prompt}`. {as_prompt}")
    check_is_not_refused(prompt)
    for name in (*SUBCOMMANDS, *refused.COMMANDS):
        if len(name) == len(prompt) > 5 and sorted(name) == sorted(prompt):
            raise UserError(f"there is no command `{prompt}`. Did you mean `{name}`? {as_prompt}")


def build_parser(named: set[str]) -> Parser:
    """Each flag costs time to declare, so the long ones that are not `named` are left out, except for the help."""
    wants_help = "--help" in named or any(word[:1] == "-" and word[:2] != "--" and "h" in word for word in named)
    parser = Parser(
        prog="reins",
        usage="reins [options] [prompt]\n       reins COMMAND ...",
        description="A terminal coding agent. It opens a conversation, or with -p answers once and exits.",
        epilog="commands:\n" + "\n".join(f"  {name:14}{summary}" for name, (_, summary) in SUBCOMMANDS.items()),
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=34, width=110),
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("prompt", nargs="?", help="what to ask; piped input is added to it")
    parser.add_argument("-v", "--version", action="version", version=f"{__version__} (Reins)")
    for title, flags in FLAGS.items():
        group = parser.add_argument_group(title)
        for names, summary, details in flags:
            if wants_help or not names.startswith("--") or not named.isdisjoint(names.split()):
                group.add_argument(*names.split(), help=summary, **details)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _dollars(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an amount above zero")


def _yes_or_no(text: str) -> bool:
    if text not in ("on", "true", "yes", "1", "off", "false", "no", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither on nor off")
    return text in ("on", "true", "yes", "1")


def _on(**details: Any) -> dict[str, Any]:
    return {"action": "store_const", "const": True} | details


def _one(metavar: str, **details: Any) -> dict[str, Any]:
    return {"metavar": metavar} | details


def _optional(metavar: str) -> dict[str, Any]:
    return _one(metavar, nargs="?", const="")


def _many(metavar: str) -> dict[str, Any]:
    return _one(metavar, nargs="+", action="extend")


def _choice(*choices: str) -> dict[str, Any]:
    return {"choices": choices}


FLAGS: dict[str, list[tuple[str, str, dict[str, Any]]]] = {
    "scripts": [
        ("-p --print", "answer once and exit; implied when output is not a terminal", _on()),
        ("--output-format", "what to print", _choice("text", "json", "stream-json")),
        ("--input-format", "what standard input holds", _choice("text", "stream-json")),
        ("--json-schema", "make the answer a JSON value that fits this schema", _one("SCHEMA")),
        ("--max-turns", "stop after this many model calls", _one("N", type=_count)),
        ("--max-budget-usd", "stop once this much is spent", _one("DOLLARS", type=_dollars)),
        ("--verbose", "with json output, print every message", _on()),
        ("--include-partial-messages", "with stream-json, add the API's raw events", _on()),
        ("--include-hook-events", "with stream-json, add the start and end of each hook", _on()),
        ("--replay-user-messages", "with stream-json, echo each prompt", _on()),
        ("--forward-subagent-text", "with stream-json, add what subagents say", _on()),
        ("--session-mirror", "with stream-json, add each line of the session file", _on()),
        ("-d --debug", "trace the run on standard error; a filter is like hooks,tools or !api", _optional("FILTER")),
        ("--debug-file", "write that trace to a file instead", _one("FILE")),
        (
            "--prompt-suggestions",
            "with stream-json input, suggest the next prompt after a turn",
            _one("on|off", nargs="?", const=True, type=_yes_or_no),
        ),
        ("--await-initialize", "with stream-json input, require `initialize` as the first line", _on()),
    ],
    "model": [
        ("--model", "opus, sonnet, haiku, fable or a model's id", _one("MODEL")),
        ("--local", "use a local model: a server's URL, a GGUF file or a Hugging Face name", _optional("MODEL")),
        ("--fallback-model", "models to go on with if the first is not available", _one("MODELS")),
        ("--effort", "how hard the model works", _choice(*EFFORTS)),
        ("--thinking", "whether the model thinks, where it has the choice", _choice("adaptive", "enabled", "disabled")),
        ("--max-thinking-tokens", "a thinking budget, for models that take one", _one("N", type=_count)),
        ("--thinking-display", "whether thinking is sent back", _choice("summarized", "omitted")),
        ("--task-budget", "tell the model how many tokens it has for the task", _one("N", type=_count)),
        ("--autocompact", "compact as if the context window had this size, such as 200k", _one("TOKENS")),
        ("--betas", "API beta features to turn on", _many("BETA")),
        (
            "--server-tools",
            "tools that the API runs: web_search, web_fetch, code_execution",
            _one("NAMES", action="append"),
        ),
        ("--advisor", "let the model consult a stronger one", _one("MODEL")),
    ],
    "system prompt": [
        ("--system-prompt", "replace the system prompt", _one("TEXT")),
        ("--system-prompt-file", "the same, from a file", _one("FILE")),
        ("--append-system-prompt", "add to the system prompt", _one("TEXT")),
        ("--append-system-prompt-file", "the same, from a file", _one("FILE")),
        ("--system-prompt-snapshot", "whether a resumed session keeps its prompt", _one("on|off", type=_yes_or_no)),
    ],
    "tools and permissions": [
        ("--tools", 'the built-in tools to offer; "" for none, "default" for all', _many("TOOL")),
        ("--allowed-tools --allowedTools", "allow rules, such as 'Bash(npm test *)'", _many("RULE")),
        ("--disallowed-tools --disallowedTools", "deny rules", _many("RULE")),
        ("--permission-mode", f"one of {', '.join(MODE_NAMES)}", _one("MODE", choices=MODE_NAMES)),
        (
            "--dangerously-skip-permissions",
            "the same as --permission-mode bypassPermissions",
            _on(const="bypassPermissions", dest="permission_mode"),
        ),
        ("--allow-dangerously-skip-permissions", "make that mode available later", _on(dest="allow_bypass")),
        ("--permission-prompt-tool", "who approves calls with -p: stdio or an MCP tool", _one("TOOL")),
        ("--permission-prompts", "none denies whatever would ask", _choice("host", "none")),
        ("--add-dir", "more working directories", _many("DIR")),
        ("--trust", "trust this project's own settings, from now on", _on()),
        ("--no-trust", "take only deny and ask rules from this project's settings", _on(const=False, dest="trust")),
    ],
    "sessions": [
        ("-c --continue", "go on with the latest session here", _on(dest="continue_latest")),
        ("-r --resume", "go on with a session, by id or name", _optional("SESSION")),
        ("--fork-session", "go on in a copy", _on()),
        ("--session-id", "the id for a new session", _one("UUID")),
        ("--resume-session-at", "go on from just after this message", _one("UUID")),
        ("--resume-drops-turn", "with that, check that only this prompt's turn is left behind", _one("UUID")),
        ("--no-session-persistence", "save no session", _on(const=False, dest="persist")),
        ("-n --name", "name the session", _one("NAME")),
        ("-w --worktree", "work in a new git worktree", _optional("NAME")),
    ],
    "configuration": [
        ("--settings", "more settings", _one("FILE_OR_JSON")),
        ("--managed-settings", "settings that no file of the user or the project can override", _one("JSON")),
        ("--setting-sources", "which of user, project and local to read", _one("SOURCES")),
        ("--project-config-root", "in a worktree, take the configuration from this main checkout", _one("DIR")),
        ("--mcp-config", "more MCP servers", _many("FILE_OR_JSON")),
        ("--strict-mcp-config", "use no other MCP servers", _on()),
        ("--plugin-dir", "load a plugin from a folder", _one("DIR", action="append")),
        ("--plugin-dir-no-mcp", "the same, without its MCP servers", _one("DIR", action="append")),
        ("--disable-slash-commands", "offer no skills or custom commands", _on()),
        ("--agents", "define subagents", _one("JSON")),
        ("--agent", "run the session as this agent", _one("NAME")),
        ("--init", "first run the Setup hooks for init", _on(const="init", dest="setup")),
        ("--init-only", "run those and the SessionStart hooks, then exit", _on(const="init-only", dest="setup")),
        ("--maintenance", "first run the Setup hooks for maintenance", _on(const="maintenance", dest="setup")),
        ("--bare", "only Bash, Edit and Read; no instruction files, hooks, skills or plugins", _on()),
        ("--safe-mode", "all tools, but no instruction files, hooks, skills, plugins or MCP servers", _on()),
    ],
    "accepted for Claude Code's scripts, with nothing to change here": [
        ("--no-chrome", "no browser is connected", _on(dest="no_effect")),
        ("--exclude-dynamic-system-prompt-sections", "the system prompt has none", _on(dest="no_effect")),
        ("--allow-account-switch", "a session is not bound to an account", _on(dest="no_effect")),
        (
            "--teammate-mode",
            "teammates always run in this process",
            _choice("in-process", "auto") | {"dest": "no_effect"},
        ),
        ("--initialize-fields", "`settings` is always read from `initialize`", _one("NAMES", dest="no_effect")),
    ],
}
