"""A command whose every line is an event."""

from __future__ import annotations

import math
from collections.abc import Callable, Coroutine
from typing import Any

from tools.base import ToolError
from tools.monitor.feed import Feed
from tools.shell.process import CANCEL_GRACE
from tools.shell.runner import Job
from tools.terminal import render

LONGEST_LINE = 2**20


def follow(job: Job, feed: Feed) -> Coroutine[Any, Any, str]:
    """It listens from this call on: a quick command has spoken before a new task takes its first step."""
    unfinished = bytearray()

    def take(data: bytes) -> None:
        unfinished.extend(data)
        if b"\n" in data:
            *lines, unfinished[:] = unfinished.split(b"\n")
            for line in lines:
                if (event := render(line.decode(errors="replace"))).strip():
                    feed.add(event)
        elif len(unfinished) > LONGEST_LINE:
            feed.give_up()

    job.listener = take
    return _see_through(job, take)


async def _see_through(job: Job, take: Callable[[bytes], None]) -> str:
    try:
        status = await job.finish(math.inf)
        take(b"\n")
    finally:
        job.pipe.discard_rest()
        job.output.close()
        await job.process.end(CANCEL_GRACE)  # What it put in the background has nobody listening now.
    failed = job.has_failed(status)
    summary = "\n".join([f"Exit code {status}", *job.launch.remarks(job.output.text(2000, 6000), failed)])
    if failed:
        raise ToolError(summary)
    return summary
