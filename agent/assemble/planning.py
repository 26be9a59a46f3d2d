"""Questions, plans, the checklist, and /init."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.assemble.commands import offer, saying
from agent.core.seams import Command
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.core.session import Session
    from tools.planning.checklist import Step

INIT = """\
Study this project, then write a CLAUDE.md at its root for an agent that has never seen it. If there is a CLAUDE.md \
or an AGENTS.md already, improve that file and start no other. Say how to build, lint and test, a single test too; \
what the main parts are and how they fit together; and which conventions a newcomer would get wrong. Take every \
command from the project's own files. Leave out general advice and whatever a glance at the tree shows. \
Aim for under 60 lines."""


def wire(app: App) -> None:
    session = app.session
    toolbox = session.toolbox

    nobody = "" if session.host.can_ask else "someone to answer: the REPL, or --permission-prompt-tool"
    toolbox.add("AskUserQuestion", lazily("tools.planning.questions:AskUserQuestion"), unavailable=nobody)
    for name in ("EnterPlanMode", "ExitPlanMode"):
        toolbox.add(name, lazily(f"tools.planning.plan_mode:{name}"), unavailable=nobody)

    offer(session, Command("init", "Write a CLAUDE.md for this project", saying(INIT)))
    add_checklist(session)


def add_checklist(session: Session) -> None:
    """Each agent has its own."""
    toolbox, workspace = session.toolbox, session.workspace

    async def objection(event: str, step: Step) -> str | None:
        fields = {"task_id": step.id, "task_subject": step.subject, "task_description": step.description}
        return (await session.seams.hooks.fire(event, **fields)).blocked

    has_tasks = workspace.switch("CLAUDE_CODE_ENABLE_TASKS", True)
    for name in ("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TodoWrite"):
        wanted = has_tasks != (name == "TodoWrite") or name in toolbox.named
        remedy = "" if wanted else f"CLAUDE_CODE_ENABLE_TASKS={int(not has_tasks)}"
        toolbox.add(name, lazily(f"tools.planning.task_tools:{name}", objection), unavailable=remedy)

    def checklist() -> str:
        if not session.file.recall("checklist"):
            return ""
        from tools.planning.checklist import Checklist

        steps = workspace.shared(Checklist).describe()
        return steps and f"The checklist:\n{steps}"

    session.seams.opening.append(checklist)
