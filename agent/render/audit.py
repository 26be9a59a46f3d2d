"""An audit of the rules, on one screen."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from agent.render.console import grid, plain
from agent.render.lines import BOLD, CYAN, DIM, GREEN, RED, YELLOW
from agent.settings.audit import Audit, DeadRule
from tools.text import plural

_SHOWN = 3
_WIDEST = 120
_LONGEST_BAR = 40
_SHORTEST_EXAMPLE = 20

Row = tuple[Text, Text, Text]
"""A figure, a rule, and a remark, which may be cut short if it is dim."""


def audit_screen(audit: Audit, columns: int) -> list[RenderableType]:
    columns = min(columns, _WIDEST)
    parts: list[RenderableType] = [plain(_scope(audit), DIM), ""]
    if rows := list(_denies(audit)):
        enforced = Text(" Reins stops the calls that ran." if audit.breaches else "", DIM)
        parts += [Text.assemble(plain("Denies that never held.", BOLD, RED), enforced), _table(rows, columns)]
    elif audit.denies:
        parts.append(plain("No call got past a deny rule.", BOLD, GREEN))
    else:
        parts.append(
            Text.assemble(plain("You have no deny rules.", BOLD), Text(" Read(.env*) is a good first one.", DIM))
        )
    if rows := list(_suggestions(audit)):
        parts += ["", plain("Rules that would remove most prompts", BOLD), _table(rows, columns)]
    if audit.prompts:
        parts += ["", plain(f"Prompts in these {plural(audit.calls, 'call')}", BOLD), _bars(audit, columns)]
    elif audit.calls:
        parts += ["", "None of these calls would ask."]
    return parts


def _scope(audit: Audit) -> str:
    if not audit.calls:
        return "No past calls were found, so only the rules were read."
    calls = f"{'The newest ' if audit.is_partial else ''}{plural(audit.calls, 'call')}"
    where = "all projects, under your user rules" if audit.all_projects else "this project, under today's rules"
    return f"{calls} in {plural(audit.transcripts, 'transcript')} of {where}"


def _denies(audit: Audit) -> Iterator[Row]:
    for breach in audit.breaches[:_SHOWN]:
        yield plain(f"{breach.times:,} ran", RED), plain(breach.rule), plain(breach.calls[0], DIM)
    if more := audit.breaches[_SHOWN:]:
        times = sum(breach.times for breach in more)
        yield plain(f"{times:,} ran", RED), plain(plural(len(more), "more rule")), plain("--json lists them", DIM)
    # Each repair is shown, because one key saves them all.
    others = [dead for dead in audit.dead if not dead.repair]
    yield from map(_dead, [*(dead for dead in audit.dead if dead.repair), *others[:1]])
    if others[1:]:
        yield plain("misses", YELLOW), plain(plural(len(others[1:]), "more rule")), plain("reins permissions lint", DIM)


def _dead(dead: DeadRule) -> Row:
    remark = Text(" ").join([Text("add"), plain(dead.repair, CYAN)]) if dead.repair else plain(dead.why, DIM)
    return plain("misses", YELLOW), plain(dead.rule), remark


def _suggestions(audit: Audit) -> Iterator[Row]:
    for one in audit.suggestions:
        yield plain(f"-{one.prompts_removed:,}", GREEN), plain(" + ".join(one.rules), CYAN), plain(one.example, DIM)


def _table(rows: list[Row], columns: int) -> RenderableType:
    """A rule wraps and is never cut. The remarks get what room is left."""
    figures = max(7, *(figure.cell_len for figure, _, _ in rows))
    room = max(columns - figures - 6, 2 * _SHORTEST_EXAMPLE)
    rules = min(max(rule.cell_len for _, rule, _ in rows), room - _SHORTEST_EXAMPLE, room * 3 // 5)
    for figure, _, remark in rows:
        figure.pad_left(figures - figure.cell_len)
        if remark.style == DIM:
            remark.truncate(room - rules, overflow="ellipsis")
    table = grid(rows)
    table.columns[1].max_width = rules
    return Padding(table, (0, 0, 0, 1), expand=False)


def _bars(audit: Audit, columns: int) -> RenderableType:
    sandbox = "--permission-mode auto" if audit.sandbox_works else "it cannot start here"
    rows = [("as things are", audit.prompts, YELLOW, "")]
    if audit.suggestions:
        rows.append(("with these rules", audit.prompts_with_rules, CYAN, ""))
    rows.append(("in the sandbox", audit.prompts_in_sandbox, GREEN, sandbox))
    longest = max(min(columns - 54, _LONGEST_BAR), 4)
    most = max(count for _, count, _, _ in rows)
    cells = []
    for label, count, colour, remark in rows:
        bar = "━" * max(round(longest * count / most), min(count, 1))
        cells.append((f"{count:7,}", label, Text.assemble((f"{bar} ".lstrip(), colour), (remark, DIM))))
    return Padding(grid(cells), (0, 0, 0, 1), expand=False)
