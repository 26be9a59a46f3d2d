"""The checklist as a team shares it: who may change a task, and who gets the next one."""

from __future__ import annotations

from agent.features.subagents.teams.roster import LEAD, Roster
from tools.base import ToolError
from tools.planning.checklist import Checklist, Step
from tools.planning.task_tools import Change


class Board:
    def __init__(self, checklist: Checklist, roster: Roster) -> None:
        self.checklist, self._roster = checklist, roster
        self.planners: set[str] = set()
        """Those whose latest reply adds or links tasks. Until they are done, a task may still lack its dependencies."""
        self._known: set[tuple[str, str]] = set()
        """Each task's id with an owner who has heard that it is theirs."""
        self._given_up: set[str] = set()
        """Tasks that somebody has dropped. They are claimed or assigned, but no longer handed out."""

    def check(self, who: str, step: Step, change: Change) -> None:
        """Raises ToolError if `who` may not make this change."""
        owner = step.owner
        if who != LEAD and owner not in ("", who):
            raise ToolError(f"Task #{step.id} belongs to {owner}. Take another, or send {owner} a message.")
        if who != LEAD and change.status == "deleted":
            raise ToolError("Only the lead deletes tasks.")
        if who != LEAD and change.owner not in (None, "", LEAD, *self._roster.members):
            raise ToolError(f"There is no teammate {change.owner}. You are {who}.")
        is_taken_away = change.owner not in (None, owner) or change.status == "pending"
        if is_taken_away and who != owner and step.status == "in_progress" and owner in self._roster.named("working"):
            raise ToolError(f"{owner} is at work on task #{step.id}. Ask it to give the task up, or stop it, first.")
        is_claim = change.status in ("in_progress", "completed") or change.owner == who != LEAD
        if is_claim and (waits := self.checklist.waits_for(step)):
            raise ToolError(f"Task #{step.id} waits for #{', #'.join(waits)}, which must be completed first.")

    def record(self, who: str, step: Step, change: Change) -> None:
        """After a change. To start a task is to claim it, and to put it back is to give it up."""
        if change.status in ("in_progress", "completed") and not step.owner:
            step.owner = who
        elif who != LEAD and (change.owner == "" or (change.status == "pending" and change.owner is None)):
            self._release(step)
        if step.owner == who:
            self._known.add((step.id, who))
        elif change.owner:
            self._known.discard((step.id, change.owner))

    def open_tasks(self, name: str) -> list[Step]:
        return [step for step in self.checklist.steps.values() if step.owner == name and step.status != "completed"]

    def started_by(self, name: str) -> list[Step]:
        return [step for step in self.open_tasks(name) if step.status == "in_progress"]

    def hand_out(self, name: str) -> Step | None:
        """Start the next task that is assigned to a teammate, or else, if it has none under way, the first free one."""
        if self.planners:
            return None
        steps = [step for step in self.open_tasks(name) if (step.id, name) not in self._known]
        if not self.started_by(name):
            steps += [step for step in self.open_tasks("") if step.id not in self._given_up]
        if step := next((step for step in steps if not self.checklist.waits_for(step)), None):
            step.owner, step.status = name, "in_progress"
            self._known.add((step.id, name))
            self.checklist.save()
        return step

    def free(self, name: str) -> list[Step]:
        if steps := self.open_tasks(name):
            for step in steps:
                self._release(step)
            self.checklist.save()
        return steps

    def _release(self, step: Step) -> None:
        step.owner, step.status = "", "pending"
        self._given_up.add(step.id)
