"""The Skill tool."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from agent import UserError
from agent.core.compaction import record_instructions
from tools.base import Access, Call, Result, ToolError
from tools.display import Display, Text
from tools.tool import Tool

if TYPE_CHECKING:
    from agent.features.skills.library import SkillLibrary
    from agent.features.skills.skill import Skill
    from tools.workspace import Workspace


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

    def __init__(
        self, workspace: Workspace, skills: SkillLibrary, use: Callable[[Skill, str, str], Awaitable[str]]
    ) -> None:
        super().__init__(workspace)
        self._skills = skills
        self._use = use

    def label(self, args: SkillInput) -> str:
        return f"{args.skill} {args.args or ''}".strip()

    async def access(self, args: SkillInput) -> Access:
        return self._skills.access(args.skill, args.args or "")

    async def preview(self, args: SkillInput) -> Display:
        skill = self._skills.find(args.skill)
        grants = f"\nFor this turn it allows: {', '.join(skill.allowed_tools)}" if skill.allowed_tools else ""
        return Text(f"{skill.description}\nFrom {self.workspace.shown(skill.path)}{grants}")

    async def run(self, args: SkillInput, call: Call) -> Result:
        skill = self._skills.find(args.skill)
        try:
            text = await self._use(skill, args.args or "", call.id)
        except UserError as error:
            raise ToolError(str(error)) from None
        data = {"success": True, "commandName": skill.name}
        if skill.forks:
            return Result(text, data | {"status": "forked"})
        record_instructions(self.workspace, skill.name, text)
        return Result(f"Loaded the skill {skill.name}. Its instructions follow.", data, notes=[text])
