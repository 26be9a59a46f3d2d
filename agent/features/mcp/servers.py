"""The servers of a session, with what they add beside tools: commands, mentions and instructions."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from agent import UserError
from agent.core.blocks import as_blocks, note_block
from agent.core.events import Notice
from agent.core.feature import Command, Feature, Features, Told
from agent.core.inbox import Prompt
from agent.core.prompts import MOST_MENTIONS
from agent.core.session import Session
from agent.definitions.plugin import Plugin
from agent.features.mcp.content import Converter
from agent.features.mcp.elicitation import Elicitor, FrontEnd
from agent.features.mcp.schemas import fitted_name
from agent.features.mcp.server import Server
from agent.features.mcp.sources import Sources, save_switch
from agent.features.mcp.spec import ServerEntry, qualified_name
from agent.features.mcp.tool import McpTool, call_tool, output_limit
from agent.options import Options
from agent.text import shorten, to_json
from permissions.families import plain_mcp_name
from tools.base import Call, Result, ToolError
from tools.registry import Offer, Toolbox, lazily
from tools.text import Json

LONGEST_INSTRUCTIONS = 2048


class Hub:
    """Nothing connects until `connect`, or until something needs a server."""

    def __init__(
        self, toolbox: Toolbox, entries: Iterable[ServerEntry], front_end: FrontEnd, features: Features
    ) -> None:
        self.workspace = toolbox.workspace
        self._toolbox = toolbox
        self._elicitor = Elicitor(front_end, features, self.workspace.user.warn)
        self._front_end = front_end
        self.servers = {entry.name: self._new_server(entry) for entry in entries}
        self._declared: dict[tuple[str, str], str] = {}
        """The toolbox's name for each tool of each server. It never passes to another tool."""
        self._listed: dict[str, list[Json]] = {}
        self._stirred = asyncio.Event()
        self._toolbox.arriving.append(self.ready)

    def connect(self) -> None:
        for server in self.servers.values():
            server.start()

    async def ready(self, enough: Callable[[], object] = lambda: False) -> None:
        """Until each server has connected or failed, or until those that have are `enough`."""
        self.connect()
        while any(server.status == "pending" for server in self.servers.values()) and not enough():
            await self._stirred.wait()

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.servers.values()))
        self._stirred.set()

    def find(self, name: str) -> Server:
        for server in self.servers.values():
            if plain_mcp_name(server.name) == plain_mcp_name(name):
                return server
        raise ToolError(f"There is no MCP server named {name}. The servers are: {', '.join(self.servers) or 'none'}.")

    async def call(self, server: str, tool: str, arguments: Json) -> Result:
        """A call that the user's own configuration makes, such as a hook's. No rule is asked."""
        return await call_tool(self.workspace, self.find(server), tool, arguments, Call(""))

    def tool_named(self, qualified: str) -> tuple[Server, str] | None:
        """Its server and its own name there. None too where the names of two tools come out the same."""
        found = [key for key in self._declared if qualified_name(*key) == qualified and key[0] in self.servers]
        return (self.servers[found[0][0]], found[0][1]) if len(found) == 1 else None

    async def reconnect(self, name: str) -> None:
        server = self.find(name)
        if server.status == "disabled":
            raise ToolError(server.trouble)
        server.restart()
        await server.require()

    def changed(self, server: Server) -> None:
        self._stirred.set()
        self._stirred.clear()
        if (tools := server.catalogue.tools) != self._listed.get(server.name, []):
            self._listed[server.name] = tools
            self._offer(server)
        if server.catalogue.has_resources:
            self._offer_builtin("ListMcpResourcesTool")
            self._offer_builtin("ReadMcpResourceTool")

    def _new_server(self, entry: ServerEntry) -> Server:
        return Server(entry, self.workspace, self._elicitor, self._front_end.ask_client, self.changed)

    def _offer(self, server: Server) -> None:
        toolbox = self._toolbox
        for (owner, _), name in self._declared.items():
            if owner == server.name:
                toolbox.offered[name].unavailable = f"the MCP server {owner} to offer it again"
        # Where two names come out the same, the tool that is really called so keeps it.
        for tool in sorted(server.catalogue.tools, key=lambda tool: plain_mcp_name(tool["name"]) != tool["name"]):
            key = server.name, tool["name"]
            if key not in self._declared:
                self._declared[key] = fitted_name(qualified_name(*key), toolbox.offered, "/".join(key))
            name = self._declared[key]
            make = partial(McpTool, server=server, listed=tool, declared_as=name, front_end=self._front_end)
            upfront = server.spec.always_load or tool.get("_meta", {}).get("anthropic/alwaysLoad") is True
            toolbox.add(Offer(name, make, deferred=not upfront, builtin=False))

    def _offer_builtin(self, name: str) -> None:
        if name not in self._toolbox.offered:
            self._toolbox.add(Offer(name, lazily(f"agent.features.mcp.resources:{name}", self)))
            # Once --tools has had its say, it counts as a server's tool, which may join a conversation late.
            self._toolbox.offered[name].builtin = not self._toolbox.chosen(name)


