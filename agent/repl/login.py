"""Taking a key from the user: at a first run, for /login, and when the server has rejected one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent import UserError
from agent.model.endpoint import ANTHROPIC, KEY_FILE, STORED
from agent.render.console import prose
from agent.repl.dialog import Dialog, Option
from agent.settings.demands import check_login
from agent.settings.stored_key import NOT_A_KEY, is_key, remove_key, store_key

if TYPE_CHECKING:
    from agent.model.client import Provider
    from agent.repl.repl import Repl

NONE, TYPED = "none", "/login"
_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


def takes_key(provider: Provider) -> bool:
    return provider.platform is ANTHROPIC and provider.key_source in (STORED, NONE, TYPED, *_VARIABLES)


def lacks_key(provider: Provider) -> bool:
    return takes_key(provider) and provider.key_source == NONE


async def turn_with_a_key(repl: Repl) -> None:
    """A prompt whose key was rejected is in the conversation already, so the turn just goes on with the next."""
    session = repl.app.session
    provider = session.model.provider
    if session.model.info.provider:  # Its key comes from a variable, and a typed one would be Claude's.
        await session.turn()
        return
    if lacks_key(provider) and not await ask_for_key(repl, "Reins needs a key"):
        repl.take_back()
        for news in session.inbox.take_news():  # Left there, it would ask again at once.
            session.context.note(news)
        return
    while (await session.turn()).error_status == 401 and takes_key(provider):
        with repl.editor.attention.question("The key was rejected"):
            has_key = await ask_for_key(repl, "The key was rejected. Enter another?")
        if not has_key:
            repl.screen.say("Your prompt stays in the conversation. /login takes another key.")
            return
        repl.view.begin("Starting")


async def ask_for_key(repl: Repl, title: str, *, expected: bool = False) -> bool:
    """True once another key is in use. One that stands in for a variable's may be a gateway's, and is not stored."""
    provider, places = repl.app.session.model.provider, repl.config.places
    variable = next((name for name in _VARIABLES if repl.config.env.get(name, "").strip()), "")
    check_login(repl.config, TYPED if variable else STORED)
    kept = f"in place of {variable}, until you leave" if variable else f"stored in {places.state / KEY_FILE}"
    note = "Keys are made at console.anthropic.com. A claude.ai login is not supported."
    while True:
        dialog = Dialog(title, [Option("API key", kept, asks="Key: ", secret=True)], lambda width: prose(note, width))
        dialog.entry = "Key: "  # Whatever is typed or pasted is masked, and stays out of the draft and its history.
        if not (picked := await repl.screen.ask(dialog, expected=expected)):
            return False
        if is_key(key := picked.text):
            break
        repl.screen.say(NOT_A_KEY, "error")
    # A key may go together with a gateway's token. It then takes the place of the key alone.
    login = {"authorization": f"Bearer {key}"} if variable == "ANTHROPIC_AUTH_TOKEN" else {"x-api-key": key}
    if not variable:
        store_key(places, key)
    await provider.use_key(login, TYPED if variable else STORED)
    repl.screen.say(
        f"The key holds until you leave. To keep it, change {variable}." if variable else "The key is stored."
    )
    return True


async def log_in(repl: Repl, arguments: str) -> None:
    if arguments:
        raise UserError("Give /login alone: it asks for the key without showing it.")
    if not takes_key(provider := repl.app.session.model.provider):
        source = provider.key_source if provider.platform is ANTHROPIC else provider.platform.title
        raise UserError(f"This run signs in through {source}, so there is no key to enter.")
    await ask_for_key(repl, "Log in", expected=True)


async def log_out(repl: Repl, arguments: str) -> None:
    provider, done = repl.app.session.model.provider, remove_key(repl.config.places)
    if provider.key_source in (STORED, TYPED):
        await provider.use_key({}, NONE)
    if lacks_key(provider):
        done += " Your next prompt asks for a key."
    elif provider.platform is ANTHROPIC:
        done += f" The key from {provider.key_source} is still in use."
    repl.screen.say(done)
