"""A WebSocket whose every message is an event."""

from __future__ import annotations

import asyncio
from urllib.parse import urlsplit

from msgspec.structs import replace
from websockets import CloseCode, ConnectionClosed, Subprotocol, WebSocketException
from websockets.asyncio.client import ClientConnection, connect
from websockets.headers import validate_subprotocols
from websockets.uri import parse_uri

from permissions import Policy
from permissions.domains import host_of
from tools.base import ToolError
from tools.concurrency import in_thread
from tools.http import tls_context
from tools.monitor.feed import Feed
from tools.sandbox.hosts import Hosts
from tools.shell.output import Output
from tools.web import addresses
from tools.workspace import Workspace

MAX_MESSAGE = 2**20
CONNECT_SECONDS = 30
CLOSE_SECONDS = 0.2


class Target:
    """A URL that is well formed, and whose host the settings do not rule out. Nothing has been looked up yet."""

    def __init__(self, url: str, protocols: list[str], workspace: Workspace) -> None:
        if not (url.isascii() and url.isprintable()) or " " in url:
            raise ToolError("ws.url must be ASCII, without whitespace. Percent-encode the rest.")
        if len(set(protocols)) < len(protocols):
            raise ToolError("ws.protocols names a subprotocol twice.")
        self._url, self._env = url, workspace.connection_env
        self._protocols = [Subprotocol(name) for name in protocols]
        try:
            if "@" in urlsplit(url).netloc:
                raise ToolError("ws.url cannot hold a user name or password.")
            self._uri = parse_uri(url)
            validate_subprotocols(self._protocols)
        except (ValueError, WebSocketException) as error:
            raise ToolError(f"ws needs a ws:// or wss:// URL, and protocols that are plain tokens: {error}") from None
        if not (host := host_of(url)):
            raise ToolError("The host in ws.url is not a valid name or address.")
        self._host, self._is_named = host, workspace.policy.names_host(host)
        self._check_domain_lists(workspace)

    async def open(self) -> ClientConnection:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                tls = tls_context(self._env, anonymous=not self._is_named) if self._uri.secure else None
                found = await in_thread(addresses.resolve, self._host, self._uri.port)
                # Given a socket, the library looks nothing up and follows no redirect.
                return await connect(
                    self._url,
                    sock=await addresses.dial(found, self._uri.port),
                    ssl=tls,
                    subprotocols=self._protocols or None,
                    max_size=MAX_MESSAGE,
                    close_timeout=CLOSE_SECONDS,
                )
        except addresses.PrivateAddress as error:
            raise ToolError(f"{error.problem}, and a WebSocket may not go there.") from None
        except (OSError, ValueError, WebSocketException) as error:
            raise ToolError(f"Could not open {self._url}: {str(error) or 'it timed out'}") from None

    def _check_domain_lists(self, workspace: Workspace) -> None:
        network = workspace.sandbox_settings().network
        no_rules = Policy(root=workspace.root, home=workspace.policy.home)  # The gate judges WebFetch rules.
        if Hosts(replace(network, allowed_domains=("*",)), no_rules).refusal(self._host, self._uri.port):
            raise ToolError(f"{self._host} is in sandbox.network.deniedDomains.")
        if network.allow_managed_domains_only and Hosts(network, no_rules).refusal(self._host, self._uri.port):
            raise ToolError(f"{self._host} is not among the allowed domains, and allowManagedDomainsOnly is set.")


async def follow(connection: ClientConnection, output: Output, feed: Feed) -> str:
    try:
        while True:
            message = await connection.recv()
            event = message if isinstance(message, str) else f"[binary frame, {len(message)} bytes]"
            output.add(f"{event}\n".encode())
            feed.add(event)
            await asyncio.sleep(0)  # With messages waiting, `recv` never lets the loop run.
    except ConnectionClosed as closed:
        if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG and not closed.rcvd_then_sent:
            raise ToolError("A message was over the limit of 1 MiB. Subscribe to a filtered feed.") from None
        if not closed.rcvd:
            raise ToolError(f"The connection was lost (close code {connection.close_code}).") from None
        return f"The server closed the socket with code {closed.rcvd.code}. {closed.rcvd.reason}".strip()
    finally:
        output.close()
        await connection.close()
