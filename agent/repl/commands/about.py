"""Commands that only tell how things stand."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle
from typing import TYPE_CHECKING

from rich.progress_bar import ProgressBar
from rich.text import Text

from agent import __version__
from agent.core.context_usage import context_usage
from agent.features.cache.sources import statement
from agent.features.doctor.checks import examine, finding_row
from agent.model.usage import Spending
from agent.render.console import draw, grid, plain
from agent.render.lines import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, indent, paint
from agent.repl import slash
from agent.repl.footer import key_help
from agent.text import money, to_json, tokens

if TYPE_CHECKING:
    from agent.repl.repl import Repl

_PRIVATE = (
    "env",
    "extraKnownMarketplaces",
    "hooks",
    "lspServers",
    "mcpServers",
    "notificationWebhook",
    "permissions",
    "pluginConfigs",
    "providers",
)
"""Settings that may hold a secret, or that have a command of their own. Only their keys are shown."""


def show_table(repl: Repl, rows: Iterable[tuple[str, object]]) -> None:
    """Names and values, which may be foreign text. A row with no value is left out."""
    repl.screen.draw(grid((plain(name, CYAN), plain(value)) for name, value in rows if value))


async def show_help(repl: Repl, arguments: str) -> None:
    table = grid((plain(one.usage, CYAN), plain(one.summary.partition(". ")[0])) for one in slash.listing(repl.opened))
    table.columns[0].max_width = 30

    def render(columns: int) -> list[str]:
        listed = indent(draw(columns - 2, table), "  ")
        return [paint("Commands", BOLD), *listed, "", paint("Keys", BOLD), *key_help(repl.editor.keyboard, columns)]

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
        "Key from": session.model.key_source,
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
    if key in _PRIVATE:
        return ", ".join(value) if isinstance(value, dict) else "set"
    return to_json(value).decode()


async def doctor(repl: Repl, arguments: str) -> None:
    repl.screen.draw(*map(finding_row, await examine(repl.options, repl.config)))


async def context(repl: Repl, arguments: str) -> None:
    usage = context_usage(repl.app.session)
    largest, colours = max(usage.categories.values(), default=1), cycle((BLUE, CYAN, GREEN, YELLOW, MAGENTA, RED))
    shares = [
        (
            name,
            tokens(size),
            plain(f"{size / max(usage.total, 1):.0%}", DIM),
            _bar(size, size, max(28 * size // largest, 1), next(colours)),
        )
        for name, size in sorted(usage.categories.items(), key=lambda item: -item[1])
    ]
    compacts = f"Compacts at {tokens(usage.compacts_at)}" if usage.compacts_at else "Automatic compaction is off"
    repl.screen.draw(
        Text.assemble(
            (tokens(usage.total), BOLD), f" of {tokens(usage.window)} tokens ({usage.total / usage.window:.0%})"
        ),
        _bar(usage.total, usage.window, 64, CYAN),
        "",
        grid(shares, 1, 2),
        "",
        plain(f"{compacts}. The shares are estimates.", DIM),
    )


def _bar(part: int, whole: int, cells: int, colour: str) -> ProgressBar:
    """Never empty, so that a small share still shows."""
    least = whole / cells
    return ProgressBar(whole, max(part, least), cells, style=DIM, complete_style=colour, finished_style=colour)


async def cost(repl: Repl, arguments: str) -> None:
    ledger = repl.app.session.model.provider.ledger
    budget = f" of a budget of {money(ledger.budget, None)}" if ledger.budget else ""
    total = Text.assemble((money(ledger.dollars), BOLD), budget, (" since Reins started, at list prices", DIM))
    repl.screen.draw(total, grid((plain(name, CYAN), _facts(spent)) for name, spent in ledger.by_model.items()))
    for heading, rows in statement(ledger).items():
        repl.screen.draw(plain(heading, BOLD), grid(((money(dollars), plain(what)) for dollars, what in rows), 0))


def _facts(spent: Spending) -> str:
    usage = spent.usage
    facts = [
        money(spent.dollars) if spent.model.price else "price unknown",
        f"{tokens(usage.prompt_tokens)} in",
        f"{usage.cache_read_input_tokens / max(usage.prompt_tokens, 1):.0%} of it from the cache",
        f"{tokens(usage.output_tokens)} out",
    ]
    if spent.searches:
        facts.append(f"{spent.searches} searches")
    return " · ".join(facts)
