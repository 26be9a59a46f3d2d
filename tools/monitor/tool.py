"""The Monitor tool."""

from __future__ import annotations

import math
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tools.background import Task, new_task_id
from tools.base import Access, Call, Result, ToolError
from tools.display import Display, Text
from tools.monitor import websocket
from tools.monitor.feed import Feed
from tools.shell.output import Output
from tools.shell.process import CANCEL_GRACE
from tools.shell.runner import Job
from tools.terminal import render
from tools.text import Json
from tools.tool import Tool
from tools.workspace import Workspace

LONGEST_LINE = 2**20

UNATTENDED_MS = 600_000
MOST_MONITORS = 20


def follow_output(job: Job, feed: Feed) -> Coroutine[Any, Any, str]:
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
    return job.summary(status, f"Exit code {status}")


class Socket(Struct, omit_defaults=True):
    url: Annotated[str, Meta(description="ws:// or wss://, on a public host")]
    protocols: Annotated[list[str], Meta(description="Subprotocols to offer")] = []


class Watch(Struct, omit_defaults=True):
    description: Annotated[str, Meta(description="What is watched, in a few words. It heads every batch of events")]
    command: str | None = None
    ws: Socket | None = None
    timeout_ms: Annotated[int, Meta(ge=1000, le=3_600_000)] = 300_000
    persistent: Annotated[bool, Meta(description="No time limit: watch until the session ends")] = False


class Monitor(Tool[Watch]):
    name = "Monitor"
    description = (
        "Watch something in the background, and be woken when it changes: a log, a build, a poll of CI. Give either "
        "`command`, whose every line of output (stderr too) is an event, or `ws`, a WebSocket whose every message is "
        "one. Go on working or end your turn; do not poll. Print only lines that you would act on, failures included, "
        "and keep pipes unbuffered (grep --line-buffered). A flood stops the watch, and so does TaskStop. "
        "To wait for one command to end, use Bash with run_in_background."
    )
    input = Watch

    def __init__(self, workspace: Workspace, show: Callable[[str], None] | None = None) -> None:
        """`show` tells the user of each batch. Without it nobody is there to stop a watch, so each has a limit."""
        super().__init__(workspace)
        self._show = show

    def parse(self, raw: Json) -> Watch:
        args = super().parse(raw)
        args.command = args.command if args.command and args.command.strip() else None
        if bool(args.command) == bool(args.ws):
            raise ToolError("Give exactly one of command and ws.")
        return args

    def label(self, args: Watch) -> str:
        return args.ws.url if args.ws else args.command or ""

    async def access(self, args: Watch) -> Access:
        given = msgspec.to_builtins(args)
        return await self.workspace.shell.access(given, args.command) if args.command else Access(given)

    async def preview(self, args: Watch) -> Display:
        if not args.ws:
            return Text(self.label(args), "bash")
        self._target(args.ws)
        return Text("\n".join([args.ws.url, *(f"Subprotocol: {name}" for name in args.ws.protocols)]))

    async def run(self, args: Watch, call: Call) -> Result:
        if sum(task.kind == "monitor" for task in self.workspace.tasks.running) >= MOST_MONITORS:
            raise ToolError(f"The limit is {MOST_MONITORS} monitors at once. Stop one with TaskStop.")
        limit = None if args.persistent else args.timeout_ms
        if not self._show:
            limit = min(limit or UNATTENDED_MS, UNATTENDED_MS)
        feed, output = open_feed(self.workspace, args.description, call.id, self._show or (lambda text: None))
        if args.ws:
            source = websocket.follow(await self._target(args.ws).open(), output, feed)
        else:
            shell = self.workspace.shell
            if lost := shell.runner.recover_directory():
                raise ToolError(f"The command did not run. {lost}")
            source = follow_output(shell.runner.start(await shell.launch(self.label(args)), output), feed)
        output.save()
        feed.start(source, limit and limit / 1000)
        span = f"for up to {limit / 1000:g} s" if limit else "until it is stopped"
        started = f"Watching as task {feed.task.id}, {span}."
        data = {"taskId": feed.task.id, "timeoutMs": limit or 0, "persistent": limit is None}
        return Result(f"{started} Events will reach you by themselves.", data, display=Text(started))

    def _target(self, ws: Socket) -> websocket.Target:
        return websocket.Target(ws.url, ws.protocols, self.workspace)


def open_feed(workspace: Workspace, description: str, call_id: str, show: Callable[[str], None]) -> tuple[Feed, Output]:
    task_id = new_task_id()
    file = workspace.output_file(f"{task_id}.txt")
    task = Task(task_id, "monitor", description[:200], call_id, file)
    return Feed(workspace.tasks, task, show), Output(workspace.shell.runner.output_limit, lambda: file)
