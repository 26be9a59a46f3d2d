"""Using a skill: its instructions are made, and for the rest of the turn its rules and model apply."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.core.dispatch import Dispatcher
from agent.core.events import Event
from agent.core.hooks import DeclaredHooks, HookOrigin, PreSkillShellCommand
from agent.core.host import Answer, Approval, Host
from agent.core.session import Session
from agent.definitions.front_matter import SHELL_COMMAND
from agent.definitions.variables import REFERENCE, fill, quoted
from agent.features.skills.library import Fork, SkillLibrary
from agent.features.skills.skill import Skill
from agent.model.catalogue import EFFORTS, Effort
from agent.text import new_uuid
from permissions import Decision, Rule, RuleError, Source, parse_rule
from tools.text import Json

_NUMBER = r"\d{1,9}+(?![A-Za-z0-9_]|[.,]\d)"
"""Not the start of `2,500` or `0.75`."""
_PRICE = (
    r"(?i)\b(?:fee|cost|price|charge|balance|budget|refund|spend|pay|amount|total|worth)s?"
    r"(?: (?:is|are|of|over|under|above|below|at|least|most|more|less|than|up|to|only|about|from)){0,4}"
    r" \$\d(?:[-\u2013]\$\d)?"
    r"|\$\d(?:[-\u2013]\$\d)?(?: (?:each|per|[mb]illion|USD)\b|/(?:mo|month|year|day|hour|user|seat)(?![\w/.-]\w))"
)
"""A small sum, which only the words around it tell from a placeholder."""
_AWK_PROGRAM = r"""\b[gm]?awk(?:[ \t]++(?:-F[ \t]*+\S++|-v[ \t]*+\S++))*+[ \t]++'[^']*+'"""
_FENCE = r"(?m)^[ \t]*```(?P<language>.*)\n(?:(?![ \t]*```).*+\n)*+[ \t]*```"
_FOR_ARGUMENTS = ("", "!", "bash", "sh", "shell", "zsh", "console", "text", "markdown", "md")
"""The languages of fences in which people do write placeholders."""

SHELL_IS_OFF = "[not run: the setting disableSkillShellExecution is on]"


class Piece(Struct):
    text: str
    is_command: bool = False


