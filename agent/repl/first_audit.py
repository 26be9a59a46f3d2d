"""At the first start, shows what the user's Claude Code rules and history have to teach."""

from __future__ import annotations

import asyncio
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from agent.render.audit import audit_screen
from agent.render.console import draw
from agent.repl.dialog import Dialog, Option
from agent.settings.audit import Audit
from agent.settings.load import Config
from agent.settings.trust import make_state_folder

if TYPE_CHECKING:
    from agent.repl.screen import Screen

_MARKER = "audit-offered"


async def offer_audit(screen: Screen, config: Config) -> None:
    """Once, and only to someone who has used Claude Code. It asks only if there is something to add."""
    places = config.places
    if (places.state / _MARKER).exists() or not any((places.claude / "projects").glob("*/*.jsonl")):
        return
    try:
        make_state_folder(places)
        (places.state / _MARKER).touch(0o600)
    except OSError:  # It would be offered at every start.
        return
    if not (audit := await _unless_skipped(screen, config)):
        screen.say("`reins permissions audit` checks your rules against your history at any time.")
        return

    def body(columns: int) -> list[str]:
        return draw(columns, *audit_screen(audit, columns))

    if not audit.additions:
        screen.show(body)
        return
    options = [Option(f"Add {audit.offer(config)}", key="y"), Option("Not now", "reins permissions audit", key="n")]
    picked = await screen.ask(Dialog("Your rules, checked against your history", options, body, at=1, escape="skip"))
    if picked and picked.index == 0:
        for note in audit.save(config) or [f"Added {audit.offer(config)}."]:
            screen.say(note)


async def _unless_skipped(screen: Screen, config: Config) -> Audit | None:
    waiting = Dialog("Checking your Claude Code rules against your history…", [Option("Skip")], escape="skip")
    async with asyncio.TaskGroup() as group:
        examining, skipping = group.create_task(_examine(config)), group.create_task(screen.ask(waiting))
        done, pending = await asyncio.wait([examining, skipping], return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
    return examining.result() if examining in done else None


async def _examine(config: Config) -> Audit | None:
    """In a process of its own, so that the screen stays alive and Esc ends it at once."""
    given = config.overrides
    flags = ["--trust" if config.trusted else "--no-trust", f"--setting-sources={','.join(config.sources)}"]
    flags += [f"--settings={given.settings}"] if given.settings else []
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-c", "from agent.launch import main; main()", "permissions", "audit", "--json"),
        *flags,
        cwd=config.places.launch,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate()
        return msgspec.json.decode(output, type=Audit)
    except msgspec.DecodeError:
        return None
    finally:
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGINT)
        await process.wait()
