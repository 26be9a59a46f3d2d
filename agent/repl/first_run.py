"""What has to be settled before a first conversation: trust, and a model to talk to."""

from __future__ import annotations

from agent.model.endpoint import KEY_FILE
from agent.options import Options
from agent.render.console import prose
from agent.render.lines import indent
from agent.repl.dialog import Dialog, Option
from agent.repl.screen import Screen
from agent.settings.load import Config
from agent.settings.stored_key import NOT_A_KEY, is_key, store_key


async def settle_trust(screen: Screen, config: Config) -> bool:
    """Asks only where the project has something to grant. False means leave."""
    if config.overrides.trust is not None or not (grants := config.held_back):
        return True

    def body(columns: int) -> list[str]:
        listed = (row for grant in grants for row in indent(prose(grant, columns - 4), "  • "))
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
