"""The servers of a session, with what they add beside tools: commands, mentions and instructions."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from agent.core.blocks import as_blocks, note_block
from agent.core.events import Notice
from agent.core.prompts import MOST_MENTIONS
from agent.core.seams import Command, Prompt
from agent.core.session import Session
from agent.extensions.mcp.sources import Sources
from agent.extensions.mcp.store import save_switch
from agent.settings.places import Places
from tools.base import Json, ToolError
from tools.mcp.hub import Hub
from tools.mcp.server import Server

LONGEST_INSTRUCTIONS = 2048


class Mcp(Hub):
    def __init__(self, session: Session, places: Places, sources: Sources) -> None:
        super().__init__(session.workspace, sources.entries.values())
        self.problems = sources.problems
        self._session = session
        self._places = places
        self._commands: dict[str, list[Command]] = {}
        self._reported: dict[str, str] = {}
        self._listings: dict[str, asyncio.Task[None]] = {}
        session.seams.on_prompt.append(self._mentioned_resources)
        session.seams.opening.append(lambda: self._instructions(again=True))
        session.seams.reminders.append(self._instructions)

    async def toggle(self, name: str, enabled: bool, *, save: bool = False) -> None:
        """With `save`, it holds in this project from now on."""
        server = self.find(name)
        if save:
            save_switch(self._places, server.name, enabled)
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
        self._follow_prompts(server)
        if (listing := self._listings.get(server.name)) and listing.done():
            del self._listings[server.name]
        if server.status == "connected":
            self._reported.pop(server.name, None)
        elif server.error and self._reported.get(server.name) != server.error:
            self._reported[server.name] = server.error
            self._session.host.show(Notice(server.trouble, "warning"))

    def _follow_prompts(self, server: Server) -> None:
        from agent.extensions.mcp.prompts import command_for

        commands = self._session.seams.commands
        for command in self._commands.get(server.name, ()):
            commands.pop(command.name, None)
        self._commands[server.name] = [command_for(server, prompt) for prompt in server.catalogue.prompts]
        commands.update((command.name, command) for command in self._commands[server.name])

    def _instructions(self, *, again: bool = False) -> str:
        """A server's advice on its own use, once for each conversation."""
        file = self._session.file
        told = [] if again else file.latest("mcp_instructions", [])
        new = [one for one in self.servers.values() if one.catalogue.instructions.strip() and one.name not in told]
        if new:
            file.remember("mcp_instructions", [*told, *(server.name for server in new)])
        return "\n\n".join(
            f"The MCP server {server.name} describes its use:\n{server.catalogue.instructions[:LONGEST_INSTRUCTIONS]}"
            for server in new
        )

    async def _mentioned_resources(self, prompt: Prompt) -> list[Json]:
        if prompt.verbatim or "@" not in prompt.text or not self.servers:
            return []
        names = "|".join(map(re.escape, sorted(self.servers, key=len, reverse=True)))
        attached: list[Json] = []
        for name, written in list(dict.fromkeys(re.findall(rf"(?<!\S)@({names}):(\S+)", prompt.text)))[:MOST_MENTIONS]:
            uri = written.rstrip(".,;:!?'\"" + ")" * ("(" not in written))  # A sentence may end right after it.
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
