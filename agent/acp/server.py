"""The requests that an editor may send. The `acp` package finds each by its name."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from msgspec.structs import replace

from agent import UserError, __version__
from agent.acp import selectors
from agent.acp.conversation import AUTH_REQUIRED, FAILED, Conversation
from agent.acp.link import Link
from agent.acp.prompts import Block
from agent.core.session_index import find_session, first_folder, is_session_id, session_files, sessions_in
from agent.core.session_outline import title_of
from agent.model.endpoint import LocalServer, NoCredentials
from agent.options import Options
from agent.settings.places import find_places
from agent.text import new_uuid, to_json
from tools.base import ToolError
from tools.text import Json, replace_surrogates

INVALID, NOT_FOUND = -32602, -32002
PAGE = 50
McpServer = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer
_LOGIN = schema.TerminalAuthMethod(
    id="api-key", name="Enter an Anthropic API key", description="Reins stores it for you alone.", args=["--login"]
)


class Server:
    def __init__(self, options: Options, local: LocalServer | None) -> None:
        self._options, self._local = options, local
        self._capabilities = schema.ClientCapabilities()
        self._open: dict[str, Conversation] = {}

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def close(self) -> None:
        await asyncio.gather(*(conversation.close() for conversation in self._open.values()))

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **rest: Any
    ) -> schema.InitializeResponse:
        self._capabilities = client_capabilities or self._capabilities
        auth = self._capabilities.auth
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="reins", title="Reins", version=__version__),
            auth_methods=[_LOGIN] if auth and auth.terminal else [],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                    additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
                ),
            ),
        )

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        conversation = await self._begin(session_id := new_uuid(), is_new=True, **request)
        conversation.introduce()
        return schema.NewSessionResponse(session_id=session_id, **selectors.state(conversation.app))

    async def load_session(self, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        conversation = await self._begin(session_id, is_new=False, **request)
        await conversation.replay()
        conversation.introduce()
        return schema.LoadSessionResponse(**selectors.state(conversation.app))

    async def resume_session(self, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        conversation = await self._begin(session_id, is_new=False, **request)
        conversation.introduce()
        return schema.ResumeSessionResponse(**selectors.state(conversation.app))

    async def close_session(self, session_id: str, **rest: Any) -> None:
        await self._find(session_id).close()
        self._open.pop(session_id, None)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **rest: Any
    ) -> schema.ListSessionsResponse:
        if cursor and not cursor.isdecimal():
            raise RequestError(INVALID, "That cursor did not come from Reins.")
        with _explained():
            return await asyncio.to_thread(_page_of_sessions, cwd, int(cursor or 0))

    async def prompt(self, session_id: str, prompt: list[Block], **rest: Any) -> schema.PromptResponse:
        with _explained():
            return schema.PromptResponse(stop_reason=await self._find(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **rest: Any) -> None:
        if conversation := self._open.get(session_id):
            conversation.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **rest: Any) -> None:
        await self.set_config_option("mode", session_id, mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **rest: Any
    ) -> schema.SetSessionConfigOptionResponse:
        conversation = self._find(session_id)
        with _explained(INVALID):
            await conversation.choose(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=[*selectors.options(conversation.app)])

    def _find(self, session_id: str) -> Conversation:
        if not (conversation := self._open.get(session_id)):
            raise RequestError(NOT_FOUND, f"The conversation {session_id} is not open.")
        return conversation

    async def _begin(
        self,
        session_id: str,
        is_new: bool,
        cwd: str,
        mcp_servers: list[McpServer] | None = None,
        additional_directories: list[str] | None = None,
        config_options: list[schema.InitialSessionConfigOption1 | schema.InitialSessionConfigOption2] | None = None,
        system_prompt: object = None,
        **rest: Any,
    ) -> Conversation:
        folders = [cwd, *(additional_directories or [])]
        if wrong := [folder for folder in folders if not (os.path.isabs(folder) and os.path.isdir(folder))]:
            raise RequestError(INVALID, f"{wrong[0]} is not the absolute path of a folder.")
        if system_prompt:
            raise RequestError(INVALID, "Give a system prompt to `reins acp` itself, with --append-system-prompt.")
        options = replace(
            self._options,
            cwd=Path(cwd),
            add_dir=[*self._options.add_dir, *folders[1:]],
            mcp_config=[*self._options.mcp_config, *_mcp_config(mcp_servers or [])],
        )
        if earlier := self._open.get(session_id):
            await self.close_session(session_id)
        if not is_new and _is_stored(session_id, Path(cwd)):
            options.resume = session_id
        elif is_new or earlier:  # One that has had no prompt yet has no file.
            options.session_id = session_id
        else:
            raise RequestError(NOT_FOUND, f"There is no conversation with the id {session_id}.")
        link = Link(self._client, self._capabilities, session_id, folders)
        self._open[session_id] = conversation = Conversation(options, self._local, link)
        try:
            with _explained():
                await conversation.open()
                for chosen in config_options or []:
                    await conversation.choose(chosen.config_id, str(chosen.value))
        except BaseException:
            await conversation.close()
            self._open.pop(session_id, None)
            raise
        return conversation


@contextmanager
def _explained(code: int = FAILED) -> Iterator[None]:
    """Editors show an error's message, and seldom its data."""
    try:
        yield
    except NoCredentials as error:
        advice = "Run `reins auth login` in a terminal to store a key, or set the variables in the editor's settings."
        raise RequestError(AUTH_REQUIRED, f"Reins has {error}\n{advice}") from None
    except (UserError, ToolError, OSError) as error:
        raise RequestError(code, replace_surrogates(str(error))) from None


def _mcp_config(servers: list[McpServer]) -> list[str]:
    """In the form of --mcp-config."""
    specs: Json = {}
    for server in servers:
        if isinstance(server, schema.AcpMcpServer):
            raise RequestError(INVALID, f"The MCP server {server.name} must use stdio, HTTP or SSE.")
        if isinstance(server, schema.McpServerStdio):
            env = {variable.name: variable.value for variable in server.env}
            specs[server.name] = {"command": server.command, "args": server.args, "env": env}
        else:
            headers = {header.name: header.value for header in server.headers}
            specs[server.name] = {"type": server.type, "url": server.url, "headers": headers}
    return [to_json({"mcpServers": specs}).decode()] if specs else []


def _is_stored(session_id: str, cwd: Path) -> bool:
    places = find_places(cwd, os.environ)
    homes = (places.state, places.claude)
    return is_session_id(session_id) and any(find_session(home, places.launch, session_id) for home in homes)


def _page_of_sessions(cwd: str | None, start: int) -> schema.ListSessionsResponse:
    places = find_places(Path(cwd) if cwd else Path.home(), os.environ)
    if cwd:
        paths = session_files(places.state, places.launch)
    else:
        entries = [entry for folder in (places.state / "projects").glob("*") for entry in sessions_in(folder)]
        paths = [Path(entry) for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime_ns)]
    page = schema.ListSessionsResponse(sessions=[], next_cursor=str(start + PAGE) if paths[start + PAGE :] else None)
    for path in paths[start : start + PAGE]:
        with suppress(OSError):  # Another run may remove it meanwhile.
            if is_session_id(path.stem) and (folder := cwd or first_folder(str(path))):
                changed = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()
                title = replace_surrogates(title_of(path))
                page.sessions += [schema.SessionInfo(session_id=path.stem, cwd=folder, title=title, updated_at=changed)]
    return page
