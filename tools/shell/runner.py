"""Runs a command line of any shell for a tool: time limits, output, background tasks and the working directory."""

from __future__ import annotations

import asyncio
import errno
import math
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from tools.background import Task, new_task_id
from tools.base import Call, Result, ToolError
from tools.base_workspace import BaseWorkspace
from tools.shell.output import Live, Output
from tools.shell.process import CANCEL_GRACE, Pipe, Process, Spawn, end_all
from tools.terminal import Screen
from tools.text import Json, duration

BACKGROUND_MS = 10 * 60_000
MAX_BACKGROUND_MS = 2 * 60 * 60_000
MAX_OUTPUT = 150_000
MORE_TIME = "That was its time limit as a background command, which `timeout` sets."


class Launch(Struct):
    """How to start one command, and how to read its end."""

    command: str
    """As it was written."""
    argv: list[str]
    env: dict[str, str]
    cwd: Path
    descriptors: list[int] = []
    """The child inherits them. Ours are closed once it has started."""
    is_failure: Callable[[int], bool] = bool
    last_directory: Callable[[], str | None] = lambda: None
    """Where the shell stood when it ended."""
    remarks: Callable[[str, bool], list[str]] = lambda output, failed: []
    """What the model should know besides the output, such as what the sandbox blocked."""
    on_end: list[Callable[[], object]] = []
    """Called once the shell has ended, or could not start."""
    in_background: bool = False
    shell_failed: Callable[[str], bool] = lambda output: False
    """Whether the shell itself met an error or ended early, so that its status is not that of the last program."""
    aftermath: asyncio.Future[None] | None = None
    """Work that a step of `on_end` has begun, and that the remarks depend on."""
    spawn: Spawn | None = None
    extra_seconds: Callable[[], float] = lambda: 0
    """Asked whenever its time is up: how long it has waited for the user since it was last asked."""


