"""The skills as one agent sees them: which it has been told of, and which it is using."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from agent.core.session import Session
from agent.extensions.skills.library import Skills
from agent.extensions.skills.skill import Skill
from tools.base import Result

if TYPE_CHECKING:
    from agent.extensions.skills.use import SkillUse

HEADING = "Skills. When one fits the task, call the Skill tool with its name before you go on:"
CHARACTERS_PER_TOKEN = 4
SHORTEST_DESCRIPTION = 20


class Shelf:
    def __init__(self, skills: Skills, session: Session) -> None:
        self.skills = skills
        self._session = session
        self._told: set[str] = set(session.file.latest("skills", ()))
        self._touched = set(self._told)
        """Skills whose `paths` no longer hold them back."""
        self._seen: object = None
        self._waiting: list[Skill] = []
        session.seams.opening.append(self._opening)
        session.seams.reminders.append(self._news)
        session.seams.after_call.append(self._after_call)

    @cached_property
    def use(self) -> SkillUse:
        from agent.extensions.skills.use import SkillUse

        return SkillUse(self.skills, self._session)

    def _opening(self) -> str:
        self._told, self._seen = set(), None
        return self._news()

    def _news(self) -> str:
        """Asked before every request, so it has to be free when nothing changed."""
        if self._seen is self.skills.all:
            return ""
        self._seen, session = self.skills.all, self._session
        if not session.toolbox.offers("Skill") or session.workspace.policy.hides("Skill"):
            return ""
        untold = [skill for skill in self.skills.for_model() if skill.name not in self._told]
        self._waiting = [skill for skill in untold if skill.paths and skill.name not in self._touched]
        if not (new := [skill for skill in untold if not skill.paths or skill.name in self._touched]):
            return ""
        self._told.update(skill.name for skill in new)
        session.file.remember("skills", sorted(self._told))
        usual = session.model.info.context_window * CHARACTERS_PER_TOKEN // 100
        return listing(new, session.workspace.number("SLASH_COMMAND_TOOL_CHAR_BUDGET", usual))

    async def _after_call(self, result: Result) -> str:
        await self.skills.discover((*result.read, *result.written), self._session.workspace)
        if self._seen is not self.skills.all:  # A skill that this very call brought in may wait for its file.
            self._waiting = [one for one in self.skills.for_model() if one.paths and one.name not in self._touched]
        if self._waiting and (result.read or result.written):
            paths = [os.path.normpath(path) for path in (*result.read, *result.written)]
            if names := {skill.name for skill in self._waiting if self._concerns(skill, paths)}:
                self._touched |= names
                self._seen = None
        return ""

    def _concerns(self, skill: Skill, paths: list[str]) -> bool:
        from tools.search.patterns import compile_filter

        places = self.skills.config.places
        bases = {str(base) for base in (self._session.workspace.root, places.checkout)}
        bases.update(folder for folder in self.skills.packages.values() if skill.path.is_relative_to(folder))
        try:
            return any(compile_filter(skill.paths, base).fullmatch(path) for base in bases for path in paths)
        except ValueError as error:
            self.skills.warn(f"{skill.path}: a pattern in paths is not valid: {error}.")
            return False


def listing(skills: list[Skill], budget: int) -> str:
    """At most `budget` characters under the heading. The longest descriptions give way first, and names last."""
    room, named = budget, []
    for skill in skills:
        if len(skill.name) + len("- \n") > room:
            break
        room -= len(skill.name) + len("- \n")
        named.append(skill)
    cap = _fair_share([len(skill.description) + len(": ") for skill in named], room) - len(": ")
    lines = [HEADING]
    for skill in named:
        about = skill.description
        if len(about) > cap:
            about = f"{about[: cap - 1]}…" if cap >= SHORTEST_DESCRIPTION else ""
        lines.append(f"- {skill.name}: {about}" if about else f"- {skill.name}")
    if left_out := len(skills) - len(named):
        lines.append(f"{left_out} more do not fit here. The user may name them.")
    return "\n".join(lines)


def _fair_share(lengths: list[int], room: int) -> int:
    """The longest that any may be, for all to fit."""
    for taken, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - taken)):
            return share
        room -= length
    return max(lengths, default=0)
