"""The whole flow against the official package's authorization server. The browser is a script that follows links."""

import os
import secrets
import socket
import stat
import sys
import time
from contextlib import closing

import pytest
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from tests.features.mcp.demo_server import build
from tests.features.mcp.peers import flag, serving
from tests.repl.terminal import Terminal
from tests.support.replies import call
from tools.base import ToolError

pytestmark = pytest.mark.anyio
BROWSER = {"BROWSER": f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'"}


class Authority:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.consents = True

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.consents:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or [], "client_id": client.client_id}
        code = AuthorizationCode(code=secrets.token_hex(), expires_at=time.time() + 60, **fields)
        self.codes[code.code] = code
        return construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, grant, scopes=None):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        fields = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh = {refresh: RefreshToken(token=refresh, **fields)}
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access, self.refresh = {}, {}


@pytest.fixture
def authority():
    authority = Authority()

    def app(url):
        settings = AuthSettings(
            issuer_url=url,
            resource_server_url=f"{url}/mcp",
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        return build(auth_server_provider=authority, auth=settings).streamable_http_app()

    with serving(app) as url:
        authority.entry = {"type": "http", "url": f"{url}/mcp"}
        yield authority


def test_a_login_from_the_repl(api, authority):
    api.script(adding := call("mcp__demo__add", a=1, b=2), "Three.")
    flags = ("--allowedTools", "mcp__demo", "--mcp-config", flag(demo=authority.entry))
    with closing(Terminal(*flags, env=os.environ | api.env | BROWSER)) as terminal:
        terminal.wait("needs a login")
        terminal.send("/mcp")
        terminal.answer("needs-auth", "1")
        terminal.answer("Log in", "2")
        terminal.wait_idle("demo: connected")
        assert "Log in at this address:\nhttp://127.0.0.1" in terminal.text
        terminal.send("add")
        terminal.wait_idle("Three.")
    assert "3" in api.result(adding).text


async def test_a_login_is_kept_privately_refreshed_and_ended(app_of, authority, home):
    async with app_of({"demo": authority.entry}, env=BROWSER) as app:
        assert app.mcp.find("demo").status == "needs-auth"
        assert "reins mcp login demo" in app.session.host.notices
        assert not authority.clients
        await app.mcp.login("demo", (shown := []).append)
        assert len(shown) == 1 and app.mcp.find("demo").status == "connected"

    tokens = home / ".reins/oauth.sqlite3"
    assert stat.S_IMODE(tokens.stat().st_mode) == 0o600
    async with app_of({"demo": authority.entry}, permission_mode="bypassPermissions") as app:
        authority.access.clear()
        sent = (await app.use("mcp__demo__header", name="authorization")).text
        assert [sent] == [f"Bearer {token}" for token in authority.access]
        assert (await app.use("Read", file_path=str(tokens))).text.startswith("Permission denied")
        assert (await app.use("Bash", command=f"cat {tokens}")).text.startswith("Permission denied")
        await app.mcp.logout("demo")
        assert "needs a login" in (await app.use("mcp__demo__add", a=1, b=2)).text


async def test_a_refused_login_and_a_wrong_token_say_so(app_of, authority):
    authority.consents = False
    fixed = authority.entry | {"headers": {"Authorization": "Bearer wrong"}}
    async with app_of({"demo": authority.entry, "fixed": fixed}, env=BROWSER) as app:
        assert "HTTP 401" in app.mcp.find("fixed").error
        with pytest.raises(ToolError, match="login to demo failed"):
            await app.mcp.login("demo", len)


def test_the_command_logs_in_with_a_registered_client(reins, authority):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    authority.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret="hush",
        redirect_uris=[f"http://localhost:{port}/callback"],
        token_endpoint_auth_method="client_secret_post",
    )
    flags = ["--client-id", "mine", "--client-secret", "--callback-port", str(port)]
    reins("mcp", "add", *flags, "demo", authority.entry["url"], env={"MCP_CLIENT_SECRET": "hush"})
    done = reins("mcp", "login", "demo", env=BROWSER)
    assert (done.stderr, done.stdout.splitlines()[-1:]) == ("", ["Logged in to demo."])
    assert [token.client_id for token in authority.access.values()] == ["mine"]
