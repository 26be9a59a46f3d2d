"""The work that is under way, for a model that has only a summary to go on."""

from __future__ import annotations

from collections.abc import Iterable

from agent.core.session import Session
from agent.text import shorten
from tools.background import Task
from tools.files.text import readable

KINDS = {"local_bash": "command", "local_agent": "agent", "local_workflow": "workflow", "monitor": "monitor"}
MOST_ENDED = 10
LONGEST_LINE = 500
LONGEST_PLAN = 20_000


def describe(session: Session) -> str:
    tasks = session.workspace.tasks
    ended = [task for task in tasks.all.values() if task.status != "running" and not task.in_foreground]
    jobs = (f"{job['id']} ({job['schedule']}): {job['prompt']}" for job in session.seams.scheduled())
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
