"""Splits a call into parts, according to its tool's family."""

from __future__ import annotations

import os
from collections.abc import Callable

from permissions import domains, globs, wildcard
from permissions.families import REMOTE_LOOKUPS, TOOLS, ToolFacts, facts_of
from permissions.judge import Findings, Judge
from permissions.rules import Decision, Rule
from permissions.verdict import Json, Part, ShellProfile


class BadInput(ValueError):
    """A field that the verdict depends on is missing or of the wrong type."""


def parts_of(judge: Judge, input: Json, shell: ShellProfile | None) -> list[Part]:
    facts = facts_of(judge.tool) or ToolFacts(asks=True)
    match facts.family:
        case "bash" if not judge.is_shell:
            return _socket(judge, input)
        case "bash":
            from permissions.shell.verdicts import judge_command

            return judge_command(judge, _text(input, "command"), shell)
        case "powershell":
            from permissions.powershell.verdicts import judge_powershell

            return judge_powershell(judge, _text(input, "command"))
        case "read":
            return [judge.file("read", named_path(judge.tool, input, judge.folders.home))]
        case "edit":
            return [judge.file("write", named_path(judge.tool, input, judge.folders.home))]
        case "web":
            return [_fetch(judge, _text(input, "url"))]
        case "agent":
            kind = _text(input, facts.main, "general-purpose")
            found = _by_pattern(judge, judge.tool, lambda rule: _name_matches(rule, kind))
            found.free = "starting a subagent needs no permission; its own calls are judged"
            return [judge.settle("tool", f"Agent({kind})", found)]
        case "skill":
            return [_skill(judge, _text(input, "skill").strip().removeprefix("/"), _text(input, "args", "").strip())]
    return _plain(judge, input, facts)


def _text(input: Json, field: str, default: str | None = None) -> str:
    value = input.get(field)
    if value in (None, "") and default is not None:
        return default
    if not isinstance(value, str):
        raise BadInput(f"its input has no text in {field}")
    return value


def _path(home: os.PathLike[str], written: str) -> str:
    if "\0" in written:
        raise BadInput("its path holds a NUL character")
    return f"{os.fspath(home)}{written[1:]}" if written == "~" or written.startswith("~/") else written


def _by_pattern(judge: Judge, tool: str, fits: Callable[[Rule], bool]) -> Findings:
    def first(behavior: Decision) -> Rule | None:
        return next(filter(fits, judge.book.patterns(tool, behavior)), None)

    return Findings(deny=first("deny"), ask=first("ask"), allow=first("allow"))


def _name_matches(rule: Rule, name: str) -> bool:
    spec = rule.spec or ""
    if rule.is_restriction:
        spec, name = spec.casefold(), name.casefold()
    return wildcard.matches(spec, name)


def named_path(tool: str, input: Json, home: os.PathLike[str]) -> str:
    """The file or folder that a call of a file tool starts from. It may be relative."""
    facts = TOOLS[tool]
    path = _path(home, _text(input, facts.main, "." if facts.main == "path" else None))
    if tool == "Glob":  # Its pattern can lead somewhere else: /etc/*, ../*.
        segments = _path(home, _text(input, "pattern", "")).split("/")[:-1]
        fixed = next((i for i, name in enumerate(segments) if "{" in name or not globs.is_literal(name)), len(segments))
        start = "".join(f"{name}/" for name in segments[:fixed])
        path = os.path.join(path, start, *(name for name in segments[fixed:] if name == ".."))
    return path


def _about_host(judge: Judge, host: str | None) -> Findings:
    if host is None:
        restrictions = [*judge.book.patterns("WebFetch", "deny"), *judge.book.patterns("WebFetch", "ask")]
        unclear = "the host in this URL is unclear"
        return Findings(guard=unclear, guarded=restrictions[0]) if restrictions else Findings(otherwise=unclear)
    return _by_pattern(judge, "WebFetch", lambda rule: domains.matches((rule.spec or "")[len("domain:") :], host))


def _fetch(judge: Judge, url: str) -> Part:
    host = domains.host_of(url)
    found = _about_host(judge, host)
    if host and not found.allow:
        found.offer = f"WebFetch(domain:{f'[{host}]' if ':' in host else host})"
        if host in domains.DOCUMENTATION_HOSTS:
            found.free = "it is a well-known documentation site"
        elif judge.mode == "auto":
            found.free = "auto mode allows fetching pages"
    return judge.settle("fetch", host or url, found)


def _socket(judge: Judge, input: Json) -> list[Part]:
    url = _text(input["ws"] if isinstance(input["ws"], dict) else {}, "url")
    found = _about_host(judge, domains.host_of(url))
    found.protected = "a WebSocket needs approval each time"
    if input.get("command"):
        raise BadInput("its input has both a command and a WebSocket")
    return [judge.settle("fetch", url, found)]


def _skill(judge: Judge, name: str, arguments: str) -> Part:
    def fits(rule: Rule) -> bool:
        spec = (rule.spec or "").removeprefix("/")
        if spec.endswith((" *", ":*")) and wildcard.matches(spec[:-2].rstrip(), name):
            return True
        return wildcard.matches(spec, name) or (bool(arguments) and wildcard.matches(spec, f"{name} {arguments}"))

    found = _by_pattern(judge, "Skill", fits)
    found.offer = f"Skill({wildcard.escape(name)})"
    return judge.settle("tool", f"Skill({name})", found)


def _plain(judge: Judge, input: Json, facts: ToolFacts) -> list[Part]:
    found = Findings(free="" if facts.asks else "this tool needs no permission")
    if judge.tool != "ExitPlanMode" and "*" not in judge.tool:  # Each plan is a new question.
        found.offer = judge.tool
    if judge.tool == "RemoteTrigger" and input.get("action") not in REMOTE_LOOKUPS:
        found.guard = "creating, changing or running a routine always needs approval"
    named = input.get(facts.reads) or []
    files = named if isinstance(named, list) else [named]
    return [
        judge.settle("tool", judge.tool, found),
        *(judge.file("read", _path(judge.folders.home, str(file))) for file in files),
    ]
