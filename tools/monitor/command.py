"""A command whose every line is an event."""

from __future__ import annotations

import math

from tools.base import ToolError
from tools.monitor.feed import Feed
from tools.shell.process import CANCEL_GRACE
from tools.shell.runner import Job

LONGEST_LINE = 2**20


async def follow(job: Job, feed: Feed) -> str:
    unfinished = bytearray()

    def take(data: bytes) -> None:
        unfinished.extend(data)
        if b"\n" in data or len(unfinished) > LONGEST_LINE:
            *lines, rest = unfinished.split(b"\n") if b"\n" in data else (unfinished, b"")
            for line in lines:
                if line.strip():
                    feed.add(line.decode(errors="replace").rstrip("\r"))
            unfinished[:] = rest

    job.listener = take
    try:
        status = await job.finish(math.inf)
        take(b"\n")
    finally:
        job.pipe.discard_rest()
        job.output.close()
        await job.process.end(CANCEL_GRACE)  # What it put in the background has nobody listening now.
    failed = status is None or job.launch.is_failure(status)
    summary = "\n".join([f"Exit code {status}", *job.launch.remarks(job.output.text(2000, 6000), failed)])
    if failed:
        raise ToolError(summary)
    return summary
