"""`lint`: rules that do not do what they seem to, each with its fix."""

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

from agent.lab.bench import Bench
from agent.repl.render.console import plain
from agent.repl.render.lines import BOLD, CYAN, RED, YELLOW, count
from agent.settings.files import line_of
from agent.settings.keys import KNOWN_PERMISSIONS
from agent.settings.load import Config, load_config
from permissions.lint import Severity, lint, shown

_SEVERITY_COLOURS = {"error": RED, "warning": YELLOW, "note": CYAN}


class Entry(Struct):
    kind: str
    severity: Severity
    behavior: str
    rule: str
    file: Path | None
    line: int | None
    message: str
    fix: str


def run(bench: Bench, args: Namespace) -> int:
    config, screen = bench.config, bench.screen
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
    summary = ", ".join(count(totals[name], name) for name in ("error", "warning", "note") if totals[name])
    lines += [*([""] if lines else []), f"{count(len(config.policy.rules), 'rule')}: {summary or 'nothing to report'}."]
    screen.report({"rules": len(config.policy.rules), "findings": entries}, lines)
    return 1 if totals["error"] or totals["warning"] else 0


def _on_rules(config: Config) -> Iterator[Entry]:
    for found in lint(config.policy):
        rule, path = found.rule, found.rule.source.path
        line = line_of(path, rule.text, rule.behavior, repeat=found.kind == "duplicate")
        yield Entry(found.kind, found.severity, rule.behavior, shown(rule.text), path, line, found.message, found.fix)


def _on_loading(config: Config) -> Iterator[Entry]:
    for skip in config.skipped:
        message = f"It is skipped: {skip.cause}."
        fix = "Correct it, or remove it."
        yield Entry(
            "invalid", "warning", "allow", shown(skip.text), skip.path, line_of(skip.path, skip.text), message, fix
        )
    for path, key in config.unknown_keys():
        if key.startswith("permissions."):
            name = key.removeprefix("permissions.")
            close = difflib.get_close_matches(name, KNOWN_PERMISSIONS, 1)
            fix = f'Write "{close[0]}".' if close else "Remove it, unless another program reads this file."
            severity: Severity = "warning" if close else "note"
            yield Entry("unknown-key", severity, "", key, path, line_of(path, name), "This key is ignored.", fix)
