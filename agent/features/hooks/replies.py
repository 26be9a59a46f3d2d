"""What a handler's exit code and output mean."""

from __future__ import annotations

import json
import re
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from agent.core.hooks import HookOutcome
from agent.features.hooks.hook import EVENTS, GUARDS, Hook
from agent.text import shorten
from tools.text import Json

NO_REASON = "It gave no reason."
DEFERRED = "It put the call off until later."
DENIAL = r"""(?i)["'](?:decision|permissionDecision|behavior)["']\s*+:\s*+["'](?:deny|block)["']"""
NOT_FOUND = r"(?m)^.*(?:: command not found|: \d+: \S+: not found|: bad interpreter)\b.*"
MOST_FALSE_STARTS = 1000
HARMLESS_SEQUENCES = r"(?:\a|\x1b\](?:[012]|99?|777);[^\x00-\x1f\x7f-\x9f]*+(?:\a|\x1b\\))++"
"""The bell, and those that set the window's title or raise a notification."""


class Reply(Struct):
    """How a handler ended. Every type of handler is made to look like a command."""

    status: int | None = None
    stdout: str = ""
    stderr: str = ""
    failure: str = ""
    """Why it gave no answer, if it gave none."""
    cancelled: bool = False
    """It ran out of time, or was interrupted."""

    def report(self, limit: int) -> Json:
        stdout, stderr = shorten(self.stdout, limit), shorten(self.stderr or self.failure, limit)
        outcome = "cancelled" if self.cancelled else "success" if self.status == 0 else "error"
        texts = {"output": stdout + stderr, "stdout": stdout, "stderr": stderr}
        return texts | {"exit_code": self.status, "outcome": outcome}

    @property
    def terminal_sequence(self) -> str:
        output = _object_in(self.stdout.strip()) if "terminalSequence" in self.stdout else None
        wanted = (output or {}).get("terminalSequence")
        return wanted if isinstance(wanted, str) and re.fullmatch(HARMLESS_SEQUENCES, wanted) else ""


class Opinion(HookOutcome):
    """One handler's part of an outcome."""

    message: str = ""
    """For the user."""
    problem: str = ""


