"""Logging in to a server. The `mcp` package runs the flow, and refreshes and stores the tokens."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from tools.shell.process import find_program

if TYPE_CHECKING:
    from tools.mcp.remote import Remote


async def authorization(remote: Remote) -> UserAuth:
    """It sends stored tokens and never opens a browser: without them, a request raises AuthorizationRequiredError."""
    entry, state = remote.server.entry, remote.server.workspace.policy.state
    # Where nothing can be saved, a server that needs no login must still work.
    store = FileOAuthStore(state, encryption_key=None) if state and os.access(state, os.W_OK) else InMemoryOAuthStore()
    wishes = entry.spec.oauth
    fixed = bool(wishes.callback_port or wishes.client_id)

    def configured(client: RegisteredClient | None) -> UserAuth:
        settings = ServerSettings(
            client=client,
            issuer=re.sub(r"/\.well-known/[^/]+", "", wishes.auth_server_metadata_url) or None,
            scopes=wishes.scopes.split() if isinstance(wishes.scopes, str) else wishes.scopes,
            # A client that was registered by hand has this very address on record.
            redirect_uri=f"http://localhost:{wishes.callback_port}/callback" if fixed else None,
            allow_fixed_redirect_uri=fixed,
        )
        app = OAuthApp("Reins", store=store, server_settings={remote.url: settings}, http_client_factory=remote.client)
        return app.auth(remote.url, user_id="local")

    if not wishes.client_id:
        return configured(None)
    issuer = (await configured(None).discover()).authorization_server.issuer
    secret = entry.client_secret or None
    return configured(RegisteredClient(issuer=issuer, client_id=wishes.client_id, client_secret=secret))


async def log_in(remote: Remote, challenge: Challenge | None, show_url: Callable[[str], object]) -> None:
    async def open_url(url: str) -> None:
        show_url(url)
        _open_browser(url, remote.server.workspace.env)

    await remote.prepare()
    await authorize_in_browser(await authorization(remote), challenge, open_url=open_url)


async def log_out(remote: Remote) -> None:
    await remote.prepare()
    await (await authorization(remote)).delete_tokens()


def _open_browser(url: str, env: Mapping[str, str]) -> None:
    """Not through `webbrowser`, which hands the browser our terminal and our keys. The browser may outlive us."""
    with suppress(OSError, ValueError):  # The user has the URL.
        opener = find_program("xdg-open", env) or find_program("wslview", env) or "/usr/bin/open"
        words = shlex.split(env.get("BROWSER", "").split(":")[0]) or [opener]
        argv = [word.replace("%s", url) for word in words] if "%s" in "".join(words) else [*words, url]
        quiet = subprocess.DEVNULL
        browser = subprocess.Popen(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        threading.Thread(target=browser.wait, daemon=True).start()
