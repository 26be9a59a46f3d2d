"""`list`: the rules in force, and what waits for trust."""

from __future__ import annotations

from argparse import Namespace

from agent.lab.bench import Bench
from agent.lab.screen import one_line, rule_json
from permissions import Rule, Source

_HIGHEST_FIRST = ("managed", "session", "flag", "local", "project", "user")


def run(bench: Bench, args: Namespace) -> int:
    config, screen = bench.config, bench.screen
    policy = config.policy
    rules = sorted(policy.rules, key=lambda rule: _HIGHEST_FIRST.index(rule.source.scope))
    by_source: dict[Source, list[Rule]] = {}
    for rule in rules:
        by_source.setdefault(rule.source, []).append(rule)

    lines = [
        f"Project  {one_line(str(config.places.project))} ({'trusted' if config.trusted else 'not trusted'})",
        f"Mode     {policy.mode}",
        *(f"Also in  {one_line(str(folder))}" for folder in policy.directories),
    ]
    for source, some in by_source.items():
        lines += ["", screen.paint("bold", f"{source.scope}: {screen.source(source)}")]
        for rule in some:
            reason = f"  {screen.paint('dim', rule.reason)}" if rule.reason else ""
            lines.append(f"  {screen.badge(rule.behavior)} {one_line(rule.text)}{reason}")
    if not rules:
        lines += ["", "No rules are in force."]
    if config.managed_rules_only:
        lines += ["", "Managed settings permit only their own rules."]
    if held_back := config.held_back:
        lines += ["", screen.paint("bold", "Held back until you trust the project (reins --trust)")]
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
