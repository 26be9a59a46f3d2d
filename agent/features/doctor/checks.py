"""The check-up that `reins doctor` and `/doctor` share. It sends nothing anywhere."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from rich.table import Table

from agent import UserError, __version__
from agent.core.connect import choose_route, connect
from agent.core.session_file import SessionFile
from agent.options import Options
from agent.render.console import grid, outline, plain
from agent.render.lines import CYAN, GREEN, RED, YELLOW
from agent.settings.load import Config
from permissions import Policy
from permissions.lint import lint, shown
from tools.base import Call, ToolError
from tools.concurrency import in_thread
from tools.sandbox.settings import SandboxSettings
from tools.search.grep import Grep
from tools.search.ripgrep import find_ripgrep
from tools.shell import process
from tools.shell.runner import Launch
from tools.variables import find_program
from tools.workspace import Workspace

MARKS = {"ok": ("✔", GREEN), "note": ("•", CYAN), "warning": ("!", YELLOW), "error": ("✘", RED)}

SECONDS = 15
COMMAND, ITS_OUTPUT = "echo answer=$((6 * 7))", "answer=42"


class Finding(Struct):
    level: Literal["ok", "note", "warning", "error"]
    subject: str
    text: str


async def try_programs(config: Config) -> list[Finding]:
    settings = config.get("sandbox", SandboxSettings, SandboxSettings())
    wants_sandbox = settings.enabled or config.policy.mode == "auto"
    findings = []
    with tempfile.TemporaryDirectory(prefix="reins-doctor-") as scratch:
        root = Path(scratch, "project").resolve()
        root.mkdir()
        journal = SessionFile(root.with_name("doctor.jsonl"), root, persist=False)
        policy, confined = Policy(root=root, home=config.policy.home), replace(settings, enabled=True)
        workspace = Workspace(root, config.env, policy, journal, sandbox_settings=lambda: confined)
        async with workspace.cleanup:
            for subject, trial, is_needed in (
                ("Shell", _shell, True),
                ("ripgrep", _ripgrep, True),
                ("git", _git, False),
                ("Sandbox", _sandbox, wants_sandbox),
            ):
                try:
                    findings.append(Finding("ok", subject, await trial(workspace)))
                except Exception as error:  # What nobody foresaw is what the user most needs to see.
                    text = str(error) if isinstance(error, ToolError | OSError) else repr(error)
                    findings.append(Finding("error" if is_needed else "note", subject, text))
    return findings


async def _shell(workspace: Workspace) -> str:
    launch = await workspace.shell.launch_unconfined(COMMAND)
    await _run(workspace, launch, launch.argv[0])
    return f"{launch.argv[0]} ran a command"


async def _ripgrep(workspace: Workspace) -> str:
    program, grep = find_ripgrep(workspace.env), Grep(workspace)
    (workspace.root / "sample.txt").write_text("needle\n")
    result = await grep.run(grep.parse({"pattern": "needle"}), Call("doctor"))
    if "sample.txt" not in result.content:
        raise ToolError(f"{program} did not find a word that is there. Is it ripgrep?")
    return f"{program} searched a folder"


async def _git(workspace: Workspace) -> str:
    """A Mac has a `git` even without the developer tools, and that one only offers to install them."""
    if not (program := find_program("git", workspace.env)):
        raise ToolError("not installed, so no undo")
    done = await process.run([program, "--version"], cwd=workspace.root, env=workspace.env, timeout=SECONDS)
    if done.status != 0:
        raise ToolError(f"{program} does not run, so no undo. {done.stderr.decode(errors='replace')}".strip())
    return f"{program}, {done.stdout.decode(errors='replace').strip().removeprefix('git ')}"


async def _sandbox(workspace: Workspace) -> str:
    shell = workspace.shell
    if problem := await shell.sandbox.session.problem():
        raise ToolError(f"cannot start: {problem}")
    await _run(workspace, await shell.launch(COMMAND), "the sandbox")
    return "ran a confined command"


async def _run(workspace: Workspace, launch: Launch, runs_in: str) -> None:
    result = await workspace.shell.runner.run(launch, Call("doctor"), SECONDS)
    if result.is_error or ITS_OUTPUT not in result.content:
        raise ToolError(f"a command failed in {runs_in}: {result.content or 'it printed nothing'}")


async def examine(options: Options, config: Config) -> list[Finding]:
    findings = [Finding("ok", "Reins", f"{__version__} on Python {sys.version.split()[0]}")]
    if options.local is None:
        with _reporting("Model", findings):
            findings += await _model(options, config)
    with _reporting("State", findings):
        findings += _state(config)
    with _reporting("Programs", findings):
        findings += await try_programs(config)
    with _reporting("Settings", findings):
        findings += await in_thread(lambda: list(_settings(config)))  # Comparing many rules takes a while.
    return findings


@contextmanager
def _reporting(subject: str, findings: list[Finding]) -> Iterator[None]:
    """A check that fails does not stop the others."""
    try:
        yield
    except (UserError, OSError) as error:
        findings.append(Finding("error", subject, str(error)))


async def _model(options: Options, config: Config) -> list[Finding]:
    model = connect(options, config, None)
    info, others = model.info, model.provider.others
    way = others.route(info.provider) if others else choose_route(config)
    await way.transport_for(info.id)  # Finds a missing library, variable or certificate.
    await way.close()
    endpoint = way.endpoint
    host = endpoint.url.partition("//")[2].partition("/")[0].rpartition("@")[2]  # The rest may hold a password.
    route = f"at {host}, key from {endpoint.key_source}" if host else f"on {endpoint.platform.title}"
    findings = [Finding("ok", "Model", f"{info.id} {route}")]
    if not (info.name or info.price):
        findings.append(Finding("note", "Model", "its price and limits are not known from its name"))
    return findings


def _state(config: Config) -> Iterator[Finding]:
    state = config.places.state
    nearest = next(folder for folder in (state, *state.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding("error", "State", f"{state} cannot be written. Set REINS_HOME to another folder")
    elif nearest == state and state.stat().st_mode & 0o077:
        yield Finding("warning", "State", f"others can read {state}. Run: chmod 700 {state}")
    else:
        yield Finding("ok", "State", str(state))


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


def finding_row(found: Finding) -> Table:
    mark, colour = MARKS[found.level]
    table = grid([(plain(mark, colour), found.subject, outline(found.text))], gap=1)
    table.columns[1].width = 11
    return table