def command_for(server: Server, prompt: Json) -> Command:
    name, declared = qualified_name(server.name, prompt["name"]), prompt.get("arguments", [])
    hint = " ".join(f"<{one['name']}>" if one.get("required") else f"[{one['name']}]" for one in declared)

    async def expand(text: str) -> str:
        arguments = split_arguments(text, [one["name"] for one in declared])
        if missing := [one["name"] for one in declared if one.get("required") and one["name"] not in arguments]:
            raise UserError(f"/{name} needs {', '.join(missing)}. Write /{name} {hint}")
        try:
            answer = await server.get_prompt(prompt["name"], arguments)
        except ToolError as error:
            raise UserError(str(error)) from None
        return shorten(await asyncio.to_thread(_as_text, server, answer["messages"]), output_limit(server.workspace))

    return Command(name, prompt.get("description", "")[:300], expand, hint, source="mcp")


def split_arguments(text: str, names: list[str]) -> dict[str, str]:
    """A word or a quoted phrase for each name. The last takes all that is left, as it was typed."""
    arguments = {}
    for name in names:
        if not (found := re.match(r"""\s*(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""", text)):
            break
        rest = text[found.end() :]
        arguments[name] = text.strip() if name == names[-1] and rest.strip() else found[found.lastindex or 0]
        text = rest
    return arguments


def _as_text(server: Server, messages: list[Json]) -> str:
    converter = Converter(server.workspace, images=0)  # A command is text, so the model gets a path to read.
    is_dialogue = any(message["role"] != "user" for message in messages)
    texts = ((message["role"], converter.block(message["content"])["text"]) for message in messages)
    return "\n\n".join(f"{role}: {text}" if is_dialogue else text for role, text in texts)


