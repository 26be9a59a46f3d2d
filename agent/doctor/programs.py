"""Starting the shell, ripgrep, git and the sandbox as a session would, in a scratch folder."""

from __future__ import annotations

import tempfile
from pathlib import Path

from msgspec.structs import replace

from agent.core.session_file import SessionFile
from agent.doctor.finding import Finding
from agent.settings.load import Config
from permissions import Policy
from tools.base import Call, ToolError
from tools.search.grep import Grep
from tools.search.ripgrep import find_ripgrep
from tools.shell import process
from tools.shell.runner import Launch
from tools.shell.sandbox.settings import SandboxSettings, SandboxSwitch
from tools.shell.shell import Shell
from tools.variables import SECRET_VARIABLES
from tools.workspace import Workspace

SECONDS = 15
COMMAND, ITS_OUTPUT = "echo answer=$((6 * 7))", "answer=42"


async def try_programs(config: Config) -> list[Finding]:
    settings = config.get("sandbox", SandboxSettings, SandboxSettings())
    wants_sandbox = settings.enabled or config.policy.mode == "auto"
    env = {name: value for name, value in config.env.items() if name not in SECRET_VARIABLES}
    findings = []
    with tempfile.TemporaryDirectory(prefix="reins-doctor-") as scratch:
        root = Path(scratch, "project").resolve()
        root.mkdir()
        journal = SessionFile(root.with_name("doctor.jsonl"), root, persist=False)
        workspace = Workspace(root, env, Policy(root=root, home=config.policy.home), journal)
        workspace.shared(SandboxSwitch).settings = lambda: replace(settings, enabled=True)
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
    launch = await workspace.shared(Shell).launch_unconfined(COMMAND)
    await _run(workspace, launch, launch.argv[0])
    return f"{launch.argv[0]} ran a command"


async def _ripgrep(workspace: Workspace) -> str:
    program, grep = find_ripgrep(workspace.env), workspace.shared(Grep)
    (workspace.root / "sample.txt").write_text("needle\n")
    result = await grep.run(grep.parse({"pattern": "needle"}), Call("doctor"))
    if "sample.txt" not in result.content:
        raise ToolError(f"{program} did not find a word that is there. Is it ripgrep?")
    return f"{program} searched a folder"


async def _git(workspace: Workspace) -> str:
    """A Mac has a `git` even without the developer tools, and that one only offers to install them."""
    if not (program := process.find_program("git", workspace.env)):
        raise ToolError("not installed, so no undo")
    done = await process.run([program, "--version"], cwd=workspace.root, env=workspace.env, timeout=SECONDS)
    if done.status != 0:
        raise ToolError(f"{program} does not run, so no undo. {done.stderr.decode(errors='replace')}".strip())
    return f"{program}, {done.stdout.decode(errors='replace').strip().removeprefix('git ')}"


async def _sandbox(workspace: Workspace) -> str:
    shell = workspace.shared(Shell)
    if problem := await shell.sandbox.enclosure.problem():
        raise ToolError(f"cannot start: {problem}")
    await _run(workspace, await shell.launch(COMMAND), "the sandbox")
    return "ran a confined command"


async def _run(workspace: Workspace, launch: Launch, runs_in: str) -> None:
    result = await workspace.shared(Shell).runner.run(launch, Call("doctor"), SECONDS)
    if result.is_error or ITS_OUTPUT not in result.content:
        raise ToolError(f"a command failed in {runs_in}: {result.content or 'it printed nothing'}")
