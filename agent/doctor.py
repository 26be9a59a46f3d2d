"""`reins doctor`: what is missing or wrong in the installation and the settings. It sends nothing anywhere."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from agent import __version__
from agent.assemble.app import configure
from agent.assemble.model import choose_route, connect
from agent.errors import UserError
from agent.flags import Parser
from agent.options import Options
from agent.settings.load import Config
from agent.text import harmless
from permissions.lint import lint, shown
from tools.base import ToolError
from tools.search.ripgrep import find_ripgrep
from tools.shell.process import find_program

MARKS = {"ok": "✔", "note": "•", "warning": "!", "error": "✘"}


class Finding(Struct):
    level: Literal["ok", "note", "warning", "error"]
    subject: str
    text: str


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins doctor", description="Check the installation and the settings. Exits 1 on an error.")
    parser.parse_args(argv)
    try:
        findings = examine(configure(Options()))
    except UserError as error:
        findings = [Finding("error", "Settings", str(error))]
    for found in findings:
        text = harmless(found.text).replace("\n", "\n" + " " * 14)
        sys.stdout.buffer.write(f"{MARKS[found.level]} {found.subject:12}{text}\n".encode())
    return int(any(found.level == "error" for found in findings))


def examine(config: Config, is_local: bool = False) -> list[Finding]:
    findings = [Finding("ok", "Reins", f"{__version__} on Python {sys.version.split()[0]}")]
    for subject, check in (("Model", _model), ("State", _state), ("Programs", _programs), ("Settings", _settings)):
        try:
            findings += () if is_local and check is _model else check(config)
        except (UserError, OSError) as error:
            findings.append(Finding("error", subject, str(error)))
    return findings


def _model(config: Config) -> Iterator[Finding]:
    info, endpoint = connect(Options(), config, None).info, choose_route(config).endpoint
    host = endpoint.url.partition("//")[2].partition("/")[0].rpartition("@")[2]  # The rest may hold a password.
    route = f"at {host}, key from {endpoint.key_source}" if host else f"on {endpoint.platform.title}"
    yield Finding("ok", "Model", f"{info.id} {route} (not contacted)")
    if not info.name:
        yield Finding("note", "Model", "its price and limits are not known, so costs show as nothing")


def _state(config: Config) -> Iterator[Finding]:
    state = config.places.state
    nearest = next(folder for folder in (state, *state.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding("error", "State", f"{state} cannot be written. Set REINS_HOME to another folder")
    elif nearest == state and state.stat().st_mode & 0o077:
        yield Finding("warning", "State", f"others can read {state}. Run: chmod 700 {state}")
    else:
        yield Finding("ok", "State", str(state))


def _programs(config: Config) -> Iterator[Finding]:
    try:
        yield Finding("ok", "ripgrep", find_ripgrep(config.env))
    except ToolError as error:
        yield Finding("error", "ripgrep", str(error))
    wants_sandbox = config.get("sandbox.enabled", bool, False) or config.policy.mode == "auto"
    for name, use, is_needed in (
        ("bash", "commands", True),
        ("git", "undo", False),
        ("bwrap", "sandbox", wants_sandbox),
    ):
        path = find_program(name, config.env)
        yield Finding("ok" if path else "error" if is_needed else "note", name, path or f"not installed, so no {use}")


def _settings(config: Config) -> Iterator[Finding]:
    config.refresh()
    for layer in config.layers:
        yield Finding("ok", "Settings", f"{layer.path or '--settings'} ({layer.scope})")
    for warning in dict.fromkeys([*config.warnings, *map(str, config.skipped)]):
        yield Finding("warning", "Settings", warning)
    for path, key in config.unknown_keys():
        yield Finding("note", "Settings", f"{key} in {path or '--settings'} is not known to Reins, and is ignored")
    if held_back := config.held_back:
        yield Finding("note", "Trust", f"held back until you trust this project: {'; '.join(held_back)}")
    faults = [found for found in lint(config.policy) if found.severity != "note"]
    for found in faults:
        yield Finding(found.severity, "Rules", f"{shown(found.rule.text)}: {found.message} {found.fix}")
    if not faults:
        yield Finding("ok", "Rules", f"{len(config.policy.rules)} in force")
