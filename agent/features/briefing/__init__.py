"""What the model is told about where it is, the mode that it works in, and the work that is under way."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable

from agent.core.feature import Feature, Told
from agent.core.session import Session
from agent.text import shorten
from permissions.git_layout import top_of
from tools.background import Task
from tools.files.text import readable
from tools.variables import find_shell
from tools.workspace import Workspace

_MODE_NOTES = {
    "plan": "Plan mode is on. Explore, but change nothing except the plan file, {plan}. "
    "When the plan is ready, present it with ExitPlanMode if you have that tool, or else as your answer.",
    "": "Plan mode is off. You may make changes.",
}
_SANDBOX_NOTES = {
    "on": "The sandbox is on. Shell commands can write only in the working directories and temporary folders, cannot "
    "read credentials, and reach only allowed hosts. When it blocks something, the result says so: find a way within "
    "it, or else repeat the command with dangerouslyDisableSandbox, which asks the user.",
    "plan": "Shell commands run in a read-only sandbox, so you may explore with any command.",
    "failed": "The sandbox cannot start here. A shell command that runs acts on the user's machine directly.",
    "": "The sandbox is off. Shell commands act on the user's machine directly.",
}

KINDS = {"local_bash": "command", "local_agent": "agent", "local_workflow": "workflow", "monitor": "monitor"}
MOST_ENDED = 10
LONGEST_LINE = 500
LONGEST_PLAN = 20_000


class Briefing(Feature):
    def __init__(self, session: Session, plan_instructions: str = "") -> None:
        self._session = session
        self._plan_instructions = plan_instructions

    def opening(self) -> str:
        return surroundings(self._session.workspace)

    def news(self, told: Told) -> str:
        return "\n".join(filter(None, [self._model(told), self._sandbox(told), self._mode(told)]))

    def after_compaction(self) -> str:
        return _ongoing_work(self._session)

    def _model(self, told: Told) -> str:
        name = self._session.model.info.id
        return f"You are the model {name}." if told.changed("told_model", name) else ""

    def _sandbox(self, told: Told) -> str:
        state = _sandbox_state(self._session.workspace) if self._session.toolbox.offers("Bash") else ""
        return _SANDBOX_NOTES[state] if told.changed("told_sandbox", state) else ""

    def _mode(self, told: Told) -> str:
        """The model hears when plan mode starts and ends. Other modes change only who is asked."""
        workspace = self._session.workspace
        mode = "plan" if workspace.policy.mode == "plan" else ""
        if workspace.parent:  # A subagent has no plan file, and cannot leave the mode.
            return "While plan mode lasts, change no file." if mode and told.afresh else ""
        if not told.changed("told_mode", mode):
            return ""
        note = _MODE_NOTES[mode].format(plan=workspace.plan_file)
        return f"{note} Plan as follows:\n{self._plan_instructions}" if mode and self._plan_instructions else note


def surroundings(workspace: Workspace) -> str:
    """Goes with the first message, which leaves the system prompt the same, and cached, for every project."""
    root = workspace.root
    in_git = top_of(str(root))
    shell = os.path.basename(find_shell(workspace.env) or "none")
    lines = [
        f"Working directory: {root}{' (in a git repository)' if in_git else ''}",
        *(f"Also a working directory: {folder}" for folder in workspace.policy.directories),
        f"Platform: {sys.platform}. Shell: {shell}. Date: {time.strftime('%Y-%m-%d')}.",
    ]
    return "\n".join(lines)


def _sandbox_state(workspace: Workspace) -> str:
    state = "plan" if workspace.plans_in_sandbox else "on" if workspace.wants_sandbox else ""
    while workspace.parent:  # Subagents share the main agent's sandbox.
        workspace = workspace.parent
    return "failed" if state and workspace.sandbox_problem else state


def _ongoing_work(session: Session) -> str:
    tasks = session.workspace.tasks
    ended = [task for task in tasks.all.values() if task.status != "running" and not task.in_foreground]
    jobs = (f"{job['id']} ({job['schedule']}): {job['prompt']}" for job in session.features.scheduled_prompts())
    parts = [
        _listed("Still running in the background, so do not start them again:", map(_task, tasks.running)),
        _listed("The background tasks that ended last:", map(_task, ended[-MOST_ENDED:])),
        _listed("Scheduled prompts:", jobs),
        _place(session),
        _plan(session),
    ]
    return "\n\n".join(filter(None, parts))


def _listed(heading: str, items: Iterable[str]) -> str:
    lines = [f"- {shorten(item, LONGEST_LINE)}" for item in items]
    return "\n".join([heading, *lines]) if lines else ""


def _task(task: Task) -> str:
    named = f" named {task.name}" if task.name else ""
    return f"{KINDS[task.kind]} {task.id}{named}, {task.status}: {task.description}. Output: {task.output_file}"


def _place(session: Session) -> str:
    workspace, lines = session.workspace, []
    if tree := session.file.latest("worktree"):
        lines.append(f"You are in the worktree {tree['path']}, not in the user's own checkout.")
    if workspace.cwd != workspace.root:
        lines.append(f"The shell is in {workspace.cwd}")
    return "\n".join(lines)


def _plan(session: Session) -> str:
    if not (path := session.workspace.plan_file).is_file():
        return ""
    room = min(LONGEST_PLAN, session.model.info.context_window // 8)
    return f"The plan file, {path}, holds:\n{shorten(readable(path.read_bytes()), room)}"
