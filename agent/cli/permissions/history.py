"""`replay`: what changed rules would have done to the calls of past sessions."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import Counter
from pathlib import Path

from msgspec import Struct
from rich.console import RenderableType
from rich.text import Text

from agent import UserError
from agent.cli.permissions.evaluator import Evaluator
from agent.cli.permissions.past_calls import PastCalls
from agent.render.console import grid, plain
from agent.render.lines import YELLOW
from agent.render.verdicts import COLOURS, badge, clipped
from agent.settings.files import read_json
from agent.settings.layers import Layer
from agent.settings.load import Config, Overrides, load_config
from agent.settings.places import PROJECT_FILE
from agent.settings.rules import rules_of
from permissions import Policy
from tools.text import plural

_SHOWN = 15


class Change(Struct):
    call: str
    times: int
    before: str
    after: str
    reason: str
    declined: bool


def replay(evaluator: Evaluator, args: Namespace) -> int:
    config = evaluator.config
    baseline, before = _baseline(config, args)
    past = PastCalls.named(args.paths, config.places, config.policy)
    _leave_out(config.policy, args.without)
    old, new = past.policies(before), past.policies(config.policy)

    totals = {side: Counter(allow=0, ask=0, deny=0) for side in ("before", "after")}
    changes = []
    for one in past.calls:
        was, now = evaluator.decide(one.call, old[one.root]), evaluator.decide(one.call, new[one.root])
        totals["before"][was.decision] += one.times
        totals["after"][now.decision] += one.times
        if was.decision != now.decision:
            changes.append(Change(one.call.label, one.times, was.decision, now.decision, now.reason, one.declined))
    changes.sort(key=lambda change: (not change.declined, -change.times))

    removed = sum(change.times for change in changes if change.before == "ask")
    added = sum(change.times for change in changes if change.after == "ask")
    counts = [(badge(name), f"{totals['before'][name]:,}", f"{totals['after'][name]:,}") for name in COLOURS]
    table = grid([("", "before", "after"), *counts], 1, 2, gap=3)
    lines = [plain(f"{past.summary}, compared with {baseline}."), "", table, *_listed(changes)]
    lines += ["", f"Prompts: {removed:,} gone, {added:,} new." if changes else "No verdict changes."]
    data = {"calls": past.total, "baseline": baseline, "prompts_removed": removed, "prompts_added": added}
    evaluator.screen.report(data | {side: dict(total) for side, total in totals.items()} | {"changes": changes}, lines)
    return 0


def _baseline(config: Config, args: Namespace) -> tuple[str, Policy]:
    """The settings on disk, without the changes on the command line."""
    given, places = config.overrides, config.places
    plain = Overrides(sources=given.sources, trust=given.trust, store_trust=False)
    policy = load_config(places.launch, os.environ, plain).policy
    if args.before:
        if not os.path.exists(args.before):
            raise UserError(f"There is no file {args.before}.")
        earlier = Layer("project", places.checkout / PROJECT_FILE, read_json(Path(args.before), allow_pipe=True))
        rules = [rule for rule in rules_of(earlier, places, []) if config.trusted or rule.is_restriction]
        policy.set_rules([rule for rule in policy.rules if rule.source.path != earlier.path] + rules)
        return f"the rules of {args.before}", policy
    if given == plain and not args.without:
        policy.set_rules([])
        return "having no rules", policy
    return "the settings as saved", policy


def _leave_out(policy: Policy, texts: list[str]) -> None:
    if absent := set(texts) - {rule.text for rule in policy.rules}:
        raise UserError(f"{min(absent)} is not among the rules in force. See `reins permissions list`.")
    policy.set_rules(rule for rule in policy.rules if rule.text not in texts)


def _listed(changes: list[Change]) -> list[RenderableType]:
    lines: list[RenderableType] = []
    for before, after in sorted({(change.before, change.after) for change in changes}):
        group = [change for change in changes if (change.before, change.after) == (before, after)]
        total = plural(sum(change.times for change in group), "call")
        heading = Text.assemble((before, COLOURS[before]), " → ", (after, COLOURS[after]), f": {total}")
        lines += ["", heading, grid(map(_row, group[:_SHOWN]), 0, gap=1)]
        if len(group) > _SHOWN:
            lines.append(f"        and {len(group) - _SHOWN:,} more; --json lists them all")
    return lines


def _row(change: Change) -> tuple[str, Text]:
    call = clipped(change.call, limit=100)
    if change.declined:
        call.append("  (you declined this)", YELLOW)
    return f"{change.times:6,}×", call
