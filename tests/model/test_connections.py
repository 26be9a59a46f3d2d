"""Tunnels through a proxy, and connections that are kept for the next request."""

import asyncio
from contextlib import suppress

import pytest
import trustme

from agent.model import direct
from agent.model.transport import ApiError
from tests.support.fake_api import KEY, FakeApi
from tests.support.replies import Drop

pytestmark = pytest.mark.anyio
NO_RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "0"}


class Proxy:
    """Answers every CONNECT with `status`, and leads each tunnel to the one fake API."""

    def __init__(self, api):
        self.api, self.status, self.heads, self.carried = api, 200, [], b""
        self.was_asked, self.answers_first = asyncio.Event(), asyncio.Event()
        self.answers_first.set()

    async def serve(self, reader, writer):
        self.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if not self.was_asked.is_set():
            self.was_asked.set()
            await self.answers_first.wait()
        writer.write(b"HTTP/1.1 %d Said\r\n\r\n" % self.status)
        if self.status == 200:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.api.port)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                self.carried += data
                writer.write(data)
        writer.close()


@pytest.fixture(params=["http", "https"])
async def proxy(request, project):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(project / "ca.pem")
    with FakeApi(authority) as api:
        proxy, tls = Proxy(api), api.tls if request.param == "https" else None
        async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0, ssl=tls) as server:
            proxy.env = {
                "ANTHROPIC_BASE_URL": "https://api.test",
                "HTTPS_PROXY": f"{request.param}://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}",
                "NODE_EXTRA_CA_CERTS": "ca.pem",
            }
            yield proxy


@pytest.mark.parametrize("transport", ["direct", "sdk"])
async def test_one_tunnel_carries_every_request_and_the_proxy_never_sees_the_key(proxy, model_of, transport):
    proxy.api.script("One", "Two")
    model = model_of({"transport": transport}, proxy.env | NO_RETRIES)
    assert [await model.ask("", "Hello"), await model.ask("", "Again")] == ["One", "Two"]
    await model.provider.transport.close()
    (head,) = proxy.heads
    assert head.startswith("CONNECT api.test:443 ") and "Basic bWU6cEBzcw==" in head
    assert KEY not in head and KEY.encode() not in proxy.carried
    assert proxy.api.requests[0].headers["host"] == "api.test"
    assert "proxy-authorization" not in proxy.api.requests[0].headers


@pytest.mark.parametrize("proxy", ["http"], indirect=True)  # Before 3.11.8, asyncio misreports failures of nested TLS.
async def test_the_name_at_the_far_end_of_a_tunnel_is_checked(proxy, model_of):
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        await model_of({}, proxy.env | {"ANTHROPIC_BASE_URL": "https://other.test"}).ask("", "Hello")
    assert not proxy.api.traffic


async def test_a_prepared_connection_carries_the_next_request(proxy, model_of):
    proxy.api.script("One")
    model = model_of({}, proxy.env | NO_RETRIES)
    await model.provider.transport.prepare()
    await model.provider.transport.prepare()
    assert (len(proxy.heads), proxy.api.traffic) == (1, [])
    assert await model.ask("", "Hello") == "One"
    await model.provider.transport.close()
    assert len(proxy.heads) == 1


async def test_a_request_waits_for_the_connection_that_is_being_prepared(proxy, model_of, monkeypatch):
    monkeypatch.setattr(direct, "PREPARING_SECONDS", 60)
    proxy.api.script("One")
    proxy.answers_first.clear()
    model = model_of({}, proxy.env | NO_RETRIES)
    async with asyncio.TaskGroup() as group:
        group.create_task(model.provider.transport.prepare())
        await proxy.was_asked.wait()
        group.create_task(model.provider.transport.prepare())
        answer = group.create_task(model.ask("", "Hello"))
        await asyncio.wait([answer], timeout=0.1)
        proxy.answers_first.set()
    await model.provider.transport.close()
    assert (answer.result(), len(proxy.heads)) == ("One", 1)


async def test_a_request_opens_its_own_connection_when_the_prepared_one_hangs(proxy, model_of, monkeypatch):
    monkeypatch.setattr(direct, "PREPARING_SECONDS", 0.01)
    proxy.api.script("One")
    proxy.answers_first.clear()
    model = model_of({}, proxy.env | NO_RETRIES)
    preparing = asyncio.create_task(model.provider.transport.prepare())
    await proxy.was_asked.wait()
    assert await model.ask("", "Hello") == "One"
    assert (preparing.done(), len(proxy.heads)) == (False, 2)
    proxy.answers_first.set()
    await preparing
    await model.provider.transport.close()


async def test_a_failure_to_prepare_is_left_for_the_request_to_report(proxy, model_of):
    proxy.status = 407
    model = model_of({}, proxy.env)
    await model.provider.transport.prepare()
    with pytest.raises(ApiError, match="407"):
        await model.ask("", "Hello")


async def test_a_proxy_that_refuses_the_login_is_asked_once(proxy, model_of):
    proxy.status = 407
    with pytest.raises(ApiError, match=r"407.*HTTPS_PROXY"):
        await model_of({}, proxy.env).ask("", "Hello")
    assert len(proxy.heads) == 1


async def test_a_kept_connection_that_drops_as_a_request_goes_out_costs_no_retry(api, model_of):
    api.script("One", Drop(), "Two", Drop(), Drop())
    model = model_of({}, NO_RETRIES)
    assert [await model.ask("", "Hello"), await model.ask("", "Again")] == ["One", "Two"]
    first, dropped, second = (sent.connection for sent in api.requests)
    assert first == dropped != second
    with pytest.raises(ApiError, match="hung up"):  # On a new connection, it is a failure like any other.
        await model.ask("", "Once more")


async def test_a_connection_that_has_been_idle_for_long_is_not_used(api, model_of, monkeypatch):
    monkeypatch.setattr(direct, "IDLE_SECONDS", 0)
    api.script("One", "Two")
    model = model_of()
    await model.ask("", "Hello"), await model.ask("", "Again")
    assert api.requests[0].connection != api.requests[1].connection
