"""The subagents and workflows that this session can start, and those that it has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.repl.commands.about import show_table

if TYPE_CHECKING:
    from agent.repl.repl import Repl


async def agents(repl: Repl, arguments: str) -> None:
    app = repl.app
    app.agents.catalogue.refresh()
    repl.screen.say("Types of agent. Add your own as Markdown files in .claude/agents or ~/.claude/agents.")
    types = app.agents.catalogue.all.values()
    show_table(repl, ((one.name, f"{one.scope} · {one.model or 'inherit'} · {one.description[:200]}") for one in types))
    team, rows = app.agents.team, []
    for card in team.cards.values():
        state = "running" if card.id in team.running else "ended"
        rows.append((card.name or card.id, f"{state} · {card.kind} · {card.description[:200]}"))
    if rows:
        repl.screen.say("In this conversation. /tasks shows their steps, and stops them.")
        show_table(repl, rows)
