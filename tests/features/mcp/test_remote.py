import asyncio
import base64
import io
import json
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from PIL import Image
from starlette.responses import Response
from websockets.asyncio.server import serve

from agent.core.events import CallOutput
from tests.features.mcp.demo_server import build
from tests.features.mcp.peers import odd, serving, until
from tests.support.replies import call

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def demo():
    server = build()
    with serving(lambda url: server.streamable_http_app()) as url:
        server.entry = {"type": "http", "url": f"{url}/mcp"}
        yield server


async def test_tools_are_deferred_until_searched_for(app_of, api, demo):
    async with app_of({"demo": demo.entry}) as app:
        api.script(call("ToolSearch", query="whole numbers"), adding := call("mcp__demo__add", a=19, b=23), "done")
        await app.session.ask("go")
    first, _, last = api.requests
    assert "mcp__demo__add" in first.text and "mcp__demo__add" not in first.tools
    assert last.tools["mcp__demo__add"]["description"] == "Add two whole numbers."
    assert last.text.count("Add before you echo.") == 1
    assert api.result(adding).text == "sum=42"


async def test_results_are_limited_and_images_made_valid(app_of, demo):
    async with app_of({"demo": demo.entry}, env={"MAX_MCP_OUTPUT_TOKENS": "2000"}) as app:
        long = await app.use("mcp__demo__repeat", times=400_000)
        assert len(long.text) < 8000 and len(json.dumps(long.data)) < 9000
        assert Path(long.text.split()[-1]).read_text() == "word " * 400_000

        source = (await app.use("mcp__demo__picture")).content[0]["source"]
        image = Image.open(io.BytesIO(base64.b64decode(source["data"])))
        assert (source["media_type"], image.format, image.size) == ("image/png", "PNG", (2000, 20))
        assert "not an image" in (await app.use("mcp__demo__picture", broken=True)).content
        assert (await app.use("mcp__demo__add", a="x")).is_error


async def test_resources_are_listed_read_and_mentioned(app_of, api, demo):
    async with app_of({"demo": demo.entry}) as app:
        listed = (await app.use("ListMcpResourcesTool")).data
        assert [(one["server"], one["uri"]) for one in listed] == [("demo", "notes://today"), ("demo", "notes://scan")]
        assert app.mcp.mentions() == ["demo:notes://today", "demo:notes://scan"]
        (scan,) = (await app.use("ReadMcpResourceTool", server="demo", uri="notes://scan")).data["contents"]
        assert Path(scan["blobSavedTo"]).read_bytes() == b"%PDF\x00\xff"
        assert (await app.use("ReadMcpResourceTool", server="demo", uri="notes://never")).is_error
        assert "servers are: demo" in (await app.use("ListMcpResourcesTool", server="other")).text
        assert app.mcp.find("demo").status == "connected"
        api.script("ok")
        await app.session.ask("What is in @demo:notes://today?")
    assert "Buy milk." in api.requests[0].text


async def test_a_mention_obeys_the_rules(app_of, api, demo):
    async with app_of({"demo": demo.entry}, disallowed_tools=["ReadMcpResourceTool(server:demo)"]) as app:
        api.script("ok")
        await app.session.ask("See @demo:notes://today")
    assert "Permission denied" in api.requests[0].text and "Buy milk." not in api.requests[0].text


async def test_a_prompt_is_a_command(app_of, api, demo):
    async with app_of({"demo": demo.entry}) as app:
        api.script("ok")
        await app.session.ask("""/mcp__demo__review "my file.py" what's slow""")
        assert "needs file" in (await app.session.ask("/mcp__demo__review")).text
    assert "Review my file.py for what's slow." in api.requests[0].text


async def test_a_call_ends_at_its_time_limit_or_when_cancelled(app_of, demo):
    async with app_of({"demo": demo.entry, "hasty": demo.entry | {"timeout": 300}}) as app:
        hanging = asyncio.create_task(app.use("mcp__demo__hang"))
        await until(lambda: any(isinstance(e, CallOutput) and e.text == "1 of 2\n" for e in app.session.host.events))
        hanging.cancel()
        await until(lambda: demo.cancelled)
        assert (await app.use("mcp__demo__add", a=1, b=2)).text == "sum=3"
        assert "no answer within 0.3 s" in (await app.use("mcp__hasty__hang")).text


