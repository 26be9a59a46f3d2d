"""Skills and custom commands: the Skill tool for the model, and `/name` for the user."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.core.feature import Command, Feature, Role, Told
from agent.core.session import Session
from agent.features.skills.library import Fork, SkillLibrary
from agent.options import Options
from tools.base import Result
from tools.registry import Offer, lazily
from tools.search.patterns import compile_filter

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.skills.skill import Skill
    from agent.features.skills.use import SkillUse

HEADING = "Skills. When one fits the task, call the Skill tool with its name before you go on:"
CHARACTERS_PER_TOKEN = 4
SHORTEST_DESCRIPTION = 20


class AgentSkills(Feature):
    """The skills as one agent sees them: which it has been told of, and which it is using."""

    def __init__(self, session: Session, library: SkillLibrary, fork: Fork, on_use: Callable[[str], None]) -> None:
        self.library = library
        self._session, self._fork, self._on_use = session, fork, on_use
        self._touched = set(session.file.latest("skills", ()))
        """Skills whose `paths` no longer hold them back."""
        self._seen: object = None
        self._waiting: list[Skill] = []
        self._role: Role | None = None
        self._use: SkillUse | None = None

    def for_subagent(self, child: Session) -> AgentSkills:
        return AgentSkills(child, self.library, self._fork, self._on_use)

    def tools(self) -> list[Offer]:
        make = lazily("agent.features.skills.tool:SkillTool", self.library, self.use)
        return [Offer("Skill", make, deferred=not self.library.for_model())]

    async def use(self, skill: Skill, arguments: str, call_id: str = "") -> str:
        return await self._loaded.run(skill, arguments, call_id)

    @property
    def _loaded(self) -> SkillUse:
        if not self._use:
            from agent.features.skills.use import SkillUse

            self._use = SkillUse(self.library, self._session, self._fork, self._on_use)
        return self._use

    def take_role(self, role: Role) -> None:
        self._role = role

    def opening(self) -> str:
        """The skills that an agent file preloads are text only: they approve no tool and run no command."""
        if not (role := self._role):
            return ""
        usable, texts = {skill.name: skill for skill in self.library.for_model()}, []
        decide = self._session.workspace.policy.decide
        for name in role.skills:
            skill = usable.get(name) or usable.get(f"{role.name.partition(':')[0]}:{name}")
            if not skill or decide("Skill", {"skill": skill.name}, hook="allow").decision != "allow":
                self.library.warn(f"{role.origin}: skipped the skill {name}, which is not there for the model.")
                continue
            body = self._loaded.as_text(skill)
            texts.append(f"The skill {skill.name}, whose files are in {skill.path.parent}\n\n{body}")
        return "\n\n".join(texts)

    def news(self, told: Told) -> str:
        """Asked before every request, so it has to be free when nothing changed."""
        if self._seen is self.library.all and not told.afresh:
            return ""
        self._seen, session = self.library.all, self._session
        if not self.library.all or not session.toolbox.offers("Skill") or session.workspace.policy.hides("Skill"):
            return ""
        skills = self.library.for_model()
        self._waiting = self._held_back()
        ready = {skill.name: skill for skill in skills if not skill.paths or skill.name in self._touched}
        if not (new := [ready[name] for name in told.new("skills", ready)]):
            return ""
        usual = session.model.info.context_window * CHARACTERS_PER_TOKEN // 100
        return listing(new, session.workspace.number("SLASH_COMMAND_TOOL_CHAR_BUDGET", usual))

    async def after_call(self, result: Result) -> str:
        await self.library.discover((*result.read, *result.written), self._session.workspace)
        if self._seen is not self.library.all:  # A skill that this very call brought in may wait for its file.
            self._waiting = self._held_back()
        if self._waiting and (result.read or result.written):
            paths = [os.path.normpath(path) for path in (*result.read, *result.written)]
            if names := {skill.name for skill in self._waiting if self._concerns(skill, paths)}:
                self._touched |= names
                self._seen = None
        return ""

    async def after_turn(self) -> None:
        if self._use:
            self._use.end_turn()

    async def close(self) -> None:
        await self.after_turn()

    def _held_back(self) -> list[Skill]:
        return [skill for skill in self.library.for_model() if skill.paths and skill.name not in self._touched]

    def _concerns(self, skill: Skill, paths: list[str]) -> bool:
        places = self.library.config.places
        bases = {str(base) for base in (self._session.workspace.root, places.checkout)}
        bases.update(folder for folder in self.library.packages.values() if skill.path.is_relative_to(folder))
        try:
            return any(compile_filter(skill.paths, base).fullmatch(path) for base in bases for path in paths)
        except ValueError as error:
            self.library.warn(f"{skill.path}: a pattern in paths is not valid: {error}.")
            return False


class SessionSkills(AgentSkills):
    """The main agent's, which also keep the library in step with the disk, and give the user their commands."""

    def __init__(
        self,
        session: Session,
        options: Options,
        plugins: Sequence[Plugin],
        fork: Fork,
        on_use: Callable[[str], None],
        unreviewed: Callable[[], set[Path]],
    ) -> None:
        library = SkillLibrary(session.config, plugins, session.warn, bare=options.bare, unreviewed=unreviewed)
        super().__init__(session, library, fork, on_use)
        self._is_off = options.disable_slash_commands
        if self._is_off:
            library.only = ()
        self._follows_files = not options.is_lone_prompt
        if packages := session.file.latest("skill_packages", {}, dict[str, str]):
            library.packages |= packages
            library.refresh()

    def commands(self) -> Iterator[Command]:
        for name, skill in self.library.all.items():
            if skill.for_user and not self._is_off:
                source = f"{skill.scope}Settings" if skill.scope in ("user", "project") else skill.scope
                yield Command(
                    name, skill.description, partial(self.use, skill), skill.argument_hint, skill.aliases, source
                )

    async def follow_plugins(self) -> None:
        self.library.refresh()

    def refresh_commands(self) -> None:
        if self._follows_files:
            self.library.refresh()

    async def before_turn(self) -> None:
        self.refresh_commands()

    async def after_call(self, result: Result) -> str:
        await super().after_call(result)
        file, packages = self._session.file, self.library.packages
        if packages != file.latest("skill_packages", {}):
            file.remember("skill_packages", dict(packages))
        return ""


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
