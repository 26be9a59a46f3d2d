"""`reins auth`: store or remove the API key, and say how a run would sign in."""

from __future__ import annotations

import json
import sys
from getpass import getpass

from agent import UserError
from agent.core.build import configure
from agent.core.connect import choose_route
from agent.model.endpoint import ANTHROPIC, KEY_FILE, STORED, NoCredentials
from agent.options import Options
from agent.settings.load import Config
from agent.settings.stored_key import NOT_A_KEY, is_key, remove_key, store_key
from agent.subcommand import Parser


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins auth", description="The API key. A claude.ai subscription cannot be used.")
    actions = parser.add_subparsers(dest="action", required=True)
    login = actions.add_parser("login", help="store a key, typed or piped in")
    login.add_argument("--console", action="store_true", help="accepted; a key is the only way to log in")
    actions.add_parser("logout", help="remove the stored key")
    forms = actions.add_parser("status", help="exit with 0 if a run can sign in").add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON, as is the default")
    forms.add_argument("--text", action="store_true", help="print a sentence")
    arguments, config = parser.parse_args(argv), configure(Options())
    if arguments.action == "status":
        return _status(config, arguments.text)
    print(_log_in(config) if arguments.action == "login" else remove_key(config.places))
    if (source := _source(config)) not in (None, STORED):
        print(f"Runs sign in through {source}, which goes before a stored key.")
    return 0


def _log_in(config: Config) -> str:
    try:
        key = getpass("API key from console.anthropic.com: ") if sys.stdin.isatty() else sys.stdin.readline(4096)
    except (EOFError, UnicodeError):
        key = ""
    if not is_key(key := key.removeprefix("\ufeff").strip()):
        raise UserError(NOT_A_KEY)
    store_key(config.places, key)
    return f"The key is stored in {config.places.state / KEY_FILE}."


def _status(config: Config, as_text: bool) -> int:
    """No request is made, so this does not show that the key is good. `reins doctor --live` does."""
    source = _source(config)
    if as_text:
        print(f"Runs sign in through: {source}." if source else "Not logged in. Run `reins auth login`.")
    else:
        print(json.dumps({"loggedIn": bool(source), "authMethod": source or "none"}, indent=2))
    return int(not source)


def _source(config: Config) -> str | None:
    try:
        endpoint = choose_route(config).endpoint
    except NoCredentials:
        return None
    return endpoint.key_source if endpoint.platform is ANTHROPIC else endpoint.platform.title