async def test_headers_come_from_variables_and_from_a_helper(app_of, demo):
    helper = """printf '{"x-b": "%s/%s"}' "$CLAUDE_CODE_MCP_SERVER_NAME" "$ANTHROPIC_API_KEY" """
    entry = demo.entry | {"headers": {"Authorization": "Bearer ${TOKEN}", "X-B": "old"}, "headersHelper": helper}
    broken = demo.entry | {"headersHelper": "echo expired >&2; exit 4"}
    async with app_of({"demo": entry, "broken": broken}, env={"TOKEN": "t0k"}) as app:
        assert (await app.use("mcp__demo__header", name="authorization")).text == "Bearer t0k"
        assert (await app.use("mcp__demo__header", name="x-b")).text == "demo/"
        assert app.mcp.find("broken").error == "its headersHelper exited with status 4. expired"


async def test_a_failure_does_not_show_a_secret_url(app_of, demo):
    url = demo.entry["url"] + "/wrong?key=${KEY}"
    async with app_of({kind: {"type": kind, "url": url} for kind in ("http", "sse")}, env={"KEY": "hush"}) as app:
        assert all("HTTP 404" in server.error for server in app.mcp.servers.values())
        assert "hush" not in app.session.host.notices


async def test_an_sse_server_that_restarts_is_reached_again(app_of):
    async with AsyncExitStack() as stack:
        with serving(lambda url: build().sse_app()) as url:
            app = await stack.enter_async_context(app_of({"old": {"type": "sse", "url": f"{url}/sse"}}))
            assert (await app.use("mcp__old__add", a=1, b=2)).text == "sum=3"
        await until(lambda: app.mcp.find("old").status == "failed")
        with serving(lambda url: build().sse_app(), int(url.rpartition(":")[2])):
            assert (await app.use("mcp__old__add", a=2, b=2)).text == "sum=4"


async def test_a_forgotten_session_is_renewed_and_a_dead_server_reported(app_of):
    sessions = []

    def before_2026(url):
        inner = build().streamable_http_app()

        async def app(scope, receive, send):
            headers = dict(scope.get("headers", ()))
            if headers.get(b"mcp-method") == b"server/discover":
                return await Response(status_code=400)(scope, receive, send)
            if headers.get(b"mcp-session-id"):
                sessions.append(headers[b"mcp-session-id"].decode())
            return await inner(scope, receive, send)

        return app

    async with AsyncExitStack() as stack:
        with serving(before_2026) as url:
            app = await stack.enter_async_context(app_of({"old": {"type": "http", "url": f"{url}/mcp"}}))
            forget = Request(f"{url}/mcp", headers={"mcp-session-id": sessions[0]}, method="DELETE")
            urlopen(forget).close()
            assert (await app.use("mcp__old__add", a=1, b=2)).text == "sum=3"
            assert len(set(sessions)) == 2
        assert "cannot be reached" in (await app.use("mcp__old__add", a=1, b=2)).text


async def test_a_websocket_server(app_of):
    async def bridge(socket):
        child = await asyncio.create_subprocess_exec(odd()["command"], *odd()["args"], stdin=-1, stdout=-1)

        async def answer():
            async for line in child.stdout:
                await socket.send(line.decode())

        answering = asyncio.create_task(answer())
        async for message in socket:
            child.stdin.write(f"{message}\n".encode())
        child.stdin.close()
        await asyncio.gather(answering, child.wait())

    async with serve(bridge, "127.0.0.1", 0, subprotocols=["mcp"]) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with app_of({"odd": {"type": "ws", "url": url}}) as app:
            assert (await app.use("mcp__odd__a_b", n=1)).text.startswith('a_b {"n": 1}')
