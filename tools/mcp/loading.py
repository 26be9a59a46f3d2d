"""Importing the `mcp` package without holding up the event loop."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future
from functools import cache
from importlib import import_module


async def package_loaded() -> None:
    await asyncio.shield(asyncio.wrap_future(_loading()))


@cache
def _loading() -> Future[None]:
    """The import takes a second. A thread keeps the keyboard alive meanwhile, and as a daemon never delays an exit."""
    loaded: Future[None] = Future()

    def load() -> None:
        try:
            for module in ("tools.mcp.link", "tools.mcp.content", "anyio._backends._asyncio", "jsonschema"):
                import_module(module)
            loaded.set_result(None)
        except Exception as error:
            loaded.set_exception(error)

    threading.Thread(target=load, daemon=True).start()
    return loaded