class _Decision(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    updated_input: Json | None = None
    updated_permissions: list[Json] | None = None
    message: str | None = None
    interrupt: bool | None = None


class _Specific(Struct, rename="camel"):
    hook_event_name: str
    additional_context: str | None = None
    permission_decision: Literal["allow", "ask", "defer", "deny"] | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = field(default=None, name="updatedMCPToolOutput")
    decision: _Decision | None = None


class _Output(Struct, rename="camel"):
    go_on: bool | None = field(default=None, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "block"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def opinion_of(hook: Hook, reply: Reply) -> Opinion:
    facts, text = EVENTS[hook.event], reply.stdout.strip()
    raw = _object_in(text)
    found = _amid_text(hook.event, text) if raw is None else _from_json(hook.event, raw)
    opinion = found or Opinion(problem=reply.failure)
    if reply.status == 2:
        _block(hook.event, opinion, reply.stderr.strip() or opinion.blocked)
    elif reply.status and raw is None:
        opinion.problem = f"it exited with {reply.status}. {reply.stderr.strip()}".strip()
    elif hook.event in GUARDS and (missing := re.search(NOT_FOUND, reply.stderr[:10_000])):
        # Without its `jq`, a guard sees an empty command, finds no fault in it and exits with 0.
        opinion.problem = opinion.problem or f"a part of it could not start. {missing[0]}"
    if reply.status == 0 and text and not found:
        if facts.takes_text:
            opinion.context = [text]
        elif hook.event == "WorktreeCreate":
            opinion.extra = {"worktreePath": text.splitlines()[-1].strip()}
        elif text.startswith("{"):
            opinion.problem = "its output starts like JSON, but is not one JSON object."
    if opinion.problem and opinion.blocked is None and _failure_blocks(hook, reply):
        opinion.blocked = f"The hook failed: {opinion.problem}"
    return opinion


def combine(opinions: list[Opinion]) -> HookOutcome:
    """The strictest decision wins. Among replacements, that of the hook declared last does."""
    outcome = HookOutcome()
    outcome.blocked = "\n".join(opinion.blocked for opinion in opinions if opinion.blocked) or None
    outcome.stop = "\n".join(opinion.stop for opinion in opinions if opinion.stop) or None
    for opinion in opinions:
        if outcome.permission != "ask":
            outcome.permission = opinion.permission or outcome.permission
        outcome.input = outcome.input if opinion.input is None else opinion.input
        outcome.output = outcome.output if opinion.output is None else opinion.output
        outcome.context += opinion.context
        outcome.updates += opinion.updates
        outcome.extra |= opinion.extra
    return outcome


def _object_in(text: str) -> Json | None:
    try:
        return json.loads(text, strict=False) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _amid_text(event: str, text: str) -> Opinion | None:
    """What a guard said between banners and log lines. It grants nothing, as it may be an echo of the model's words."""
    facts = EVENTS[event]
    if "{" not in text or event == "WorktreeCreate" or not (facts.blocks or facts.about_tool):
        return None
    if facts.takes_text:  # Context for the model may well quote an example.
        text = "".join(text.split("```")[::2])
    objects, rest = _objects_in(re.sub(r"\x1b\[[\d;]*m", "", text))
    opinions = [_from_json(event, raw) for raw in objects]
    if re.search(DENIAL, rest):  # Most often, quotes in its reason were not escaped.
        opinions.append(Opinion(blocked=text))
    said = combine(opinions)
    asks = said.permission == "ask"
    if facts.takes_text and not (said.blocked or said.stop):
        return None
    opinion = Opinion(blocked=said.blocked, stop=said.stop, permission="ask" if asks else None, context=said.context)
    opinion.message = "\n".join(one.message for one in opinions if one.message)
    if not said.blocked and (said.permission == "allow" or said.input is not None or said.output is not None):
        opinion.problem = "its output is not one JSON object alone, so what it allows or changes does not count."
    return None if opinion == Opinion() else opinion


def _objects_in(text: str) -> tuple[list[Json], str]:
    """The JSON objects in a text, and what is left of it."""
    decoder, objects, rest = json.JSONDecoder(strict=False), [], []
    taken = false_starts = 0
    for start in re.finditer(r'\{\s*+"', text):
        if start.start() >= taken and false_starts < MOST_FALSE_STARTS:  # Each costs as much as the text is long.
            try:
                found, end = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError):
                false_starts += 1
            else:
                objects.append(found)
                rest.append(text[taken : start.start()])
                taken = end
    return objects, "".join(rest) + text[taken:]


def _failure_blocks(hook: Hook, reply: Reply) -> bool:
    facts = EVENTS[hook.event]
    if facts.holds_back or not (facts.blocks or hook.event == "PermissionRequest"):
        return False
    silent_guard = bool(hook.callback) and reply.cancelled and hook.event in ("PreToolUse", "PreSkillShellCommand")
    return hook.handler.on_failure == "block" or hook.event == "WorktreeCreate" or silent_guard


def _block(event: str, opinion: Opinion, reason: str | None) -> None:
    if EVENTS[event].blocks:
        opinion.blocked = reason or NO_REASON
    elif reason:
        opinion.message = f"{opinion.message}\n{event} hook: {reason}".strip()


def _from_json(event: str, raw: Json) -> Opinion:
    try:
        output = msgspec.convert(raw, _Output)
    except msgspec.ValidationError as error:
        return _from_faulty_json(event, raw, str(error))
    specific = output.hook_specific_output
    if specific and specific.hook_event_name != event:
        return _from_faulty_json(event, raw, f"hookEventName is {specific.hook_event_name!r}")
    opinion = Opinion(message=output.system_message or "")
    if not EVENTS[event].shows_message:
        opinion.context = [opinion.message] if opinion.message and event == "DirectoryAdded" else []
        opinion.message = ""
    if output.go_on is False:
        opinion.stop = output.stop_reason or "A hook ended the turn."
    if output.decision == "block":
        _block(event, opinion, output.reason)
    elif output.decision == "approve" and event == "PreToolUse":
        opinion.permission = "allow"
    if specific:
        opinion.extra = raw["hookSpecificOutput"]
        _take_specific(event, specific, opinion)
    elif event in ("PreToolUse", "PreModelSwitch") and "permissionDecision" in raw:
        return _from_faulty_json(event, raw, "permissionDecision belongs inside hookSpecificOutput")
    return opinion


def _take_specific(event: str, specific: _Specific, opinion: Opinion) -> None:
    if context := (specific.additional_context or "").strip():
        if event in ("Stop", "SubagentStop") and not opinion.blocked:
            opinion.blocked = context  # The model can only read it by going on.
        else:
            opinion.context = [context]
    if event in ("PreToolUse", "PreSkillShellCommand", "PreModelSwitch"):
        opinion.input, reason = specific.updated_input, specific.permission_decision_reason
        match specific.permission_decision:
            case "deny":
                opinion.blocked = reason or opinion.blocked or NO_REASON
            case "defer":
                opinion.blocked = opinion.stop = reason or DEFERRED
            case "allow" | "ask" as permission:
                opinion.permission = permission
                opinion.message = opinion.message or (reason if reason and permission == "ask" else "")
    elif event == "PostToolUse":
        output = specific.updated_tool_output
        opinion.output = specific.updated_mcp_output if output is None else output
    elif event == "PermissionRequest" and (decision := specific.decision):
        if decision.behavior == "allow":
            opinion.permission, opinion.input = "allow", decision.updated_input
            opinion.updates = decision.updated_permissions or []
        else:
            opinion.blocked = decision.message or NO_REASON
            opinion.stop = opinion.blocked if decision.interrupt else opinion.stop


def _from_faulty_json(event: str, raw: Json, fault: str) -> Opinion:
    """Output with a fault grants nothing. But a guard that plainly said no must not fail open over its spelling."""
    opinion = Opinion(problem=f"its output is not valid: {fault}.")
    parts = [raw, raw.get("hookSpecificOutput")]
    parts += [part.get("decision") for part in parts if isinstance(part, dict)]
    fields = [(key, value) for part in parts if isinstance(part, dict) for key, value in part.items()]
    words = [str(value).lower() for key, value in fields if key in ("decision", "permissionDecision", "behavior")]
    is_guard = EVENTS[event].about_tool or event in ("PreModelSwitch", "ConfigChange")
    if is_guard and ("deny" in words or "block" in words):
        reasons = (str(value) for key, value in fields if key in ("reason", "permissionDecisionReason", "message"))
        opinion.blocked = next(reasons, "") or NO_REASON
    return opinion
