"""How to reach one server, as a configuration file says it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from agent.core.host import AskClient
from agent.features.mcp.elicitation import Elicitor
from permissions.families import plain_mcp_name
from tools.base import ToolError
from tools.text import Json
from tools.variables import VARIABLE, fill_variables
from tools.workspace import Workspace

CLOSED = "it closed the connection"


class OAuth(Struct, rename="camel"):
    client_id: str = ""
    callback_port: Annotated[int, Meta(ge=0, le=65535)] = 0
    scopes: str | list[str] | None = None
    auth_server_metadata_url: str = ""


class ToolPolicy(Struct):
    """What the program that gives a server says about one of its tools."""

    name: str
    permission_policy: Literal["always_allow", "always_ask", "always_deny"] | None = None
    org_max_permission: Literal["allow", "ask", "blocked"] = "allow"

    @property
    def denies(self) -> bool:
        return self.permission_policy == "always_deny" or self.org_max_permission == "blocked"

    @property
    def asks(self) -> bool:
        return self.permission_policy == "always_ask" or self.org_max_permission == "ask"


class Spec(Struct, rename="camel"):
    type: Literal["stdio", "http", "sse", "ws", "sdk"] = "stdio"
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    headers_helper: str = ""
    oauth: OAuth = msgspec.field(default_factory=OAuth)
    timeout: Annotated[float, Meta(ge=0)] = 0
    """For one call, in milliseconds."""
    always_load: bool = False
    tools: list[ToolPolicy] = []

    def policy(self, tool: str) -> ToolPolicy:
        return next((policy for policy in self.tools if policy.name == tool), ToolPolicy(tool))

    def expanded(self, env: Mapping[str, str]) -> Spec:
        fill = partial(fill_variables, env=env)
        return replace(
            self,
            command=fill(self.command),
            args=[fill(word) for word in self.args],
            env={name: fill(text) for name, text in self.env.items()},
            cwd=fill(self.cwd),
            url=fill(self.url),
            headers={name: fill(text) for name, text in self.headers.items()},
        )

    def unset_variables(self, env: Mapping[str, str]) -> list[str]:
        texts = [self.command, *self.args, *self.env.values(), self.cwd, self.url, *self.headers.values()]
        found = (found for text in texts for found in re.finditer(VARIABLE, text))
        return sorted({one[1] for one in found if one[2] is None and one[1] not in env})


class ServerEntry(Struct):
    name: str
    spec: Spec
    scope: str
    origin: str
    """The file or flag that it came from."""
    enabled: bool = True
    variables: dict[str, str] = {}
    """What its processes get beside the session's environment."""
    client_secret: str = ""

    @property
    def target(self) -> str:
        """The command or URL as written, so without the secrets that variables may hold."""
        spec = self.spec
        return " ".join([spec.command, *spec.args]) if spec.type == "stdio" else spec.url

    def folder(self, cwd: str, root: Path) -> Path:
        """Where its process runs. In a project's file, a relative `cwd` starts from that file."""
        start = Path(self.origin).parent if cwd and self.scope == "project" else root
        return start / os.path.expanduser(cwd)


def parse_spec(raw: Any) -> Spec:
    """Raises ValueError with the cause."""
    if not isinstance(raw, dict):
        raise ValueError("expected an object with a command or a url")
    fields = {key: value for key, value in raw.items() if value is not None}
    if "url" in fields and "type" not in fields and "command" not in fields:
        raise ValueError('it has a url but no type. Add "type": "http" (or "sse", or "ws")')
    kind = str(fields.get("type", "stdio")).lower()
    fields["type"] = "http" if re.fullmatch("streamable[-_]?http", kind) else kind
    if fields["type"] not in ("stdio", "http", "sse", "ws", "sdk"):
        raise ValueError(f"the type {kind!r} is none of stdio, http, sse and ws")
    fields |= {key: _as_text(fields[key]) for key in ("args", "env", "headers") if key in fields}
    listed = fields.get("tools")  # Other programs list names under this key, and people copy their entries.
    fields["tools"] = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    try:
        spec = msgspec.convert(fields, Spec, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
    spec.cwd = spec.cwd.replace("${workspaceFolder}", ".")  # As in the entries that people copy from their editor.
    if spec.type == "stdio" and not spec.command.strip():
        raise ValueError("it has no command")
    if spec.type in ("http", "sse", "ws") and not spec.url.strip():
        raise ValueError("it has no url")
    return spec


def _as_text(values: Any) -> Any:
    """People write `"PORT": 8080` and `"DEBUG": true`."""

    def text(value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool | int | float) else value

    if isinstance(values, dict):
        return {key: text(value) for key, value in values.items() if value is not None}
    return [text(value) for value in values] if isinstance(values, list) else values


def qualified_name(server: str, name: str) -> str:
    """A tool's name in rules and hooks, and a prompt's as a command."""
    return f"mcp__{plain_mcp_name(server)}__{plain_mcp_name(name)}"


class Catalogue(Struct):
    info: Json = {}
    instructions: str = ""
    tools: list[Json] = []
    prompts: list[Json] = []
    has_resources: bool = False


class Failure(Struct):
    reason: str
    fatal: bool = False
    """The connection is of no more use."""
    stale: bool = False
    """The server had forgotten our session, and so did nothing."""
    needs_login: bool = False
    challenge: Any = None


class ServerSetup:
    """What a connection has to know of its server."""

    def __init__(
        self, entry: ServerEntry, workspace: Workspace, elicitor: Elicitor, ask_client: AskClient | None
    ) -> None:
        self.entry = entry
        self.name = entry.name
        self.workspace = workspace
        self.env = workspace.env | {"CLAUDE_PROJECT_DIR": str(workspace.root)} | entry.variables
        self.spec = entry.spec.expanded(self.env)
        self.elicitor = elicitor
        self._ask_client = ask_client
        self.deliver: Callable[[Json], None] = lambda message: None
        """Takes what a server of type sdk says unasked. Before it has connected, that is no news."""
        self.start_seconds = workspace.number("MCP_TIMEOUT", 30_000) / 1000

    async def relay(self, message: Json) -> Json:
        if not self._ask_client:
            raise ToolError("a server of type sdk needs a client on --input-format stream-json")
        answer: Json = (await self._ask_client("mcp_message", server_name=self.name, message=message))["mcp_response"]
        return answer