class McpServers(Hub, Feature):
    """A front end calls `connect` to have them connect, or awaits `ready`."""

    def __init__(self, session: Session, sources: Sources, front_end: FrontEnd, switches: dict[str, bool]) -> None:
        super().__init__(session.toolbox, sources.entries.values(), front_end, session.features)
        self._switches = switches
        for name in switches.keys() & self.servers.keys():
            self.servers[name].status = "pending" if switches[name] else "disabled"
        self.problems = sources.problems
        self._session = session
        self._places = session.config.places
        self._commands: dict[str, list[Command]] = {}
        self._reported: dict[str, str] = {}
        self._listings: dict[str, asyncio.Task[None]] = {}

    async def start(self) -> None:
        if self.servers and not self._session.toolbox.offers("ToolSearch"):
            self._offer_builtin("WaitForMcpServers")

    def commands(self) -> list[Command]:
        return [command for some in self._commands.values() for command in some]

    async def follow(self, options: Options, plugins: Sequence[Plugin], names: Callable[[str], bool]) -> None:
        """Start, replace and end the servers of these `names`, as they are now configured. The others stay."""
        sources = _sources(self._session, options, plugins)
        self.problems = sources.problems
        ended = [one for name, one in self.servers.items() if names(name) and sources.entries.get(name) != one.entry]
        for server in ended:
            server.disable()
            del self.servers[server.name]
            self._switches.pop(server.name, None)
        for name, entry in sources.entries.items():
            if names(name) and name not in self.servers:
                self.servers[name] = self._new_server(entry)
        await asyncio.gather(*(server.close() for server in ended))

    async def toggle(self, name: str, enabled: bool, *, save: bool = False) -> None:
        """It holds for the rest of the run, and with `save` in this project from now on."""
        server = self.find(name)
        if save:
            save_switch(self._places, server.name, enabled)
        if enabled == server.entry.enabled:  # The settings decide again, also if they change.
            self._switches.pop(server.name, None)
        else:
            self._switches[server.name] = enabled
        if not enabled:
            server.disable()
        elif server.status == "disabled":
            server.restart()
            await server.require()

    async def login(self, name: str, show_url: Callable[[str], object]) -> None:
        await self.find(name).log_in(show_url)
        await self.reconnect(name)

    async def logout(self, name: str) -> None:
        server = self.find(name)
        await server.log_out()
        if server.status != "disabled":
            server.restart()

    def mentions(self) -> list[str]:
        """What may follow an `@`, as far as it is known. The first use has the servers list their resources."""
        for server in self.servers.values():
            if server.status == "connected" and server.catalogue.has_resources and server.name not in self._listings:
                self._listings[server.name] = asyncio.create_task(_list_quietly(server))
        return [f"{server.name}:{item['uri']}" for server in self.servers.values() for item in server.resources]

    def changed(self, server: Server) -> None:
        super().changed(server)
        self._commands[server.name] = [command_for(server, prompt) for prompt in server.catalogue.prompts]
        if (listing := self._listings.get(server.name)) and listing.done():
            del self._listings[server.name]
        if server.status == "connected":
            self._reported.pop(server.name, None)
        elif server.error and self._reported.get(server.name) != server.error:
            self._reported[server.name] = server.error
            self._session.host.show(Notice(server.trouble, "warning"))

    def news(self, told: Told) -> str:
        """A server's advice on its own use."""
        advice = {name: text for name, one in self.servers.items() if (text := one.catalogue.instructions).strip()}
        return "\n\n".join(
            f"The MCP server {name} describes its use:\n{advice[name][:LONGEST_INSTRUCTIONS]}"
            for name in told.new("mcp_instructions", advice)
        )

    async def on_prompt(self, prompt: Prompt) -> list[Json]:
        if prompt.verbatim or "@" not in prompt.text or not self.servers:
            return []
        names = "|".join(map(re.escape, sorted(self.servers, key=len, reverse=True)))
        attached: list[Json] = []
        for name, written in list(dict.fromkeys(re.findall(rf"(?<!\S)@({names}):(\S+)", prompt.text)))[:MOST_MENTIONS]:
            uri = written.rstrip(
                ".,;:!?'\"" + (")" if "(" not in written else "")
            )  # A sentence may end right after it.
            await (server := self.servers[name]).settled()
            if not self._session.toolbox.offers("ReadMcpResourceTool"):
                why = "No resources can be read." if server.status == "connected" else server.trouble
                self._session.host.show(Notice(f"@{name}:{uri} was not attached. {why}", "warning"))
                continue
            result = (await self._session.dispatcher.run("ReadMcpResourceTool", {"server": name, "uri": uri})).result
            attached.append(note_block(f"The user mentioned {uri} of the MCP server {name}. Reading it gave:"))
            attached += [*as_blocks(result.content), *map(note_block, result.notes)]
        return attached


async def _list_quietly(server: Server) -> None:
    with suppress(ToolError):
        await server.list_resources()


def _sources(session: Session, options: Options, plugins: Sequence[Plugin]) -> Sources:
    clients = [to_json({"mcpServers": options.client_servers}).decode()] if options.client_servers else []
    only_flags = options.strict_mcp_config or options.bare
    return Sources(session.config, options.mcp_config + clients, plugins, only_flags=only_flags)


def configured(
    session: Session, options: Options, plugins: Sequence[Plugin], front_end: FrontEnd | None, switches: dict[str, bool]
) -> McpServers:
    sources = _sources(session, options, plugins)
    for problem in sources.problems:
        session.warn(problem.message)
    return McpServers(session, sources, front_end or FrontEnd(), switches)


async def connect_own(
    front_end: FrontEnd | None, session: Session, entries: list[Json], warn: Callable[[str], None]
) -> None:
    sources = Sources(session.config, [to_json({"mcpServers": entry}).decode() for entry in entries], only_flags=True)
    for problem in sources.problems:
        warn(problem.message.removeprefix("--mcp-config: "))
    wanted = {name for entry in entries for name in entry}
    sources.entries = {name: entry for name, entry in sources.entries.items() if name in wanted}
    without_client = replace(front_end or FrontEnd(), ask_client=None)  # An agent file cannot reach its servers.
    session.add(servers := McpServers(session, sources, without_client, switches={}))
    await servers.start()
    await servers.ready()