class Job:
    """A started command. Its stderr is merged into its stdout, and its stdin is empty."""

    def __init__(self, launch: Launch, output: Output, owner: object) -> None:
        self.launch, self.output = launch, output
        self.listener: Callable[[bytes], None] | None = None
        """Also gets every piece of output, as it was written."""
        self._screen = Screen()
        self.pipe = Pipe(self._take)
        try:
            with self.pipe as sink, ExitStack() as ours:
                for descriptor in launch.descriptors:
                    ours.callback(os.close, descriptor)
                self.process = Process(
                    launch.argv,
                    cwd=launch.cwd,
                    env=launch.env,
                    stdout=sink,
                    stderr=sink,
                    pass_fds=launch.descriptors,
                    owner=owner,
                    spawn=launch.spawn,
                )
        except BaseException:
            self._ended()
            raise
        self.process.exited.add_done_callback(self._ended)

    async def finish(self, seconds: float, unless: asyncio.Future[None] | None = None) -> int | None:
        """Wait for the exit status. None: it ran out of time and was ended, or `unless` came first and it runs on."""
        try:
            events: list[asyncio.Future[Any]] = [self.process.exited, unless] if unless else [self.process.exited]
            happened, _ = await asyncio.wait(events, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            while not happened and (extra := self.launch.extra_seconds()):
                happened, _ = await asyncio.wait(events, timeout=extra, return_when=asyncio.FIRST_COMPLETED)
            if not happened:
                await self.process.end()
            elif not self.process.exited.done():
                return None
            await self.pipe.settle()
            if self.launch.aftermath:
                await asyncio.shield(self.launch.aftermath)
        except asyncio.CancelledError:
            await self.process.end(CANCEL_GRACE)
            raise
        return self.process.exited.result() if happened else None

    def has_failed(self, status: int | None) -> bool:
        if status is None or self.launch.is_failure(status):
            return True
        return status != 0 and self.launch.shell_failed(self.output.latest)

    def summary(self, status: int | None, ending: str) -> str:
        """How a background task ended. If it failed, this is raised as a ToolError."""
        failed = self.has_failed(status)
        summary = "\n".join([ending, *self.launch.remarks(self.output.text(2000, 6000), failed)])
        if failed:
            raise ToolError(summary)
        return summary

    def _take(self, data: bytes) -> None:
        self.output.add(*self._screen.feed(data))
        if self.listener:
            self.listener(data)

    def _ended(self, *_: object) -> None:
        for step in self.launch.on_end:
            step()


class Runner:
    """One for each workspace. It owns every command started there, and what those leave running."""

    def __init__(self, workspace: BaseWorkspace) -> None:
        self.workspace = workspace
        self.keeps_cwd = True
        """Whether a `cd` carries over to the next command. A subagent's never does."""
        self.background: dict[str, Job] = {}
        """The commands that run as background tasks, by the task's id."""
        self._foreground: dict[asyncio.Future[None], str] = {}
        """What moves each running command to the background, and the id of its call."""
        self.cleanup = workspace.cleanup.push_async_exit(AsyncExitStack())
        """Unwound once every command has ended."""
        workspace.cleanup.push_async_callback(end_all, self)
        workspace.cleanup.push_async_callback(workspace.tasks.stop_all)  # First, or they would count as failed.

    @property
    def output_limit(self) -> int:
        return min(self.workspace.number("BASH_MAX_OUTPUT_LENGTH", 30_000), MAX_OUTPUT)

    @property
    def _longest_background(self) -> float:
        return math.inf if self.workspace.tasks.are_watched else MAX_BACKGROUND_MS / 1000

    def seconds(self, asked_ms: float | None, background: bool) -> float:
        """The time that a command gets."""
        if asked_ms is not None and not asked_ms >= 0:
            raise ToolError("timeout must be a positive number of milliseconds.")
        if background and self.workspace.tasks.are_watched:
            return (asked_ms or math.inf) / 1000
        default = self.workspace.number("BASH_DEFAULT_TIMEOUT_MS", 120_000)
        most = self.workspace.number("BASH_MAX_TIMEOUT_MS", max(default, 600_000))
        if background:
            default, most = max(default, BACKGROUND_MS), max(most, MAX_BACKGROUND_MS)
        return min(asked_ms or default, most) / 1000

    def start(self, launch: Launch, output: Output | None = None) -> Job:
        output = output or Output(self.output_limit, lambda: self.workspace.output_file(f"{new_task_id()}.txt"))
        try:
            return Job(launch, output, self)
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise ToolError("The command is longer than this system can start. Write it to a file.") from None
            raise

    async def run(self, launch: Launch, call: Call, seconds: float, description: str = "") -> Result:
        """Run a command in the foreground, until it ends or the user moves it to the background."""
        job = self.start(launch)
        live = Live(call.progress) if call.progress else None
        job.listener = live.add if live else None
        moved = asyncio.get_running_loop().create_future()
        self._foreground[moved] = call.id
        try:
            status = await job.finish(seconds, unless=moved)
            if status is None and moved.done() and not job.process.exited.done():
                result = self.run_in_background(job, call, self._longest_background, description)
                result.content = f"The user moved this command to the background. {result.content}"
                return result
            return self._result(job, call, status, seconds)
        finally:
            del self._foreground[moved]
            job.listener = None
            if live:
                live.flush()
            if not launch.in_background:
                job.pipe.discard_rest()
                job.output.close()

    def run_in_background(self, job: Job, call: Call, seconds: float, description: str = "") -> Result:
        job.launch.in_background = True
        job.output.save()
        job.pipe.closed.add_done_callback(lambda _: job.output.close())
        file = job.output.file or Path(os.devnull)
        task = Task(new_task_id(), "local_bash", description or job.launch.command, call.id, file)
        self.background[task.id] = job
        job.process.exited.add_done_callback(lambda _: self.background.pop(task.id))
        self.workspace.tasks.start(task, self._see_through(job, seconds))
        span = "until it ends or is stopped" if math.isinf(seconds) else f"for at most {duration(seconds)}"
        text = (
            f"Running as background task {task.id}, {span}. You will be told when it ends.\nIts output goes to {file}"
        )
        return Result(text, _data("") | {"backgroundTaskId": task.id})

    def move_to_background(self, call_id: str | None = None) -> bool:
        """Let the foreground commands, or that of one call, go on as background tasks. False if there are none."""
        waiting = [
            moved for moved, its_id in self._foreground.items() if not moved.done() and call_id in (None, its_id)
        ]
        for moved in waiting:
            moved.set_result(None)
        return bool(waiting)

    def recover_directory(self) -> str:
        """Go back to the project if the working directory is gone. Returns a note if it was."""
        lost = self.workspace.cwd
        if lost == self.workspace.root or os.path.isdir(lost):
            return ""
        self.workspace.cwd = self.workspace.root
        return f"{lost} no longer exists. Shell cwd was reset to {self.workspace.root}"

    async def _see_through(self, job: Job, seconds: float) -> str:
        status = await job.finish(seconds)
        return job.summary(status, _ending(status, seconds) + (f" {MORE_TIME}" if status is None else ""))

    def _result(self, job: Job, call: Call, status: int | None, seconds: float) -> Result:
        failed = job.has_failed(status)
        output = (job.output.text(4000, 6000) if failed else job.output.text(2000, 2000)).rstrip("\r\n")
        moved = self._follow(job.launch, call) if status is not None else ""
        remarks = [*job.launch.remarks(output, failed), moved or self.recover_directory()]
        ending = _ending(status, seconds) if failed or (status and not output) else ""
        text = "\n".join(filter(None, [ending, output, *remarks]))
        if failed:
            return Result(text, text, is_error=True)
        data = _data(output) | {"stderr": "\n".join(filter(None, remarks))}
        if job.output.file:
            data["persistedOutputPath"] = str(job.output.file)
        return Result(text, data)

    def _follow(self, launch: Launch, call: Call) -> str:
        """Keep the command's `cd`, where that is allowed. Returns a note where the model might expect otherwise."""
        workspace, last = self.workspace, launch.last_directory()
        if not last or last == str(launch.cwd) or workspace.switch("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"):
            return ""
        directory = Path(os.path.realpath(last))
        stays = self.keeps_cwd and workspace.policy.is_working(directory)
        call.if_delivered(partial(setattr, workspace, "cwd", directory if stays else workspace.root))
        return "" if stays else f"Shell cwd was reset to {workspace.root}"


def _data(stdout: str) -> Json:
    return {"stdout": stdout, "stderr": "", "interrupted": False, "isImage": False}


def _ending(status: int | None, seconds: float) -> str:
    if status is None:
        return f"The command timed out after {duration(seconds)} and was killed."
    return f"Exit code {status}"
