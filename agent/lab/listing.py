"""`list`: the rules in force, and what waits for trust."""

from __future__ import annotations

from argparse import Namespace

from rich.console import RenderableType

from agent.lab.bench import Bench
from agent.lab.screen import rule_json
from agent.repl.render.console import grid, plain
from agent.repl.render.lines import BOLD, one_line
from agent.repl.render.verdicts import rule_listing

_HIGHEST_FIRST = ("managed", "session", "flag", "local", "project", "user")


def run(bench: Bench, args: Namespace) -> int:
    config, screen = bench.config, bench.screen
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
