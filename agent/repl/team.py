"""An agent team as the user meets it: a row for each teammate, and `@name` to write to one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent import UserError
from agent.render.lines import CYAN, DIM, GREEN, YELLOW, fit, one_line, paint

if TYPE_CHECKING:
    from agent.features.subagents.teams.team import Team
    from agent.repl.repl import Repl

MOST_ROWS = 6
COLOURS = {"working": GREEN, "idle": DIM, "paused": YELLOW}


def team_rows(team: Team, columns: int) -> list[str]:
    present = [mate for state in COLOURS for mate in team.roster.members.values() if mate.state == state]
    lines = []
    for mate in present[:MOST_ROWS]:
        facts = [f"#{step.id} {step.subject[:columns]}" for step in team.board.started_by(mate.name)]
        if mate.must_plan:
            facts.insert(0, "plans first")
        details = one_line("".join(f" · {fact}" for fact in facts))
        lines.append(f"  {paint(f'@{mate.name}', CYAN)} {paint(mate.state, COLOURS[mate.state])}{paint(details, DIM)}")
    if len(present) > MOST_ROWS:
        lines.append(paint(f"  and {len(present) - MOST_ROWS} more teammates", DIM))
    return [fit(line, columns) for line in lines]


def send_to_teammate(repl: Repl, text: str) -> bool:
    """Whether the text is `@name message`, which goes to that teammate and not to the lead."""
    team = repl.opened.subagents.team if repl.opened else None
    if not team or not (found := team.addressed(text)):
        return False
    repl.spawn(_send(repl, team, text, *found))
    return True


async def _send(repl: Repl, team: Team, typed: str, name: str, message: str) -> None:
    repl.view.prompt(typed)
    try:
        await team.send_from_user(name, message)
    except UserError:
        repl.draft.put_back([typed])
        raise
