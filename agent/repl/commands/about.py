"""Commands that only tell how things stand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent import __version__
from agent.repl import commands
from agent.repl.footer import key_help
from agent.repl.render.console import draw, grid, plain
from agent.repl.render.lines import BOLD, CYAN, GREEN, RED, YELLOW, indent, paint
from agent.text import to_json

if TYPE_CHECKING:
    from agent.repl.repl import Repl

_PRIVATE = ("env", "mcpServers", "hooks", "permissions")
"""Settings that may hold a secret, or that have a command of their own. Only their keys are shown."""


def show_table(repl: Repl, rows: Iterable[tuple[str, object]]) -> None:
    """Names and values, which may be foreign text. A row with no value is left out."""
    repl.screen.draw(grid((plain(name, CYAN), plain(value)) for name, value in rows if value))


async def show_help(repl: Repl, arguments: str) -> None:
    table = grid((plain(e.usage[:30], CYAN), plain(e.summary[:100])) for e in commands.listing(repl.opened))

    def render(columns: int) -> list[str]:
        listed = indent(draw(columns - 2, table), "  ")
        return [paint("Commands", BOLD), *listed, "", paint("Keys", BOLD), *key_help(columns)]

    repl.screen.show(render)


async def status(repl: Repl, arguments: str) -> None:
    app, session = repl.app, repl.app.session
    workspace = session.workspace
    rows = {
        "Version": __version__,
        "Session": session.file.id,
        "Name": session.file.title,
        "Model": session.model.info.id,
        "Effort": session.model.tuning.effort,
        "Key from": session.model.provider.key_source,
        "Mode": workspace.policy.mode,
        "Folder": workspace.cwd,
        "Also in": ", ".join(map(str, workspace.policy.directories)),
        "Project": "trusted" if app.config.trusted else "not trusted",
        "Settings": ", ".join(workspace.shown(layer.path) for layer in app.config.layers if layer.path),
        "Instructions": ", ".join(map(workspace.shown, app.instructions.loaded if app.instructions else ())),
        "Transcript": session.file.path,
    }
    show_table(repl, rows.items())


async def config(repl: Repl, arguments: str) -> None:
    repl.config.refresh()
    for layer in repl.config.layers:
        repl.screen.say(f"{layer.scope}: {layer.path or '--settings'}")
        show_table(repl, ((key, _shown(key, value)) for key, value in layer.data.items()))
    repl.screen.say(f"Settings for Reins alone go in {repl.config.places.state / 'settings.json'}")


def _shown(key: str, value: object) -> str:
    return ", ".join(value) if key in _PRIVATE and isinstance(value, dict) else to_json(value).decode()[:200]


async def doctor(repl: Repl, arguments: str) -> None:
    from agent.doctor.checks import examine
    from agent.doctor.finding import MARKS

    colours = {"ok": GREEN, "note": CYAN, "warning": YELLOW, "error": RED}
    rows = [
        (plain(MARKS[found.level], colours[found.level]), found.subject, plain(found.text))
        for found in await examine(repl.options, repl.config)
    ]
    repl.screen.draw(grid(rows, gap=1))
