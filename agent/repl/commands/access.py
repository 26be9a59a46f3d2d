"""What Reins may do, and where."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent import UserError
from agent.commands import add_working_directory
from agent.render.console import outline, plain
from agent.render.lines import DIM
from agent.render.verdicts import rule_listing
from agent.repl.dialog import Dialog, Option
from agent.settings.rules import BEHAVIORS, directory
from agent.settings.updates import apply_updates, rules_update
from tools.text import Json

if TYPE_CHECKING:
    from agent.repl.repl import Repl
    from permissions import Decision

_DESTINATIONS = {"session": "session", "local": "localSettings", "project": "projectSettings", "user": "userSettings"}
_USAGE = "Change them with /permissions allow, ask, deny or remove, and a rule such as Bash(npm test *)."


async def permissions(repl: Repl, arguments: str) -> None:
    verb, _, text = arguments.partition(" ")
    repl.config.refresh()
    if not verb:
        rules = repl.config.policy.rules
        repl.screen.draw(*(rule_listing(rules, str) or ["No rules are in force."]), plain(_USAGE, DIM))
    elif verb in BEHAVIORS and text.strip():
        await _add(repl, verb, text.strip())
    elif verb == "remove":
        await _remove(repl, text.strip())
    else:
        raise UserError(_USAGE)


async def _add(repl: Repl, behavior: Decision, text: str) -> None:
    updates = [rules_update("addRules", [text], behavior, _DESTINATIONS[s]) for s in ("session", "local", "user")]
    options = [Option("This session"), Option("This project", "for you alone"), Option("Every project")]
    if picked := await repl.screen.ask(Dialog(f"Where should {behavior} {text} hold?", options), expected=True):
        _apply(repl, updates[picked.index], f"Added {behavior} {text}.")


async def _remove(repl: Repl, text: str) -> None:
    policy = repl.config.policy
    if not (rules := [rule for rule in policy.rules if text in ("", rule.text)]):
        raise UserError(f"There is no rule {text}." if text else "No rules are in force.")
    if len(rules) > 1 or not text:
        options = [Option(f"{rule.behavior} {rule.text}", rule.source.scope) for rule in rules]
        if not (picked := await repl.screen.ask(Dialog("Remove a rule", options, searchable=True), expected=True)):
            return
        rules = [rules[picked.index]]
    rule, places = rules[0], repl.config.places
    if rule.source.scope not in _DESTINATIONS or (rule.source.path and rule.source.path.is_relative_to(places.claude)):
        raise UserError(f"That rule comes from {rule.source}, which Reins does not change.")
    update = rules_update("removeRules", [rule.text], rule.behavior, _DESTINATIONS[rule.source.scope])
    _apply(repl, update, "")
    if rule in policy.rules:
        raise UserError(f"{rule.text} is still in force. Take it out of {rule.source} by hand.")
    repl.screen.say(f"Removed {rule.behavior} {rule.text}.")


def _apply(repl: Repl, update: Json, done: str) -> None:
    for note in apply_updates(repl.config, [update]):
        repl.screen.say(note, "warning")
    if done:
        repl.screen.say(done)


async def add_directory(repl: Repl, written: str) -> None:
    if not written:
        raise UserError("Give the folder: /add-dir ../library")
    path = directory(written.strip("'\"").replace("\\ ", " "), repl.app.session.workspace.cwd, repl.config.places)
    add_working_directory(repl.app.session, path, "slash_command")
    repl.screen.say(f"Reins may also work in {path}, until you leave.")


async def sandbox(repl: Repl, arguments: str) -> None:
    policy = await repl.app.session.workspace.shell.sandbox.describe()
    repl.screen.draw(outline(policy))


async def plan(repl: Repl, task: str) -> None:
    repl.app.set_mode("plan")
    repl.screen.say("Plan mode is on: nothing changes until you approve a plan. Shift+Tab leaves it.")
    if task:
        repl.submit(task)
