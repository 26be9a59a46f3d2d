"""`reins mcp`: add, list, remove and log in to servers."""

from __future__ import annotations

import argparse
import asyncio
import os
import re
import sys
from collections.abc import Awaitable, Callable
from getpass import getpass
from pathlib import Path
from typing import Any

from agent import UserError
from agent.core.build import configure
from agent.core.feature import Features
from agent.definitions.plugin import Plugin
from agent.features.mcp.elicitation import FrontEnd
from agent.features.mcp.server import Server
from agent.features.mcp.servers import Hub
from agent.features.mcp.sources import PLUGINS_ONLY, SECRETS, Sources, part, store_path, update_part
from agent.features.mcp.spec import parse_spec
from agent.options import Options
from agent.settings.files import parse_json, read_json
from agent.settings.load import Config
from agent.settings.trust import make_state_folder
from agent.subcommand import Parser
from agent.text import escape_controls
from tools.base import ToolError
from tools.registry import Toolbox
from tools.text import Json, plural
from tools.workspace import Workspace

SCOPES = ("local", "project", "user")


def main(argv: list[str], find_plugins: Callable[[Config, Options, Callable[[str], None]], list[Plugin]]) -> int:
    ours, theirs = (argv[: argv.index("--")], argv[argv.index("--") + 1 :]) if "--" in argv else (argv, [])
    args, rest = _parser().parse_known_args(ours)
    if unknown := [word for word in rest if word.startswith("-")] if args.run is _add else rest + theirs:
        raise UserError(f"unknown argument {unknown[0]}. Put -- before a server's command, if that has flags.")
    args.words = [*getattr(args, "words", ()), *rest, *theirs]
    args.find_plugins = find_plugins
    args.run(args, configure(Options()))
    return 0


