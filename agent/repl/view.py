"""A session's events, turned into finished blocks and live rows."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from agent.core import events
from agent.model import server_blocks
from agent.model.assembly import text_of
from agent.render.console import prose
from agent.render.displays import more, open_answer, render_answer, render_display
from agent.render.lines import BOLD, CYAN, DIM, ITALIC, YELLOW, fit, indent, one_line, paint, wrap
from agent.repl.calls import ShownCall
from agent.repl.early import MARK, send
from agent.repl.transcript import Transcript
from agent.repl.wording import for_people
from agent.text import escape_controls, tokens
from tools.background import Task
from tools.base import Result
from tools.display import Diff, Listing
from tools.text import Json, duration

if TYPE_CHECKING:
    from agent.render.stream import MarkdownStream

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TICK = 0.2
PROMPT_ROWS, CHECKLIST_ROWS, CALLS_SHOWN, THOUGHT_ROWS = 20, 8, 6, 6
_WAITS = {"model": "Waiting for the model", "compaction": "Compacting the conversation"}


class Thought:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.text = ""
        self._drawn: tuple[object, list[str]] = (None, [])

    def rows(self, columns: int) -> list[str]:
        """Its end, in whole words. Rows break at the same places from frame to frame, so that the eye can follow."""
        if self._drawn[0] != (state := (len(self.text), columns)):
            span = 2 * THOUGHT_ROWS * columns
            end = self.text[max(len(self.text) // span - 1, 0) * span :]
            whole = re.sub(r"(?:^|(?<=\s))\S{1,24}\Z", "", end)
            lines = [line.rstrip() for line in escape_controls(whole).split("\n") if line.strip()][-THOUGHT_ROWS:]
            rows = [row for line in lines for row in wrap(line, columns)][-THOUGHT_ROWS:]
            self._drawn = state, [paint(row, DIM, ITALIC) for row in rows]
        return self._drawn[1]


class View:
    def __init__(self, transcript: Transcript, on_activity: Callable[[], None]) -> None:
        self.transcript, self._output = transcript, transcript.output
        self.checklist = Listing([])
        self.shows_checklist = True
        self.plan_file = ""
        """Changes to it get no diff, since its approval shows the plan."""
        self.calls: dict[str, ShownCall] = {}
        """Those that are running."""
        self._on_activity = on_activity
        """Told when work begins and ends."""
        self._began: float | None = None
        self._activity = ""
        self._retry: tuple[events.Retrying, float] | None = None
        """With the time at which it is made."""
        self._stream: MarkdownStream | None = None
        self._words: list[str] = []
        self._fed = 0
        """How many of the words the stream has been given."""
        self._gap = [""]
        """Goes before the answer's first line, and is empty from then on."""
        self._preview: tuple[object, list[str]] = (None, [])
        self._thought: Thought | None = None
        self._input_size = 0
        self._open_blocks: dict[int, Json] = {}
        self._citing: list[Json] = []
        self._hooks: dict[str, str] = {}
        self._working: dict[str, Task] = {}
        """The agents and workflows that run in the background."""
        self._output.settle = self._settle

    @property
    def is_active(self) -> bool:
        return self._began is not None

    def begin(self, activity: str) -> None:
        self._began, self._activity = time.monotonic(), activity
        self._on_activity()
        self._output.refresh()

    def end(self) -> None:
        self._end_words()
        for call_id in list(self.calls):
            self.finish(call_id, Result("No result came.", is_error=True))
        self._began, self._retry, self._hooks = None, None, {}
        self._on_activity()
        self._output.refresh_now()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Streamed():
                self._retry = None
                self._streamed(event.event)
            case events.CallOutput() if event.id in self.calls:
                self.calls[event.id].add_output(event.text)
            case events.CallStarted():
                self.calls[event.id], self._activity = ShownCall(event.name, event.label), "Working"
            case events.CallFinished():
                self.finish(event.id, event.result, denied=event.denied)
            case events.FromSubagent():
                self._from_subagent(event)
            case events.PromptTaken():
                self.prompt(text_of(event.content))
            case events.Waiting():
                self._activity = _WAITS[event.what]
            case events.Replied(message={"content": content}):
                self._end_words()
                self._citing += [one for one in content if one.get("citations") or server_blocks.is_result(one)]
            case events.Retrying():
                self._retrying(event)
            case events.Notice(alerts=True):
                pass  # It is sent as a notification, and its call shows the text.
            case events.Notice():
                self.transcript.say(event.text, event.level)
            case events.Compacted():
                self._retry = None
                size = tokens(event.tokens_before)
                self.transcript.say(f"Compacted {size} tokens of conversation into a summary. Ctrl+O shows it.")
                self.transcript.remember(partial(render_answer, event.summary))
            case events.TaskProgressed(task) if not task.in_foreground:
                self._working[task.id] = task
            case events.TaskChanged(task) if task.is_teammate:
                self._working.pop(task.id, None)
            case events.TaskChanged(task) if task.status != "running" and not task.in_foreground:
                self._working.pop(task.id, None)
                level = "warning" if task.status == "failed" else "info"
                why = for_people(task.summary.partition("\n")[0])[:200] if task.status == "failed" else ""
                said = f"Background task {task.status}: {task.description[:200]}\n{why}"
                self.transcript.say(said.rstrip(), level)
            case events.HookRan(response=None):
                self._hooks[event.id] = event.status_message or f"Running a {event.event} hook"
            case events.HookRan():
                self._hooks.pop(event.id, None)
                if event.terminal_sequence:
                    send(event.terminal_sequence)
            case events.TurnEnded():
                self._turn_ended(event)
        self._output.refresh()

    def prompt(self, text: str) -> None:
        def whole(columns: int, text: str = text) -> list[str]:
            return indent(prose(text, columns - 2, BOLD), paint(MARK, CYAN, BOLD))

        def brief(columns: int) -> list[str]:
            rows = whole(columns, text[: columns * PROMPT_ROWS * 2])
            left_out = max(len(rows), text.count("\n") + 1, len(text) // columns) - PROMPT_ROWS
            return rows[:PROMPT_ROWS] + indent(more(left_out), "  ")

        self.transcript.show(brief, whole)

    def write_answer_again(self) -> None:
        """The open answer is no block yet, so after the blocks it is written again from its start."""
        if self._stream:
            self._stream, self._fed, self._gap, self._preview = open_answer(), 0, [""], (None, [])

    def live(self, columns: int) -> list[str]:
        """The unfinished answer, the running calls, the checklist and what is being waited for."""
        lines = list(self._unfinished(columns))
        if calls := list(self.calls.values()):
            lines += ["", *(row for call in calls[:CALLS_SHOWN] for row in call.running(columns))]
            lines += [paint(f"  and {len(calls) - CALLS_SHOWN} more", DIM)] if len(calls) > CALLS_SHOWN else []
        if working := list(self._working.values())[-CALLS_SHOWN:]:
            rows = (f"◌ {one_line(task.description[:80])} · {one_line(task.activity[:columns])}" for task in working)
            lines += ["", *(paint(fit(row, columns), DIM) for row in rows)]
        if self._began is not None:
            lines += ["", self._activity_row(self._began, columns)]
            if self._retry:
                lines += indent(prose(_retry_words(self._retry[0]), columns - 2, YELLOW)[:3], "  ")
            if self._thought:
                lines += indent(self._thought.rows(columns - 2), "  ")
            self._output.refresh(TICK)
        open_items = [at for at, item in enumerate(self.checklist.items) if item.state != "completed"]
        if open_items and self.shows_checklist:
            first = max(0, min(open_items[0] - 1, len(self.checklist.items) - CHECKLIST_ROWS))
            shown = Listing(self.checklist.items[first : first + CHECKLIST_ROWS])
            lines += ([""] if self._began is None else []) + indent(render_display(shown, columns - 2), "  ")
        return lines

    def _activity_row(self, began: float, columns: int) -> str:
        now = time.monotonic()
        activity = one_line(next(reversed(self._hooks.values()), self._activity))
        if self._retry and self._retry[1] > now:
            activity = f"Trying again in {duration(math.ceil(self._retry[1] - now))}"
        keys = "Esc to stop" + (" · Ctrl+B to background" if any(call.output for call in self.calls.values()) else "")
        spinner = paint(SPINNER[int(now / TICK) % len(SPINNER)], CYAN)
        return fit(f"{spinner} {activity}{paint(f' · {duration(round(now - began))} · {keys}', DIM)}", columns)

    def _streamed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._delta(event["delta"], event.get("index", 0))
        elif kind == "content_block_start":
            self._block_started(event["content_block"], event.get("index", 0))
        elif kind == "content_block_stop" and (block := self._open_blocks.pop(event.get("index", 0), None)):
            self._server_call(block)

    def _delta(self, delta: Json, index: int) -> None:
        if text := delta.get("text"):
            self._add_words(text)
        elif thought := delta.get("thinking"):
            self._thought = self._thought or Thought()
            self._thought.text += thought
        elif part := delta.get("partial_json"):
            self._input_size += len(part)
            if index in self._open_blocks:
                self._open_blocks[index]["json"] += part
            elif self._input_size > 1000:
                self._activity = f"{self._activity.partition(',')[0]}, {self._input_size / 1000:.0f} KB"

    def _block_started(self, block: Json, index: int) -> None:
        if block["type"] == "text":  # Citations split one text into many blocks.
            self._add_words(block.get("text", ""))
            return
        self._end_words()
        self._input_size = 0
        self._activity = f"Preparing {block['name']}" if "name" in block else "Thinking"
        if block["type"] in ("thinking", "redacted_thinking"):
            self._thought = Thought()
        elif server_blocks.is_call(block):
            self._open_blocks[index] = block | {"json": ""}
        elif server_blocks.is_result(block):
            self.server_result(block)

    def _server_call(self, block: Json) -> None:
        try:
            block["input"] = msgspec.json.decode(block["json"], type=Json)
        except ValueError:
            block.setdefault("input", {})
        self.calls[block["id"]], self._activity = ShownCall(*server_blocks.describe_call(block)), "Working"

    def server_result(self, block: Json) -> None:
        outcome = server_blocks.describe_result(block)
        self.calls.setdefault(block["tool_use_id"], ShownCall(block["type"].removesuffix("_tool_result"), ""))
        result = Result("" if outcome.display else outcome.summary, is_error=outcome.is_error, display=outcome.display)
        self.finish(block["tool_use_id"], result, summary=outcome.summary if outcome.display else "")

    def _add_words(self, text: str) -> None:
        if not self._stream:
            self._end_thought()
            self._stream, self._fed, self._gap, self._activity = open_answer(), 0, [""], "Writing"
        self._words.append(text)

    def _settle(self, columns: int) -> None:
        if self._stream and self._fed < len(self._words) and not self._output.is_behind:
            self._write(self._stream, columns)

    def _write(self, stream: MarkdownStream, columns: int, *, is_last: bool = False) -> None:
        text, self._fed, gap = "".join(self._words[self._fed :]), len(self._words), self._gap

        def lines() -> Iterator[str | None]:
            for line in stream.steps(text, columns, is_last=is_last):
                if gap and line is not None:
                    yield gap.pop()
                yield line

        self.transcript.extend(lines())

    def _unfinished(self, columns: int) -> list[str]:
        if not self._stream or self._output.is_behind:
            return []
        if self._preview[0] != (state := (self._fed, columns)):
            lines = self._stream.preview(columns)
            self._preview = state, self._gap + lines if lines else []
        return self._preview[1]

    def _end_words(self) -> None:
        self._end_thought()
        if stream := self._stream:
            self._write(stream, self._output.columns, is_last=True)
            text, self._stream, self._words, self._preview = "".join(self._words), None, [], (None, [])
            if text.strip():
                self.transcript.keep(partial(render_answer, text))

    def _end_thought(self) -> None:
        if thought := self._thought:
            self._thought = None
            self.thought(thought.text, time.monotonic() - thought.began)

    def thought(self, text: str, seconds: float = 0) -> None:
        """A line for the scrollback, and the words for Ctrl+O. A stored thought has no duration."""
        if not (text := text.strip()) and seconds < 1:
            return
        line = f"∴ Thought for {duration(round(max(seconds, 1)))}" if seconds else "∴ Thought"

        def whole(columns: int) -> Iterator[str]:
            yield paint(line, DIM)
            for paragraph in text.splitlines():
                yield from indent(prose(paragraph, columns - 2, DIM, ITALIC), "  ")

        brief = f"{line} (Ctrl+O)" if text else line
        self.transcript.show(lambda columns: [paint(fit(brief, columns), DIM)], whole, is_row=True)

    def finish(self, call_id: str, result: Result, *, denied: bool = False, summary: str = "") -> None:
        if call := self.calls.pop(call_id, None):
            call.finish(result, denied=denied, summary=summary)
            if (listing := call.checklist) is not None:
                self.transcript.remember(call.whole)
                self.follow_checklist(listing)
            elif isinstance(result.display, Diff) and result.display.path == self.plan_file:
                self.transcript.show(lambda columns: call.brief(columns)[:1], call.whole, is_row=True)
            else:
                self.transcript.show(call.brief, call.whole, is_row=True)

    def follow_checklist(self, listing: Listing) -> None:
        """The list itself is live. The scrollback gets only a line for each step that is done."""
        for item in listing.items:
            if item.state == "completed" and item not in self.checklist.items:
                self.transcript.show(partial(render_display, Listing([item])), is_row=True)
        self.checklist = listing

    def _from_subagent(self, wrapped: events.FromSubagent) -> None:
        event, call = wrapped.event, self.calls.get(wrapped.call_id)
        while isinstance(event, events.FromSubagent):
            event = event.event
        if isinstance(event, events.CallStarted) and call:
            call.steps.append(ShownCall(event.name, event.label).title(200))
        elif isinstance(event, events.Notice) and event.level != "info":
            self.transcript.say(f"{wrapped.name}: {event.text}", event.level)

    def _retrying(self, retry: events.Retrying) -> None:
        """A retry shows while it lasts, and leaves a line behind only to explain half an answer."""
        broke_off = bool(self._stream)
        self._end_words()
        self._open_blocks.clear()
        self._activity, self._retry = _WAITS["model"], (retry, time.monotonic() + retry.delay)
        self.transcript.remember(lambda columns: prose(_retry_words(retry), columns, YELLOW))
        if broke_off:
            self.transcript.say("The reply above broke off, and starts again.", "warning")

    def _turn_ended(self, report: events.TurnEnded) -> None:
        self.end()
        if sources := server_blocks.sources(self._citing):
            self.transcript.show(lambda columns: [paint("Sources", BOLD), *render_display(Listing(sources), columns)])
        self._citing = []
        if report.ending.startswith("aborted"):
            self.transcript.say("Interrupted. The work so far is kept.")
        elif report.ending != "completed":
            self.transcript.say(report.text, "error")


def _retry_words(retry: events.Retrying) -> str:
    return f"{retry.reason} (retry {retry.attempt} of {retry.max_retries})"