class Template:
    def __init__(
        self, arguments: str, names: list[str], variables: dict[str, str], plain_only: bool = False, hint: str = ""
    ) -> None:
        """`plain_only` is for a shell whose quoting is not that of sh. `hint` is the skill's `argument-hint`."""
        self._plain_only = plain_only
        self._raw = arguments.strip()
        self._words = _words(self._raw)
        self._names = names
        self._variables = variables
        self._declared = max(len(names), len(re.findall(r"\[[^]]*+]|<[^>]*+>|\S+", hint)))
        self._highest = 0
        """A bare `$N` above it is a price."""
        self._used: set[int] = set()
        named = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        self._placeholder = re.compile(
            r"(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,9})\]|(?P<all>ARGUMENTS)(?![A-Za-z0-9_])"
            rf"|(?P<digit>{_NUMBER}|(?<=\\\$)\d)|(?P<name>{named})(?![A-Za-z0-9_]))|{REFERENCE}"
        )

    def pieces(self, body: str) -> list[Piece]:
        """Raises UserError if an argument cannot be put into a command safely."""
        pieces, position = [], 0
        self._highest = self._highest_number(body)
        for found in re.finditer(SHELL_COMMAND, body):
            command = (found[1] or found[2] or "").strip()
            pieces += [Piece(self._fill(body[position : found.start()], False)), Piece(self._fill(command, True), True)]
            position = found.end()
        pieces.append(Piece(self._fill(body[position:], False)))
        # Where nothing is declared, `$1` may have been a price after all, so no word of the arguments may go missing.
        if self._raw and not (self._used and (self._declared or len(self._used) == len(self._words))):
            pieces.append(Piece(f"\n\nARGUMENTS: {self._raw}"))
        return [piece for piece in pieces if piece.text]

    def _highest_number(self, body: str) -> int:
        """Arguments are numbered without gaps, from zero or from one, or else they are declared."""
        numbers = {int(found["index"] or found["digit"] or 0) for found in self._found_in(body) if not found["escape"]}
        highest = self._declared
        while highest + 1 in numbers:
            highest += 1
        return highest

    def _found_in(self, text: str, is_command: bool = True) -> Iterator[re.Match[str]]:
        """The placeholders. In awk, SQL or a shell function, `$1` belongs to the code."""
        code = list(re.finditer(_AWK_PROGRAM, text))
        if not self._declared:
            fences = re.finditer(_FENCE, text)
            code += [one for one in fences if one["language"].strip().lower() not in _FOR_ARGUMENTS or "() {" in one[0]]
            code += () if is_command else re.finditer(_PRICE, text)
        own = {part.start() + sign.start() for part in code for sign in re.finditer(r"\$", part[0])}
        return (found for found in self._placeholder.finditer(text) if not (found["digit"] and found.start() in own))

    def _fill(self, text: str, is_command: bool) -> str:
        parts, position = [], 0
        for found in self._found_in(text, is_command):
            parts.append(text[position : found.start()])
            position = found.end()
            if found["escape"]:
                parts.append(found[0] if is_command else found[0][1:])
            elif (value := self._value(found)) is None:
                parts.append(found[0])
            elif is_command:
                words = self._words if found["all"] else [value] if value else []
                parts.append(quoted(value, words, after="".join(parts), plain_only=self._plain_only))
            else:
                parts.append(value)
        return "".join(parts) + text[position:]

    def _value(self, found: re.Match[str]) -> str | None:
        """None leaves the placeholder as it is."""
        if found[0].startswith("${"):
            return None if (value := fill(found[0], self._variables)) == found[0] else value
        if found["all"]:
            self._used.update(range(len(self._words)))
            return self._raw
        index = self._names.index(found["name"]) if found["name"] else int(found["index"] or found["digit"])
        if index >= len(self._words) or (found["digit"] and index > self._highest):
            return "" if found["name"] else None
        self._used.add(index)
        return self._words[index]


