"""Every connection goes to a loopback server of the test's own. Other addresses exist only in a stubbed resolver."""

import json
import socket
import ssl
from contextlib import asynccontextmanager

import pytest
import trustme
from websockets.asyncio.server import serve

from agent.api import Answer
from agent.settings import places
from tests.support.replies import call
from tests.tools.shell.waiting import until
from tools.web import addresses

pytestmark = pytest.mark.anyio


@pytest.fixture
def watch(api, session_of):
    """Gives the call's result, and all that the model has heard when the watch is over."""
    api.responder = "Noted."

    async def approve(approval):
        watch.approvals.append(approval)
        return Answer(True)

    async def watch(url, protocols=(), timeout_ms=20_000, **options):
        ws = {"url": url, "protocols": list(protocols)}
        api.script(started := call("Monitor", description="feed", ws=ws, timeout_ms=timeout_ms))
        async with session_of(approve, **options) as session:
            await session.ask("go")
            await until(lambda: not session.workspace.tasks.running)
            if session.inbox:
                await session.turn()
        return api.result(started), api.requests[-1].text

    watch.approvals = []
    return watch


@pytest.fixture
def server(monkeypatch):
    """`feed.test` counts as public, and only the check knows that it is this machine."""
    monkeypatch.setattr(addresses, "resolve", lambda host, port: {"feed.test": ["127.0.0.1"]}[host])

    @asynccontextmanager
    async def server(handler, **options):
        async with serve(handler, "127.0.0.1", 0, **options) as serving:
            yield f"{'wss' if 'ssl' in options else 'ws'}://feed.test:{serving.sockets[0].getsockname()[1]}/events"

    return server


@pytest.fixture
def offline(monkeypatch):
    """Names resolve to what the test puts in the dict, and nothing is ever dialled."""
    answers, real = {}, socket.getaddrinfo

    def look_up(host, port, *args, **kwargs):
        if host == "127.0.0.1":
            return real(host, port, *args, **kwargs)
        return [(0, 0, 0, "", (address, port)) for address in answers.get(host, [host])]

    async def dial(found, port):
        raise OSError("dialled")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(addresses, "dial", dial)
    return answers


async def test_messages_are_events_and_the_close_code_is_told(server, watch):
    async def handler(peer):
        for message in (f"{peer.subprotocol} {peer.request.headers['Host']}", "two\nlines", bytes(512)):
            await peer.send(message)
        await peer.close(4001, "bye")

    async with server(handler, subprotocols=["v2"]) as url:
        _, heard = await watch(url, ["v1", "v2"], allowed_tools=["Monitor", "WebFetch(domain:feed.test)"])
    for part in ("> v2 feed.test:", "> two\n  lines", "> [binary frame, 512 bytes]", "code 4001. bye"):
        assert part in heard
    assert [approval.always for approval in watch.approvals] == [[]]


@pytest.mark.parametrize("size", [2**20, 2**20 + 1])
async def test_a_message_over_one_mebibyte_ends_the_watch(server, watch, size):
    async with server(lambda peer: peer.send("x" * size)) as url:
        _, heard = await watch(url)
    assert ("limit of 1 MiB" in heard) == (size > 2**20) == ("> xxx" not in heard) and len(heard) < 20_000


async def test_the_deadline_closes_the_socket(server, watch):
    codes = []

    async def handler(peer):
        await peer.wait_closed()
        codes.append(peer.close_code)

    async with server(handler) as url:
        _, heard = await watch(url, timeout_ms=1000)
    assert "limit of 1 s" in heard and codes == [1000]


async def test_a_lost_connection_is_a_failure(server, watch):
    async def handler(peer):
        await (await peer.ping())
        peer.transport.abort()

    async with server(handler) as url:
        _, heard = await watch(url)
    assert "failed: The connection was lost (close code 1006)" in heard


@pytest.mark.parametrize("name", ["feed.test", "other.test"])
async def test_the_certificate_must_fit_the_name(server, watch, tmp_path, name):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with server(lambda peer: peer.send("secure"), ssl=tls) as url:
        result, heard = await watch(url, env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
    assert ("> secure" in heard) == (name == "feed.test") == ("certificate" not in result.text)


async def test_a_redirect_is_not_followed(server, watch):
    paths = []

    def redirect(peer, request):
        paths.append(request.path)
        response = peer.respond(302, "")
        response.headers["Location"] = f"ws://127.0.0.1:{peer.local_address[1]}/private"
        return response

    async with server(None, process_request=redirect) as url:
        result, _ = await watch(url)
    assert "redirect" in result.text and paths == ["/events"]


@pytest.mark.parametrize(
    "found", [["10.0.0.7"], ["169.254.169.254"], ["fe80::1"], ["::ffff:127.0.0.1"], ["93.184.216.34", "192.168.1.1"]]
)
async def test_a_name_with_a_private_address_is_refused_whatever_the_rules_allow(offline, watch, found):
    offline["feed.test"] = found
    result, _ = await watch("wss://feed.test/", allowed_tools=["WebFetch(domain:feed.test)"])
    assert "a WebSocket may not go there" in result.text


@pytest.mark.parametrize(
    ("url", "protocols", "complaint"),
    [
        ("ws://2130706433/", [], "may not go there"),
        ("ws://[::1]/", [], "may not go there"),
        ("https://feed.test/", [], "ws:// or wss://"),
        ("ws://feed.test:99999/", [], "ws:// or wss://"),
        ("ws://me:secret@feed.test/", [], "password"),
        ("ws://me@feed.test/", [], "password"),
        ("ws://feed.test/a b", [], "whitespace"),
        ("ws://feed.test/\r\nX: y", [], "whitespace"),
        ("ws://féed.test/", [], "ASCII"),
        ("ws://feed.test/", ["a", "a"], "twice"),
        ("ws://feed.test/", ["a,b"], "invalid subprotocol"),
    ],
)
async def test_bad_targets_are_refused(offline, watch, url, protocols, complaint):
    result, _ = await watch(url, protocols)
    assert complaint in result.text


async def test_domain_lists_hold_with_the_sandbox_off(offline, watch, tmp_path, monkeypatch):
    offline.update({name: ["93.184.216.34"] for name in ("ours.test", "mine.test")})
    mine = json.dumps({"sandbox": {"network": {"deniedDomains": ["*.bad.test"], "allowedDomains": ["mine.test"]}}})
    assert "deniedDomains" in (await watch("wss://A.bad.test./", settings=mine))[0].text
    assert "dialled" in (await watch("wss://ours.test/", settings=mine))[0].text

    monkeypatch.setattr(places, "MANAGED", tmp_path)
    network = {"allowManagedDomainsOnly": True, "allowedDomains": ["ours.test"]}
    (tmp_path / "managed-settings.json").write_text(json.dumps({"sandbox": {"network": network}}))
    assert "allowManagedDomainsOnly" in (await watch("wss://mine.test/", settings=mine))[0].text
    assert "dialled" in (await watch("wss://ours.test/", settings=mine))[0].text
