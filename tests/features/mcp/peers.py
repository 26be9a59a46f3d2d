"""Entries for the test servers, and ways to run and watch them."""

import asyncio
import json
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn

HERE = Path(__file__).parent
DEMO = {"command": sys.executable, "args": [str(HERE / "demo_server.py")]}


def odd(habit="plain"):
    return {"command": sys.executable, "args": ["-S", str(HERE / "odd_server.py"), habit]}


def flag(**servers):
    return json.dumps({"mcpServers": servers})


@contextmanager
def serving(make_app, port=0):
    """Serves `make_app(url)` on loopback, and gives the URL."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=0.1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)