def has_commands(body: str) -> bool:
    return re.search(SHELL_COMMAND, body) is not None


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # Prose, with an apostrophe in it.
        return text.split()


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
    def __init__(self, skills: SkillLibrary, session: Session, fork: Fork, on_use: Callable[[str], None]) -> None:
        self._skills = skills
        self._session = session
        self._fork = fork
        self._on_use = on_use
        self._policy = session.workspace.policy
        self._this_turn = ExitStack()
        self._hooked: set[str] = set()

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
        self._apply_rules(skill, effects)
        text = await self._instructions(skill, arguments, call_id)
        self._add_hooks(skill)
        self._on_use(skill.name)
        if skill.trusted and not skill.is_command and skill.path.parent not in self._policy.free_reads:
            self._policy.free_reads.append(skill.path.parent)
        if skill.forks:
            report = await self._fork(self._session, _assignment(skill, text, self._model_of(skill)), call_id)
            return f"The skill {skill.name} has run in a subagent, which reports:\n\n{report}"
        self._apply_model(skill, effects)
        self._this_turn.enter_context(effects.pop_all())
        return text

    def end_turn(self) -> None:
        self._this_turn.close()

    def as_text(self, skill: Skill) -> str:
        return fill(skill.document.body.strip(), self._variables(skill))

    def _variables(self, skill: Skill) -> dict[str, str]:
        session = self._session
        return {
            "CLAUDE_SKILL_DIR": str(skill.path.parent),
            "CLAUDE_PROJECT_DIR": str(self._skills.config.places.project_dir),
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
                if behavior == "deny":  # Going on without a restriction would allow more than its author meant to.
                    raise UserError(f"{skill.path}: {text} in disallowed-tools is not a rule: {error}.") from None
                self._skills.warn(f"{skill.path}: skipped {text} in allowed-tools: {error}.")
        return rules

    def _model_of(self, skill: Skill) -> str:
        if skill.trusted or not self._skills.config.may_name_provider(skill.model):
            return skill.model
        self._skills.warn(f"{skill.path}: its model counts only in a trusted project. See --trust.")
        return ""

    def _apply_model(self, skill: Skill, effects: ExitStack) -> None:
        if not ((name := self._model_of(skill)) or skill.effort):
            return
        session, usual = self._session, self._session.model
        model = usual.sibling_or_self(name) if name else usual
        if skill.effort:
            model = replace(model, tuning=replace(model.tuning, effort=cast("Effort", skill.effort)))
        session.model = model

        def restore() -> None:
            """If the user or a fallback has picked another model since, that one stays."""
            session.model = usual if session.model is model else replace(session.model, tuning=usual.tuning)

        effects.callback(restore)

    def _add_hooks(self, skill: Skill) -> None:
        if skill.scope not in ("managed", "plugin") and self._skills.config.locks("hooks"):
            return
        if "hooks" in skill.document and skill.trusted and skill.name not in self._hooked:
            scope = "managed" if skill.scope == "managed" else "skill"
            variables = {"CLAUDE_SKILL_DIR": str(skill.path.parent), **skill.variables}
            events = skill.document.value("hooks", Any, {})
            self._session.hooks.declare(DeclaredHooks(events, HookOrigin(scope, str(skill.path), variables)))
            self._hooked.add(skill.name)

    async def _instructions(self, skill: Skill, arguments: str, call_id: str) -> str:
        names, hint = skill.argument_names, skill.argument_hint
        template = Template(arguments, names, self._variables(skill), _is_powershell(skill), hint)
        parts = [] if skill.is_command else [f"The skill {skill.name}, whose files are in {skill.path.parent}\n\n"]
        for piece in template.pieces(skill.document.body.strip()):
            parts.append(await self._output(skill, piece.text, call_id) if piece.is_command else piece.text)
        return "".join(parts)

    async def _output(self, skill: Skill, command: str, call_id: str) -> str:
        if skill.scope != "managed" and self._skills.config.get("disableSkillShellExecution", bool, False):
            return SHELL_IS_OFF
        session = self._session
        gate = replace(session.gate, host=_Unattended(session.host), one_question=asyncio.Lock())
        tool = "PowerShell" if _is_powershell(skill) else "Bash"
        call = tool, {"command": command}, f"local_{new_uuid()}"
        event = PreSkillShellCommand(*call, skill.name, skill.scope, "claude" if call_id else "user")
        said = await session.hooks.fire(event)
        if said.blocked is not None or said.stop is not None or said.permission == "ask" or said.input is not None:
            raise UserError(f"a hook refused its command `{command}`. {said.blocked or said.stop or ''}".strip())
        handled = await Dispatcher(session.toolbox, gate).run(tool, {"command": command})
        if handled.denied:
            raise UserError(f"`{command}` is not allowed by its allowed-tools or your rules. {handled.result.text}")
        if handled.result.is_error or handled.stop is not None:
            raise UserError(f"`{command}` failed. {handled.stop or handled.result.text}")
        return "\n".join([handled.result.text.strip("\n"), *handled.result.notes])


def _is_powershell(skill: Skill) -> bool:
    return skill.document.text("shell").lower() == "powershell"


def _assignment(skill: Skill, text: str, model: str) -> Json:
    """For `context: fork`."""
    fields = {
        "description": skill.name,
        "prompt": text.strip() or skill.description or skill.name,
        "subagent_type": skill.document.text("agent"),
        "model": model,
        "effort": skill.effort,
        "run_in_background": skill.document.flag("background"),
    }
    return {name: value for name, value in fields.items() if value}
