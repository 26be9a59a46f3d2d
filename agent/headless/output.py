"""The front end of a run that nobody watches."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from agent import UserError
from agent.core import events
from agent.core.blocks import is_server_work
from agent.core.host import Answer, Approval
from agent.core.session_file import SessionFile
from agent.headless.approvals import ask_tool
from agent.headless.messages import failure_to_start, has_failed, messages_for
from agent.model.server_blocks import log_line, sources_as_text
from agent.options import Options
from agent.settings.places import Places
from agent.text import escape_controls, new_uuid, to_json
from tools.text import Json, replace_surrogates

if TYPE_CHECKING:
    from agent.assemble import App

CLIENT_LINE_LIMIT = 1024 * 1024
"""The official client gives up on a longer line."""
_DEBUG_WORDS = {"api": "waiting streamed retrying replied", "hooks": "hook", "tools": "call"}


class Mirror:
    def __init__(self, file: SessionFile, places: Places) -> None:
        self._file = file
        # The client takes a file's key from its place in Claude Code's folder, and drops lines from anywhere else.
        # It compares the paths as text, so links must stay unresolved.
        claude = os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"
        self._named_folder = Path(claude, "projects", file.path.parent.name)
        came_from_store = file.path.is_relative_to(places.claude / "projects")
        self._sent = {path: path.stat().st_size for path in self._paths()} if came_from_store else {}

    def news(self) -> Iterator[Json]:
        for path in self._paths():
            name = self._named_folder / path.relative_to(self._file.path.parent)
            for line in self._new_lines(path):
                with suppress(ValueError):  # A crash may have torn it.
                    yield {"type": "transcript_mirror", "filePath": name, "entries": [msgspec.json.decode(line)]}

    def _paths(self) -> list[Path]:
        return [self._file.path, *self._file.folder.glob("subagents/**/*.jsonl")]

    def _new_lines(self, path: Path) -> Iterator[bytes]:
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._sent.get(path, 0))
            while (line := file.readline()).endswith(b"\n"):
                self._sent[path] = file.tell()
                yield line


def complain(text: str) -> None:
    with suppress(OSError):
        print(f"reins: {escape_controls(text)}", file=sys.stderr, flush=True)


class Output:
    watches_output = False

    def __init__(self, options: Options) -> None:
        self.approver: Callable[[Approval], Awaitable[Answer]] | None = None
        self.on_closed: Callable[[], object] = lambda: None
        """Told when nobody reads the output any more."""
        self.on_event: Callable[[events.Event], object] = lambda event: None
        self._options = options
        self._trace = _open_trace(options.debug_file) if options.debug_file else None
        self._format = options.output_format
        self._app: App | None = None
        self._collected: list[Json] = []
        self._last: events.TurnEnded | None = None
        self._failed_late = False
        self._state = "idle"
        self._mirror: Mirror | None = None

    @property
    def can_ask(self) -> bool:
        return self.approver is not None

    @property
    def failed(self) -> bool:
        return self._failed_late or (self._last is not None and has_failed(self._last, self._options))

    def follow(self, app: App) -> None:
        self._send_records()
        self._app = app
        if self._options.session_mirror and self._format == "stream-json":
            self._mirror = Mirror(app.session.file, app.config.places)

    def approve_by_tool(self, name: str) -> None:
        async def approver(approval: Approval) -> Answer:
            assert self._app
            return await ask_tool(self._app.session, name, approval)

        self.approver = approver

    async def approve(self, approval: Approval) -> Answer:
        assert self.approver
        self._show_state("requires_action")
        try:
            return await self.approver(approval)
        finally:
            self._show_state("running")

    def show(self, event: events.Event) -> None:
        self._tell_stderr(event)
        if isinstance(event, events.TurnStarted):
            self._show_state("running")
        if isinstance(event, events.TurnEnded):
            self._last = event
        wanted = self._format == "stream-json" or (
            self._format == "json" and (self._options.verbose or event is self._last)
        )
        if wanted and self._app:
            for message in messages_for(event, self._app):
                if message["type"] != "stream_event":
                    self._send_records()
                self.emit(message)
        self.on_event(event)

    def show_idle(self) -> None:
        self._show_state("idle")

    def emit(self, message: Json) -> None:
        """A message of the conversation, which carries its own id and the session's."""
        assert self._app
        self.send(message | {"uuid": message.get("uuid") or new_uuid(), "session_id": self._app.session.file.id})

    def send(self, message: Json) -> None:
        if self._format != "stream-json":
            return self._collected.append(message)
        if len(line := to_json(message)) >= CLIENT_LINE_LIMIT and message.get("tool_use_result"):
            line = to_json(message | {"tool_use_result": None})  # Most of it repeats what the message says.
        return self._write(line)

    def finish(self) -> None:
        """Text and json speak once, at the end."""
        self._send_records()
        if self._last and self._format == "json":
            self._write(to_json(self._collected if self._options.verbose else self._collected[-1]))
        elif self._last and self._format == "text":
            text = _as_text(self._last)
            self._write((escape_controls(text) if os.isatty(1) else text).encode())

    def fail_late(self, reason: str) -> None:
        """The last turn went well, but the run did not. A result that is yet to be written says so."""
        self._failed_late = True
        complain(reason)
        for result in [message for message in self._collected if message["type"] == "result"][-1:]:
            result.update(subtype="error_during_execution", is_error=True, errors=[reason])

    def fail_to_start(self, reason: str) -> None:
        if self._format == "stream-json" and not self._app:
            self.send(failure_to_start(reason) | {"uuid": new_uuid(), "session_id": self._options.resume or ""})

    def _send_records(self) -> None:
        for message in self._mirror.news() if self._mirror else ():
            self.emit(message)

    def _tell_stderr(self, event: events.Event) -> None:
        if self._trace:
            if _is_traced(event, self._options.debug or ""):
                with suppress(OSError):  # A full disk must not end the run for the sake of its trace.
                    self._trace.write(f"{repr(event)[:2000]}\n".encode(errors="replace"))
        elif self._options.debug is not None and _is_traced(event, self._options.debug):
            complain(repr(event)[:2000])
        match event:
            case events.Notice():
                complain(event.text)
            case events.Replied() if self._format == "text":
                for block in filter(is_server_work, event.message["content"]):
                    if line := log_line(block):
                        complain(line)
            case events.Retrying():
                complain(f"{event.reason}; attempt {event.attempt + 1} in {event.delay:.1f} s")
            case events.TurnEnded() if event.ending != "completed":
                complain(event.text)
            case events.FromSubagent() if isinstance(event.event, events.Notice):
                complain(f"{event.name}: {event.event.text}")

    def _show_state(self, state: str) -> None:
        """The official client keeps its end of the pipe open until it has seen "idle"."""
        listens = self._app and self._app.session.workspace.switch("CLAUDE_CODE_SDK_READS_SESSION_STATE")
        if listens and state != self._state and self._format == "stream-json":
            self._state = state
            self.emit({"type": "system", "subtype": "session_state_changed", "state": state, "sdk_host_only": True})

    def _write(self, line: bytes) -> None:
        try:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                complain(f"the output cannot be written: {error.strerror}")
            self.on_closed()


def _open_trace(name: str) -> BinaryIO:
    """It holds prompts and results, so only the user may read a new one."""
    try:
        (path := Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab", buffering=0)
    except OSError as error:
        raise UserError(f"--debug-file {name} cannot be written: {error.strerror}") from None


def _is_traced(event: events.Event, categories: str) -> bool:
    """`hooks,tools` picks events, and `!api` leaves some out. Any other word is looked for in the event's name."""
    name, words = type(event).__name__.lower(), categories.lower().replace(",", " ").split()

    def names(word: str) -> bool:
        return any(part in name for part in _DEBUG_WORDS.get(word, word).split())

    wanted = [word for word in words if word[0] != "!"]
    return (not wanted or any(map(names, wanted))) and not any(names(word[1:]) for word in words if word[0] == "!")


def _as_text(report: events.TurnEnded) -> str:
    if report.structured_output is not None:
        return to_json(report.structured_output).decode()
    if not report.server_blocks:
        return replace_surrogates(report.text)
    return replace_surrogates(f"{report.text}\n\n{sources_as_text(report.server_blocks).strip()}".rstrip())
