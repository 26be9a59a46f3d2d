"""Using a skill: its instructions are made, and for the rest of the turn its rules and model apply."""

from __future__ import annotations

import asyncio
from contextlib import ExitStack
from typing import Any, cast

from msgspec.structs import replace

from agent.core.dispatch import Dispatcher
from agent.core.events import Event
from agent.core.host import Answer, Approval, Host
from agent.core.session import Session
from agent.errors import UserError
from agent.extensions.hooks.live import AgentHooks
from agent.extensions.skills.library import Skills
from agent.extensions.skills.skill import Skill
from agent.extensions.skills.template import Template, has_commands
from agent.extensions.variables import fill
from agent.model.catalogue import EFFORTS
from agent.model.request import Effort
from permissions import Decision, Rule, RuleError, Source, parse_rule

SHELL_IS_OFF = "[not run: the setting disableSkillShellExecution is on]"


class _Unattended:
    """Shows what the real host would, but can approve nothing."""

    can_ask = False
    watches_output = False

    def __init__(self, host: Host) -> None:
        self._host = host

    def show(self, event: Event) -> None:
        self._host.show(event)

    async def approve(self, approval: Approval) -> Answer:
        return Answer(allow=False)


class SkillUse:
    def __init__(self, skills: Skills, session: Session) -> None:
        self._skills = skills
        self._session = session
        self._policy = session.workspace.policy
        self._this_turn = ExitStack()
        self._hooked: set[str] = set()
        session.seams.after_turn.append(self._end_turn)
        session.workspace.cleanup.callback(self._this_turn.close)

    async def run(self, skill: Skill, arguments: str, call_id: str = "") -> str:
        """The instructions, or for a forked skill its report. After a UserError nothing of the skill applies."""
        try:
            with ExitStack() as effects:
                return await self._run(skill, arguments, call_id, effects)
        except UserError as error:
            raise UserError(f"The skill {skill.name} cannot be used: {error}") from None

    async def _run(self, skill: Skill, arguments: str, call_id: str, effects: ExitStack) -> str:
        if skill.effort not in (*EFFORTS, ""):
            raise UserError(f"{skill.path}: effort must be one of {', '.join(EFFORTS)}.")
        if not skill.trusted and has_commands(skill.document.body.strip()):
            raise UserError("it runs commands, and this project is not trusted. See --trust.")
        if skill.forks and not self._skills.fork:
            raise UserError("`context: fork` needs subagents, which are not available here.")
        self._apply_rules(skill, effects)
        text = await self._instructions(skill, arguments)
        self._add_hooks(skill)
        self._skills.on_use(skill.name)
        if skill.trusted and not skill.is_command and skill.path.parent not in self._policy.free_reads:
            self._policy.free_reads.append(skill.path.parent)
        if skill.forks and self._skills.fork:
            report = await self._skills.fork(self._session, skill, text, call_id)
            return f"The skill {skill.name} has run in a subagent, which reports:\n\n{report}"
        self._apply_model(skill, effects)
        self._this_turn.enter_context(effects.pop_all())
        return text

    async def _end_turn(self) -> None:
        self._this_turn.close()

    def _variables(self, skill: Skill) -> dict[str, str]:
        session = self._session
        return {
            "CLAUDE_SKILL_DIR": str(skill.path.parent),
            "CLAUDE_PROJECT_DIR": str(self._skills.config.places.launch),
            "CLAUDE_SESSION_ID": session.workspace.env.get("CLAUDE_CODE_SESSION_ID", session.file.id),
            "CLAUDE_EFFORT": skill.effort or session.model.tuning.effort or "auto",
            **skill.variables,
        }

    def _apply_rules(self, skill: Skill, effects: ExitStack) -> None:
        grants = [] if self._skills.config.managed_rules_only else skill.allowed_tools
        rules = self._parse(skill, skill.disallowed_tools, "deny") + self._parse(skill, grants, "allow")
        if not rules:
            return
        if skill.disallowed_tools:  # The conversation's tools are settled at its start, and must outlast this turn.
            self._session.context.catch_up()
        policy = self._policy
        policy.set_rules([*policy.rules, *rules])
        effects.callback(lambda: policy.set_rules(r for r in policy.rules if all(r is not ours for ours in rules)))

    def _parse(self, skill: Skill, texts: list[str], behavior: Decision) -> list[Rule]:
        rules, source = [], Source("session", skill.path, self._skills.config.places.launch)
        for text in texts:
            try:
                rules.append(parse_rule(fill(text, self._variables(skill)), behavior, source))
            except RuleError as error:
                if behavior == "deny":  # Going on without a limit would allow more than its author meant to.
                    raise UserError(f"{skill.path}: {text} in disallowed-tools is not a rule: {error}.") from None
                self._skills.warn(f"{skill.path}: skipped {text} in allowed-tools: {error}.")
        return rules

    def _apply_model(self, skill: Skill, effects: ExitStack) -> None:
        if not (skill.model or skill.effort):
            return
        session, usual = self._session, self._session.model
        model = usual.sibling(skill.model) if skill.model else usual
        if model.provider.ledger.budget and usual.info.price and not model.info.price:
            raise UserError(f"the budget cannot be kept, because the price of {model.info.id} is not known.")
        if skill.effort:
            model = replace(model, tuning=replace(model.tuning, effort=cast("Effort", skill.effort)))
        session.model = model

        def restore() -> None:
            """If the user or a fallback has picked another model since, that one stays."""
            session.model = usual if session.model is model else replace(session.model, tuning=usual.tuning)

        effects.callback(restore)

    def _add_hooks(self, skill: Skill) -> None:
        hooks = self._session.seams.hooks
        if (
            "hooks" in skill.document
            and skill.trusted
            and skill.name not in self._hooked
            and isinstance(hooks, AgentHooks)
        ):
            from agent.extensions.hooks.hook import Origin, parse_hooks

            scope = "managed" if skill.scope == "managed" else "skill"
            origin = Origin(scope, str(skill.path), {"CLAUDE_SKILL_DIR": str(skill.path.parent), **skill.variables})
            hooks.table.extend(parse_hooks(skill.document.value("hooks", Any, {}), origin, self._skills.warn))
            self._hooked.add(skill.name)

    async def _instructions(self, skill: Skill, arguments: str) -> str:
        names, hint = skill.argument_names, skill.argument_hint
        template = Template(arguments, names, self._variables(skill), _is_powershell(skill), hint)
        parts = [] if skill.is_command else [f"The skill {skill.name}, whose files are in {skill.path.parent}\n\n"]
        for piece in template.pieces(skill.document.body.strip()):
            parts.append(await self._output(skill, piece.text) if piece.is_command else piece.text)
        return "".join(parts)

    async def _output(self, skill: Skill, command: str) -> str:
        if skill.scope != "managed" and self._skills.config.get("disableSkillShellExecution", bool, False):
            return SHELL_IS_OFF
        session = self._session
        gate = replace(session.dispatcher.gate, host=_Unattended(session.host), one_question=asyncio.Lock())
        tool = "PowerShell" if _is_powershell(skill) else "Bash"
        handled = await Dispatcher(session.toolbox, gate).run(tool, {"command": command})
        if handled.denied:
            raise UserError(f"`{command}` is not allowed by its allowed-tools or your rules. {handled.result.text}")
        if handled.result.is_error or handled.stop is not None:
            raise UserError(f"`{command}` failed. {handled.stop or handled.result.text}")
        return "\n".join([handled.result.text.strip("\n"), *handled.result.notes])


def _is_powershell(skill: Skill) -> bool:
    return skill.document.text("shell").lower() == "powershell"
