"""`list` and `lint`: the rules in force, and those that do not do what they seem to."""

from __future__ import annotations

import difflib
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from agent.cli.permissions.evaluator import Evaluator
from agent.cli.permissions.screen import rule_json
from agent.render.console import grid, plain
from agent.render.lines import BOLD, CYAN, RED, YELLOW, one_line
from agent.render.verdicts import rule_listing
from agent.settings.files import line_of
from agent.settings.layers import KNOWN_PERMISSIONS
from agent.settings.load import Config, load_config
from permissions.lint import Severity, lint, shown
from tools.text import plural

_HIGHEST_FIRST = ("managed", "session", "flag", "local", "project", "user")

_SEVERITY_COLOURS = {"error": RED, "warning": YELLOW, "note": CYAN}


def list_rules(evaluator: Evaluator, args: Namespace) -> int:
    config, screen = evaluator.config, evaluator.screen
    policy = config.policy
    rules = sorted(policy.rules, key=lambda rule: _HIGHEST_FIRST.index(rule.source.scope))
    facts = [
        ("Project", f"{config.places.project} ({'trusted' if config.trusted else 'not trusted'})"),
        ("Mode", policy.mode),
        *(("Also in", str(folder)) for folder in policy.directories),
    ]
    lines: list[RenderableType] = [grid((name, plain(value)) for name, value in facts), ""]
    lines += rule_listing(rules, screen.path) or ["No rules are in force."]
    if config.managed_rules_only:
        lines += ["", "Managed settings permit only their own rules."]
    if held_back := config.held_back:
        lines += ["", plain("Held back until you trust the project (reins --trust)", BOLD)]
        lines += [f"  {one_line(grant)}" for grant in held_back]

    data = {
        "project": config.places.project,
        "trusted": config.trusted,
        "mode": policy.mode,
        "directories": policy.directories,
        "rules": [rule_json(rule) for rule in rules],
        "held_back": held_back,
    }
    screen.report(data, lines)
    return 0


class Remark(Struct):
    kind: str
    severity: Severity
    behavior: str
    rule: str
    file: Path | None
    line: int | None
    message: str
    fix: str


def lint_rules(evaluator: Evaluator, args: Namespace) -> int:
    config, screen = evaluator.config, evaluator.screen
    if args.trust is None:
        # Rules are best read before they are trusted. Nothing here runs what the project supplies.
        config = load_config(config.places.launch, os.environ, replace(config.overrides, trust=True))
    entries = sorted([*_on_loading(config), *_on_rules(config)], key=lambda entry: (str(entry.file), entry.line or 0))

    lines: list[RenderableType] = []
    for entry in entries:
        place = f"{screen.path(entry.file)}:{entry.line or 1}" if entry.file else "command line"
        severity = plain(entry.severity, _SEVERITY_COLOURS[entry.severity])
        subject = plain(f"{entry.behavior} {entry.rule}".strip(), BOLD)
        advice = Text("\n").join([plain(entry.message), plain(f"Fix: {entry.fix}")])
        lines.append(Text.assemble(plain(place), ": ", severity, f" [{entry.kind}] ", subject))
        lines.append(Padding(advice, (0, 0, 0, 4), expand=False))
    totals = Counter(entry.severity for entry in entries)
    summary = ", ".join(plural(totals[name], name) for name in ("error", "warning", "note") if totals[name])
    lines += [
        *([""] if lines else []),
        f"{plural(len(config.policy.rules), 'rule')}: {summary or 'nothing to report'}.",
    ]
    screen.report({"rules": len(config.policy.rules), "findings": entries}, lines)
    return 1 if totals["error"] or totals["warning"] else 0


def _on_rules(config: Config) -> Iterator[Remark]:
    for found in lint(config.policy):
        rule, path = found.rule, found.rule.source.path
        line = line_of(path, rule.text, rule.behavior, repeat=found.kind == "duplicate")
        yield Remark(found.kind, found.severity, rule.behavior, shown(rule.text), path, line, found.message, found.fix)


def _on_loading(config: Config) -> Iterator[Remark]:
    for skip in config.skipped:
        message = f"It is skipped: {skip.cause}."
        fix = "Correct it, or remove it."
        yield Remark(
            "invalid", "warning", "allow", shown(skip.text), skip.path, line_of(skip.path, skip.text), message, fix
        )
    for path, key in config.unknown_keys():
        if key.startswith("permissions."):
            name = key.removeprefix("permissions.")
            close = difflib.get_close_matches(name, KNOWN_PERMISSIONS, 1)
            fix = f'Write "{close[0]}".' if close else "Remove it, unless another program reads this file."
            severity: Severity = "warning" if close else "note"
            yield Remark("unknown-key", severity, "", key, path, line_of(path, name), "This key is ignored.", fix)
