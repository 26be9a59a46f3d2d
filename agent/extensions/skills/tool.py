"""The Skill tool."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from agent.core import in_use
from agent.errors import UserError
from tools.base import Access, Call, Result, Tool, ToolError
from tools.display import Display, Text

if TYPE_CHECKING:
    from agent.extensions.skills.library import Skills
    from agent.extensions.skills.skill import Skill
    from tools.workspace import Workspace

MOST_NAMED = 100


class SkillInput(Struct):
    skill: str
    args: str | None = None


class SkillTool(Tool[SkillInput]):
    name = "Skill"
    description = (
        "Load a skill by its listed name. Its instructions follow the result: carry them out. "
        "Do not load one whose instructions are already in the conversation."
    )
    input = SkillInput

    def __init__(self, workspace: Workspace, skills: Skills) -> None:
        super().__init__(workspace)
        self._skills = skills

    def label(self, args: SkillInput) -> str:
        return f"{args.skill} {args.args or ''}".strip()

    async def access(self, args: SkillInput) -> Access:
        skill = self._find(args)
        return Access({"skill": skill.name, "args": args.args or ""}, harmless=not skill.allowed_tools)

    async def preview(self, args: SkillInput) -> Display:
        skill = self._find(args)
        grants = f"\nFor this turn it allows: {', '.join(skill.allowed_tools)}" if skill.allowed_tools else ""
        return Text(f"{skill.description}\nFrom {self.workspace.shown(skill.path)}{grants}")

    async def run(self, args: SkillInput, call: Call) -> Result:
        skill = self._find(args)
        if not (shelf := self._skills.shelves.get(self.workspace)):
            raise ToolError("This agent cannot use skills.")
        try:
            text = await shelf.use.run(skill, args.args or "", call.id)
        except UserError as error:
            raise ToolError(str(error)) from None
        data = {"success": True, "commandName": skill.name}
        if skill.forks:
            return Result(text, data | {"status": "forked"})
        in_use.record(self.workspace, skill.name, text)
        return Result(f"Loaded the skill {skill.name}. Its instructions follow.", data, notes=[text])

    def _find(self, args: SkillInput) -> Skill:
        name, usable = args.skill.strip().removeprefix("/"), self._skills.for_model()
        exact = [skill for skill in usable if skill.name == name]
        if name in self._skills.all and not exact:
            raise ToolError(f"Only the user can start the skill {name}. Do not do its work by other means.")
        found = exact or [skill for skill in usable if skill.name.endswith(f":{name}")]
        if len(found) != 1:
            names = ", ".join(skill.name for skill in (found or usable)[:MOST_NAMED])
            raise ToolError(
                f"There is no skill named {name}. " + (f"Choose from: {names}." if names else "None is set up.")
            )
        return found[0]
