"""A server in the sandbox, as the user's browser meets it."""

import asyncio
import socket
import time
from contextlib import closing, suppress
from functools import partial
from shlex import quote

import pytest

from tools.web.fetch import WebFetch

ECHO = """
import socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=socket.AF_INET6 if ":" in sys.argv[1] else 2)
open("up", "w")
while (client := server.accept()[0]) and (data := client.recv(65536)) != b"stop":
    while data:
        client.sendall(data)
        data = client.recv(65536)
    client.close()
"""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


LOOPBACKS = ["127.0.0.1", "::1"] if has_ipv6() else ["127.0.0.1"]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def serve(bash, port):
    wait = "until [ -e up ]; do sleep 0.02; done; sleep 0.1"
    return lambda address: bash(f"python -c {quote(ECHO)} {address} {port} > log 2>&1 & {wait}")


async def echo(address, port, data=b"hello"):
    reader, writer = await asyncio.open_connection(address, port)
    writer.write(data)
    writer.write_eof()
    try:
        return await reader.read()
    finally:
        writer.close()


async def becomes(is_open, port):
    async with asyncio.timeout(10):
        while True:
            with socket.socket() as client:
                if (client.connect_ex(("127.0.0.1", port)) == 0) == is_open:
                    return
            await asyncio.sleep(0.05)


IN_TWO_PARTS = """
import socket, sys, time
client = socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()[0]
client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
while client.recv(1):
    client.send(b"head")
    time.sleep(0.003)
    client.send(b"body")
"""


def test_the_second_part_of_an_answer_is_not_held_back(bash, runner, port):
    """Nagle's algorithm would keep it until the client's delayed acknowledgement, 40 ms later."""

    async def times():
        async with asyncio.timeout(10):
            while not (streams := await try_to_connect()):
                await asyncio.sleep(0.02)
        with closing(streams[1]):
            for _ in range(40):
                began = time.monotonic()
                streams[1].write(b"?")
                await streams[0].readexactly(8)
                yield time.monotonic() - began

    async def try_to_connect():
        with suppress(OSError):
            return await asyncio.open_connection("127.0.0.1", port)

    async def best():
        return min([seconds async for seconds in times()][20:])  # The first are acknowledged at once.

    bash(f"python -c {quote(IN_TWO_PARTS)} {port}", run_in_background=True)
    assert runner.run(best()) < 0.035


@pytest.mark.parametrize("inside", [*LOOPBACKS, "0.0.0.0", "127.0.0.5"])
def test_it_answers_on_loopback_alone_and_closes_with_the_server(serve, runner, port, inside):
    serve(inside)
    runner.run(becomes(True, port))
    for address in LOOPBACKS:
        assert runner.run(echo(address, port, bytes(3_000_000))) == bytes(3_000_000)
    socket.create_server(("127.0.0.2", port)).close()  # A listener on every interface would be in the way.
    runner.run(echo("127.0.0.1", port, b"stop"))
    runner.run(becomes(False, port))


def test_it_answers_for_more_connections_than_there_are_spare_sockets(serve, runner, port):
    async def crowd():
        await becomes(True, port)
        return await asyncio.gather(*(echo("127.0.0.1", port) for _ in range(80)))

    serve("127.0.0.1")
    assert runner.run(crowd()) == [b"hello"] * 80


def test_it_answers_where_nothing_reports_a_listen(serve, configure, runner, port):
    configure(network={"allowAllUnixSockets": True})
    serve("127.0.0.1")
    runner.run(becomes(True, port))
    assert runner.run(echo("127.0.0.1", port)) == b"hello"


@pytest.mark.parametrize("address", LOOPBACKS)
def test_a_taken_port_is_explained_and_taken_over_once_free(serve, bash, runner, port, address):
    with socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET):
        said = serve("127.0.0.1").text + bash("sleep 0.3").text
        assert said.count(f"localhost:{port}: another program") == 1
        if address == "::1":
            runner.run(becomes(False, port))
    runner.run(becomes(True, port))
    assert runner.run(echo("127.0.0.1", port)) == b"hello"


def test_web_fetch_reaches_it_under_its_own_rules(bash, use, workspace, configure, write, runner, port):
    async def repeat(system, request):
        return request

    write("page.txt", text="from inside")
    bash(f"python -m http.server -b 127.0.0.1 {port}", run_in_background=True)
    runner.run(becomes(True, port))
    fetch = partial(use, WebFetch(workspace, repeat), url=f"http://localhost:{port}/page.txt", prompt="all")
    assert "WebFetch(domain:localhost)" in fetch().text
    configure(allow=["WebFetch(domain:localhost)"])
    assert "from inside" in fetch().text
