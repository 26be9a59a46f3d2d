"""`audit`: which denies never held, which rules would remove most prompts, and what the sandbox would save."""

from __future__ import annotations

import os
import re
import sys
import termios
import tty
from argparse import Namespace
from collections.abc import Iterator

from agent import UserError
from agent.cli.permissions.evaluator import Call, Evaluator
from agent.cli.permissions.past_calls import PastCall, PastCalls, all_sessions, project_sessions
from agent.cli.permissions.screen import warn
from agent.cli.permissions.suggestions import Advisor
from agent.render.audit import audit_screen
from agent.render.console import output_columns, plain, show
from agent.render.lines import BOLD
from agent.settings.audit import Audit, Breach, DeadRule, Destination
from agent.settings.load import Config
from permissions import Policy, Rule, wildcard
from permissions.lint import lint, shown

NEWEST_CALLS = 1000
_MOST_RULES = 5
_MOST_EXAMPLES = 10


def audit(evaluator: Evaluator, args: Namespace) -> int:
    if args.calls < 1:
        raise UserError("--calls must be 1 or more.")
    config, screen = evaluator.config, evaluator.screen
    found = _examine(evaluator, args.all, args.calls)
    screen.report(found, audit_screen(found, output_columns()))
    if not found.additions:
        return 0
    if args.save or (not screen.as_json and _agrees(found.offer(config))):
        notes = found.save(config)
        for note in notes:
            warn(note.removesuffix(" The change lasts until exit."))
        if not notes and not screen.as_json:
            show(plain(f"Added {found.offer(config)}."))
        return int(bool(notes))
    return 0


def _agrees(offer: str) -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        show("", plain(f"--save adds {offer}."))
        return False
    modes = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSAFLUSH)  # What was typed before the screen appeared is no answer.
        show("", plain(f"Press y to add {offer}, or another key to leave.", BOLD))
        return os.read(sys.stdin.fileno(), 64) in (b"y", b"Y")
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, modes)


def _examine(evaluator: Evaluator, everywhere: bool, most: int) -> Audit:
    config = evaluator.config
    policy, places = config.policy, config.places
    dead = list(_dead_denies(config))
    denies = sum(rule.behavior == "deny" for rule in policy.rules)
    sessions = [] if everywhere else project_sessions(places)
    if everywhere := not sessions:
        sessions = all_sessions(places)
    rules, mode = policy.rules, policy.mode
    if everywhere:  # This project's rules did not hold in the others.
        policy.set_rules(rule for rule in rules if rule.source.scope not in ("project", "local"))
    policy.mode = "acceptEdits" if mode == "acceptEdits" else "default"
    try:
        past = PastCalls(sessions, places, policy, most)
        advisor = Advisor(evaluator, past, path_rules=not everywhere)
        breaches = _breaches(advisor)
        suggestions = advisor.choose(_MOST_RULES)
        for suggestion in suggestions:
            suggestion.example = _without_tool(suggestion.example)
        prompts = sum(one.times for one in advisor.asking)
        boxed = past.policies(policy.fork(mode="auto"))
        in_sandbox = sum(one.times for one in advisor.asking if _asks_in_sandbox(one.call, boxed[one.root]))
    finally:
        policy.set_rules(rules)
        policy.mode = mode
    bare = Policy(root=places.launch, home=places.home, mode="auto")
    return Audit(
        calls=past.total,
        transcripts=len(past.files),
        all_projects=everywhere,
        is_partial=past.is_partial,
        denies=denies,
        breaches=breaches,
        dead=dead,
        suggestions=suggestions,
        prompts=prompts,
        prompts_with_rules=prompts - sum(suggestion.prompts_removed for suggestion in suggestions),
        prompts_in_sandbox=in_sandbox,
        sandbox_works=bool(prompts) and evaluator.decide(Call("Bash", {"command": "make"}), bare).decision == "allow",
    )


def _asks_in_sandbox(call: Call, policy: Policy) -> bool:
    confined = not call.input.get("dangerouslyDisableSandbox")
    return policy.decide(call.tool, call.input, cwd=call.cwd, sandboxed=confined).decision == "ask"


def _breaches(advisor: Advisor) -> list[Breach]:
    found: dict[str, Breach] = {}
    for one, verdict in sorted(advisor.denied, key=lambda denied: -denied[0].ran):
        rules = (part.rule for part in verdict.parts if part.decision == "deny" and part.rule)
        for rule in dict.fromkeys(rules) if one.ran else ():
            if rule.behavior == "deny" and not _came_later(rule, one):
                breach = found.setdefault(rule.text, Breach(shown(rule.text), 0, []))
                breach.times += one.ran
                breach.calls = [*breach.calls, _without_tool(one.call.label)][:_MOST_EXAMPLES]
    return sorted(found.values(), key=lambda breach: -breach.times)


def _came_later(rule: Rule, past: PastCall) -> bool:
    """A call that is spelled just like the rule, and older than the rule's file, ran before there was such a rule."""
    file = rule.source.path
    if file and file.exists() and file.stat().st_mtime < past.last_ran:
        return False
    if past.call.tool != "Bash" or rule.spec is None:
        return True
    commands = [command.strip() for command in re.split(r"&&|\|\||[;|\n]", str(past.call.input.get("command")))]
    if rule.tool != "Bash":
        return any(re.match(r"(?:cat|head|tail|sed) ", command) for command in commands)
    spec = re.sub(r"[: ]\*$", "*", rule.spec)
    return any(wildcard.matches(spec, command) for command in commands)


def _dead_denies(config: Config) -> Iterator[DeadRule]:
    denies = [rule for rule in config.policy.rules if rule.behavior == "deny"]
    in_force = {rule.text for rule in denies}
    for finding in lint(config.policy, denies):
        rule, repair = finding.rule, finding.replacement
        if finding.kind not in ("unknown-tool", "dead", "space", "exact") or finding.severity == "note":
            continue
        if repair not in in_force:
            destination: Destination = "localSettings" if rule.source.scope in ("project", "local") else "userSettings"
            # One leading slash counts from the settings file's own folder, and the repair goes to another file.
            moves = destination == "userSettings" and re.search(r"\(/[^/]", repair)
            usable = not moves and not config.managed_rules_only
            yield DeadRule(shown(rule.text), finding.message, repair if usable else "", destination)


def _without_tool(label: str) -> str:
    return shown(label).removeprefix("Bash(").removesuffix(")") if label.startswith("Bash(") else shown(label)
