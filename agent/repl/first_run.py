"""What has to be settled before a first conversation: trust, which one to resume, and a model to talk to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.model.endpoint import KEY_FILE
from agent.options import Options
from agent.render.console import prose
from agent.render.lines import indent
from agent.repl.auto_mode import saved_mode
from agent.repl.dialog import Dialog, Option
from agent.repl.first_audit import offer_audit
from agent.settings.load import Config
from agent.settings.stored_key import NOT_A_KEY, is_key, store_key

if TYPE_CHECKING:
    from agent.repl.repl import Repl
    from agent.repl.screen import Screen


async def ask_first_questions(repl: Repl) -> bool:
    """Most starts have none, and then do not wait for the editor. False means leave."""
    options, config = repl.options, repl.config
    if config.overrides.trust is None and config.held_back and not await _settle_trust(repl.screen, config):
        return False
    if not options.prompt:
        await offer_audit(repl.screen, config)
    if saved := saved_mode(config):
        config.set_mode(saved)
    if options.resume == "":
        if not (chosen := await repl.editor.pick_session()):
            return False
        options.resume = chosen.resume
        options.fork_session |= chosen.as_copy
    return True


async def _settle_trust(screen: Screen, config: Config) -> bool:
    def body(columns: int) -> list[str]:
        listed = (row for grant in config.held_back for row in indent(prose(grant, columns - 4), "  • "))
        return [*prose("Its files would grant this:", columns), *listed]

    options = [Option("Yes, trust it from now on", key="y"), Option("No, go on without these", key="n")]
    if config.unapproved:
        options.append(Option("Only keep the rules in .claude/settings.local.json", "I saved them myself", key="k"))
    picked = await screen.ask(Dialog(f"Trust {config.places.project}?", options, body, at=1, escape="leave"))
    if picked and picked.index == 0:
        config.grant_trust()
    elif picked and picked.index == 2:
        config.approve_local_rules()
    return picked is not None


async def find_a_model(screen: Screen, options: Options, config: Config) -> bool:
    """True once a key is stored. For a local model it sets `options.local`, and the REPL starts over with that."""
    path = config.places.state / KEY_FILE
    choices = [
        Option("Use an Anthropic API key", f"stored in {path}, for you alone to read", asks="Key: ", secret=True),
        Option("Use a local model", "as --local does", asks="URL, GGUF file, or nothing for the default: "),
    ]
    if path.is_file():
        screen.say(f"{path} holds no usable key. A new one takes its place.", "warning")
    note = "For a gateway, set ANTHROPIC_BASE_URL and ANTHROPIC_AUTH_TOKEN. A claude.ai login is not supported."
    while True:
        dialog = Dialog("Reins needs a model", choices, lambda columns: prose(note, columns), escape="leave")
        if not (picked := await screen.ask(dialog, expected=True)):
            return False
        if picked.index == 1:
            options.local = picked.text
            return False
        if is_key(picked.text):
            store_key(config.places, picked.text)
            return True
        screen.say(NOT_A_KEY, "error")