def _parser() -> Parser:
    parser = Parser(prog="reins mcp", description="Configure MCP servers.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[Any, Config], None], summary: str) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        one.set_defaults(run=run)
        if run not in (_add, _list):
            one.add_argument("name")
        if run in (_add, _add_json, _remove):
            one.add_argument("-s", "--scope", choices=SCOPES, help="local (you, this project), project or user")
        if run in (_add, _add_json):
            one.add_argument("--client-secret", action="store_true", help="ask for it, or read MCP_CLIENT_SECRET")
        return one

    add = command("add", _add, "add a server: NAME -- COMMAND [ARGS...], or NAME URL")
    add.add_argument("words", nargs="*", metavar="NAME COMMAND_OR_URL")
    add.add_argument("-t", "--transport", help="stdio, http, sse or ws (default: http for a URL, else stdio)")
    add.add_argument("-e", "--env", action="append", default=[], metavar="KEY=VALUE")
    add.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'")
    add.add_argument("--client-id", help="an OAuth client that you have registered")
    add.add_argument("--callback-port", type=int, help="the port of its redirect URI")
    command("add-json", _add_json, "add a server from its JSON entry").add_argument("json")
    command("list", _list, "connect to each server and show how that went")
    command("get", _get, "show one server and its tools")
    command("remove", _remove, "remove a server")
    command("login", _login, "log in to a server in the browser")
    command("logout", _logout, "revoke and forget a server's tokens")
    return parser


def _add(args: Any, config: Config) -> None:
    words: list[str] = []
    env = list(args.env)
    for word in args.words:  # `-e A=1 B=2` gives both.
        is_variable = args.env and len(words) < 2 and re.match(r"[A-Za-z_]\w*=", word)
        (env if is_variable else words).append(word)
    if len(words) < 2:
        raise UserError("give a name, then a command or a URL (see reins mcp add --help)")
    args.name, target, *more = words
    kind = args.transport or ("http" if re.match("https?://", target) else "ws" if re.match("wss?://", target) else "")
    oauth = {key: value for key, value in (("clientId", args.client_id), ("callbackPort", args.callback_port)) if value}
    if kind in ("", "stdio"):
        if args.header or oauth:
            raise UserError("--header and the OAuth options are for a server at a URL")
        entry = {"type": "stdio", "command": target, "args": more, "env": _pairs(env, "=", "--env")}
    else:
        if env:
            raise UserError("--env is for a server that runs as a command")
        if more and not args.header:
            raise UserError(f"a server at a URL takes no arguments, but there is {more[0]}")
        headers = {name: value.strip() for name, value in _pairs(args.header + more, ":", "--header").items()}
        entry = {"type": kind, "url": target} | {k: v for k, v in (("headers", headers), ("oauth", oauth)) if v}
    _save(args, config, entry)


def _pairs(texts: list[str], separator: str, flag: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UserError(f"{flag} takes NAME{separator}VALUE")
    return {name.strip(): value for name, _, value in parts}


def _add_json(args: Any, config: Config) -> None:
    _save(args, config, parse_json(os.fsencode(args.json), "the entry"))


def _save(args: Any, config: Config, entry: Json) -> None:
    name, scope, places = args.name, args.scope or "local", config.places
    if config.locks("mcp"):
        raise UserError(f"cannot add {name}: {PLUGINS_ONLY}")
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise UserError(f"the name {name!r} may hold only letters, digits, - and _")
    try:
        spec = parse_spec(entry)
    except ValueError as error:
        raise UserError(f"cannot add {name}: {error}") from None
    if args.client_secret and not spec.oauth.client_id:
        raise UserError("--client-secret needs a client id")
    secret = _ask_secret() if args.client_secret else ""

    def add(servers: Json) -> None:
        if name in servers:
            raise UserError(f"there is a {scope} server named {name} already. Remove it first.")
        servers[name] = entry

    path, keys = _place(config, scope)
    is_new = not path.exists()
    update_part(places, path, keys, add)
    if scope == "project" and is_new:
        path.chmod(0o644)  # It is for everyone who works on the project.
    if secret:
        update_part(
            places, store_path(places), (SECRETS, spec.url), lambda by: by.update({spec.oauth.client_id: secret})
        )
    _say(f"Added the {spec.type} server {name} ({scope}) to {path}")
    if scope == "project" and not config.trusted:
        _say("It starts once you trust this project.")


def _ask_secret() -> str:
    if not (secret := os.environ.get("MCP_CLIENT_SECRET") or (sys.stdin.isatty() and getpass("Client secret: "))):
        raise UserError("no client secret was given. Without a terminal, set MCP_CLIENT_SECRET.")
    return secret


def _place(config: Config, scope: str) -> tuple[Path, tuple[str, ...]]:
    places = config.places
    if scope == "project":
        files = [folder / ".mcp.json" for folder in places.project_folders]
        return next(filter(Path.exists, reversed(files)), files[0]), ("mcpServers",)
    return store_path(places), ("mcpServers",) if scope == "user" else ("projects", str(places.project), "mcpServers")


def _remove(args: Any, config: Config) -> None:
    name, places = args.name, config.places
    places_of = {scope: _place(config, scope) for scope in SCOPES if args.scope in (None, scope)}
    holding = {scope: (path, keys) for scope, (path, keys) in places_of.items() if name in part(read_json(path), *keys)}
    if len(holding) > 1:
        raise UserError(f"{name} is in the scopes {' and '.join(holding)}. Choose one with --scope.")
    if not holding:
        if any(
            name in part(config.claude_state, *keys) for scope, (_, keys) in places_of.items() if scope != "project"
        ):
            raise UserError(f"{name} is in {places.claude_state}, which Reins never changes. Turn it off in /mcp.")
        raise UserError(f"there is no {args.scope or 'stored'} server named {name}")
    ((scope, (path, keys)),) = holding.items()
    old = part(read_json(path), *keys, name)
    update_part(places, path, keys, lambda servers: servers.pop(name, None))
    if (url := str(old.get("url"))) in part(read_json(store_path(places)), SECRETS):
        client = str(part(old, "oauth").get("clientId"))
        update_part(places, store_path(places), (SECRETS, url), lambda secrets: secrets.pop(client, None))
    _say(f"Removed {name} ({scope}) from {path}")


def _list(args: Any, config: Config) -> None:
    async def show(hub: Hub) -> None:
        await hub.ready()
        for server in hub.servers.values():
            _say(_summary(server))
        if not hub.servers:
            _say("No MCP servers are in use. See `reins mcp add --help`.")
        for held in config.held_back:
            if held.startswith("MCP server"):
                _say(f"Waiting for you to trust this project: {held}")

    _with_servers(args, config, show)


def _get(args: Any, config: Config) -> None:
    async def show(hub: Hub) -> None:
        await (server := hub.find(args.name)).settled()
        _say(f"{_summary(server)}\n  from: {server.entry.origin}")
        _say(f"  tools: {', '.join(tool['name'] for tool in server.catalogue.tools) or 'none'}")

    _with_servers(args, config, show)


def _login(args: Any, config: Config) -> None:
    async def log_in(hub: Hub) -> None:
        if (server := hub.find(args.name)).can_log_in:
            await server.settled()  # Its refusal says where to log in, and for which scopes.
        await server.log_in(lambda url: _say(f"If no browser opens, go to {url}"))
        if server.status != "disabled":
            await hub.reconnect(args.name)
        _say(f"Logged in to {server.name}.")

    make_state_folder(config.places)
    _with_servers(args, config, log_in)


def _logout(args: Any, config: Config) -> None:
    _with_servers(args, config, lambda hub: hub.find(args.name).log_out())
    _say(f"Logged out of {args.name}.")


def _summary(server: Server) -> str:
    entry, tools = server.entry, len(server.catalogue.tools)
    state = f"connected, {plural(tools, 'tool')}" if server.status == "connected" else server.status
    cause = f": {server.error}" if server.status == "failed" else ""
    return f"{server.name}: {entry.target} ({entry.spec.type}, {entry.scope}) - {state}{cause}"


class _NoJournal:
    """No tool runs here, so there is nothing to keep."""

    id = ""
    folder = Path(os.devnull)

    def remember(self, kind: str, value: Any) -> None:
        raise ToolError("There is no session.")

    def recall(self, kind: str) -> list[Any]:
        return []


def _with_servers(args: Any, config: Config, use: Callable[[Hub], Awaitable[None]]) -> None:
    warnings: list[str] = []
    sources = Sources(config, plugins=args.find_plugins(config, Options(), warnings.append))
    for warning in (*config.warnings, *warnings, *(problem.message for problem in sources.problems)):
        print(f"reins: {escape_controls(warning)}", file=sys.stderr)

    async def run() -> None:
        workspace = Workspace(config.places.launch, config.env | {"CLAUDECODE": "1"}, config.policy, _NoJournal())
        async with workspace.cleanup:
            hub = Hub(Toolbox(workspace), sources.entries.values(), FrontEnd(), Features())
            workspace.cleanup.push_async_callback(hub.close)
            await use(hub)

    asyncio.run(run())


def _say(text: str) -> None:
    print(escape_controls(text), flush=True)
