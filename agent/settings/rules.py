"""The permission rules, directories and mode that a layer of settings gives."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.settings.files import line_of
from agent.settings.layers import NOTES, Layer
from agent.settings.places import Places, locate
from permissions import MODES, Decision, Mode, Policy, Rule, RuleError, Source, parse_rule
from permissions.families import facts_of
from permissions.secrets import looks_secret
from tools.text import Json

BEHAVIORS: tuple[Decision, ...] = ("deny", "ask", "allow")


def input_for(tool: str, text: str) -> Json | None:
    """The input that `Tool(text)` stands for. None if the tool has no main field."""
    if tool == "WebFetch":
        return {"url": f"https://{text.removeprefix('domain:')}" if "://" not in text else text}
    if tool == "Skill":
        return dict(zip(("skill", "args"), text.split(maxsplit=1), strict=False))
    if tool == "WebSearch":
        return {"query": text}
    facts = facts_of(tool)
    return {facts.main: text} if facts and facts.main else None


def check_examples(rule: Rule, match: list[str | Json], not_match: list[str | Json], places: Places) -> None:
    # An ask can also come from a guard, or from no rule at all. A denial can only come from a match.
    tested = replace(rule, behavior="deny") if rule.is_restriction else rule
    policy = Policy([tested], root=places.launch, home=places.home, project=places.checkout)
    for example in match:
        if policy.decide(rule.tool, _input(rule, example)).decision != tested.behavior:
            raise RuleError(f"it does not match its example {example!r}")
    for example in not_match:
        verdict = policy.decide(rule.tool, _input(rule, example))
        if verdict.decision == tested.behavior and any(part.rule for part in verdict.parts):
            raise RuleError(f"it matches its example {example!r}")


def _input(rule: Rule, example: str | Json) -> Json:
    input = input_for(rule.tool, example) if isinstance(example, str) else example
    if input is None:
        raise RuleError(f"write its example {example!r} as an object, the tool's input")
    return input


class Note(Struct, forbid_unknown_fields=True):
    """Why a rule is there, and calls that it must and must not match."""

    reason: str = ""
    match: list[str | Json] = []
    not_match: list[str | Json] = []


class Skipped(Struct):
    """An allow rule that is not in force."""

    path: Path | None
    text: str
    cause: str

    def __str__(self) -> str:
        text = "that holds a secret" if looks_secret(self.text) else self.text[:200]
        return f"{_where(self.path, self.text, 'allow')}: skipped the allow rule {text}: {self.cause}"


def check_spelling(layer: Layer) -> None:
    """An unknown key is ignored, but a restriction under a nearly right one must not vanish unseen."""
    for names, data in ((("permissions",), layer.data), (("deny", "ask"), layer.read("permissions", dict) or {})):
        for key in data:
            if key not in names and (meant := key.strip().lower()) in names:
                raise UserError(f'{layer.where(key)}: write "{key}" as "{meant}", or its rules would be ignored.')
    for key in ("deny", "ask"):
        layer.read(f"permissions.{key}", list[str])
        if layer.data.get(key):
            raise UserError(f'{layer.where(key)}: move "{key}" inside "permissions", or its rules would be ignored.')


def source_of(layer: Layer, places: Places) -> Source:
    if layer.path is None or layer.scope == "local":
        anchor = places.launch
    elif layer.scope == "project":
        anchor = places.checkout if places.config_root else layer.path.parents[1]
    else:
        anchor = places.checkout if layer.scope == "managed" else layer.path.parent
    return Source(layer.scope, layer.path, anchor)


def rules_of(layer: Layer, places: Places, skipped: list[Skipped]) -> list[Rule]:
    """A bad allow rule is skipped with a warning. A bad restriction is an error: without it more would be allowed."""
    source = source_of(layer, places)
    notes: dict[str, Note] = layer.read(NOTES, dict[str, Note]) or {}
    rules = []
    for behavior in BEHAVIORS:
        for text in layer.read(f"permissions.{behavior}", list) or []:
            try:
                rules.append(_rule(text, behavior, source, notes, places))
            except RuleError as error:
                skipped.append(_refuse(behavior, str(text), layer.path, error))
    return rules


def rules_from_flags(texts: Iterable[str], behavior: Decision, places: Places, skipped: list[Skipped]) -> list[Rule]:
    rules = []
    for text in texts:
        try:
            rules.append(parse_rule(text, behavior, Source("flag", None, places.launch)))
        except RuleError as error:
            skipped.append(_refuse(behavior, text, None, error))
    return rules


def _refuse(behavior: Decision, text: str, path: Path | None, error: RuleError) -> Skipped:
    if behavior != "allow":
        raise UserError(f"{_where(path, text, behavior)}: cannot use the {behavior} rule {text[:200]}: {error}")
    return Skipped(path, text, str(error))


def _where(path: Path | None, text: str, behavior: Decision) -> str:
    line = line_of(path, text, behavior)
    return f"{path}:{line}" if line else str(path or "command line")


def _rule(text: Any, behavior: Decision, source: Source, notes: dict[str, Note], places: Places) -> Rule:
    if not isinstance(text, str):
        raise RuleError("a rule is a string")
    note = notes.get(text)
    rule = parse_rule(text, behavior, source, note.reason if note else "")
    if note and (note.match or note.not_match):
        check_examples(rule, note.match, note.not_match, places)
    return rule


def directories_of(layer: Layer, places: Places) -> list[Path]:
    base = layer.path.parents[1] if layer.path and layer.scope in ("project", "local") else places.launch
    texts = layer.read("permissions.additionalDirectories", list[str]) or []
    return [directory(text, base, places) for text in texts if text]


def directory(text: str, base: Path, places: Places) -> Path:
    try:
        return locate(text, base, places.home).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(f"Cannot use the directory {text!r}: {error}") from None


def parse_mode(name: object) -> Mode:
    if name == "manual":
        return "default"
    if name not in MODES:
        raise UserError(f"Unknown permission mode {name!r}. Choose from {', '.join(MODES)}.")
    return name
