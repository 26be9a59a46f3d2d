"""The process behind `reins acp`: its streams, and its end."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import cast

import acp
from msgspec.structs import replace

from agent import UserError
from agent.acp.server import Server
from agent.core.build import configure
from agent.features.local import local_server
from agent.model.endpoint import LocalServer
from agent.options import Options


def run_acp(options: Options) -> int:
    with _local_model(options) as local:
        return asyncio.run(_serve(options, local))


def _local_model(options: Options) -> AbstractContextManager[LocalServer | None]:
    """One for all conversations, so the folder in which the editor happens to start us has no say in it."""
    if options.local is None:
        return nullcontext()
    config = configure(replace(options, trust=False))
    return local_server(options, config, None, lambda line: print(line, file=sys.stderr))


async def _serve(options: Options, local: LocalServer | None) -> int:
    reader, writer = await _take_streams()
    server = Server(options, local)
    # The protocol's class lists every method, and the package answers for those that we leave out.
    listening = asyncio.create_task(acp.run_agent(cast(acp.Agent, server), writer, reader))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, listening.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await listening
    finally:
        await server.close()
    return 0


async def _take_streams() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """The protocol gets copies. Whatever else prints or reads, in here or in a child, can then not disturb it."""
    try:
        streams = await acp.stdio_streams(limit=1 << 20)
    except ValueError:
        raise UserError("`reins acp` needs pipes for its standard input and output") from None
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return streams
