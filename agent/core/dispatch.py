"""The one path of every call: validate, pre-hook, decide, ask, run, cap output, post-hook."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from itertools import groupby
from typing import Any

from msgspec import Struct

from agent.core import hooks
from agent.core.blocks import as_blocks
from agent.core.early_calls import EarlyCalls
from agent.core.events import CallFinished, CallOutput, CallStarted
from agent.core.gate import Attempt, Denied, Gate
from agent.core.hooks import HookEvent
from agent.model.assembly import UNPARSED
from agent.text import new_uuid, shorten, to_json
from tools.base import Call, Result, ToolError
from tools.registry import Toolbox
from tools.text import Json, replace_surrogates, text_block
from tools.tool import Tool

SMALL_WINDOW = 100_000
INTERRUPTED = "The user interrupted this call. It may have run in part."
PREVIEW_CHARACTERS = 4000


class Handled(Struct):
    """What became of a call."""

    call: Json
    result: Result
    denied: bool = False
    stop: str | None = None
    """A hook's reason to end the turn."""
    interrupted: bool = False
    """The user asked to end the turn along with their answer."""

    @property
    def hook_fields(self) -> Json:
        return {"tool_name": self.call["name"], "tool_input": self.call["input"], "tool_use_id": self.call["id"]}


Keep = Callable[[Handled], str]
"""Stores a result the moment that it is known, and gives the stored record's uuid."""


class Dispatcher:
    def __init__(self, toolbox: Toolbox, gate: Gate) -> None:
        self.toolbox = toolbox
        self.gate = gate
        self.aliases: dict[str, str] = {}
        """For the model's calls. Rules and hooks see the tool that really runs."""
        self._features = gate.features
        self._host = gate.host
        at_once = toolbox.workspace.number("CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY", 10)
        self._slots = asyncio.Semaphore(at_once)
        self.early = EarlyCalls(toolbox, gate, lambda call: self._validate(self._redirected(call)), at_once)

    async def run_all(self, calls: list[Json], keep: Keep) -> list[Handled]:
        """Neighbouring reads run side by side; whatever may write runs alone and in order."""
        handled: list[Handled] = []
        if self.aliases:
            calls = list(map(self._redirected, calls))
        for together, group in groupby(calls, key=lambda call: len(calls) > 1 and self._is_read_only(call)):
            if together and not _ends_turn(handled):
                async with asyncio.TaskGroup() as tasks:
                    running = [tasks.create_task(self._run_in_slot(call, keep)) for call in group]
                handled += [task.result() for task in running]
                continue
            for call in group:
                if _ends_turn(handled):
                    return handled
                handled.append(await self._run(call, keep))
        return handled

    async def run(self, name: str, raw: Json) -> Handled:
        """A call that Reins makes on the user's behalf, such as reading an `@file`. It is judged like any other."""
        return await self._run({"id": f"local_{new_uuid()}", "name": name, "input": raw}, lambda handled: "")

    async def _run_in_slot(self, call: Json, keep: Keep) -> Handled:
        tool = self.toolbox.get(call["name"])
        if tool and not tool.throttled:
            return await self._run(call, keep)
        async with self._slots:
            return await self._run(call, keep)

    async def _run(self, call: Json, keep: Keep) -> Handled:
        if call["name"].startswith("mcp__") and not self.toolbox.offers(call["name"]):
            await self.toolbox.wait_for_arrivals(lambda: self.toolbox.offers(call["name"]))
        handled = Handled(call, _failure(INTERRUPTED))
        try:
            try:
                attempt = self._validate(call)
            except Exception as error:
                self._host.show(CallStarted(call["id"], call["name"], ""))
                handled.result = _failure(f"<tool_use_error>{_describe(error)}</tool_use_error>")
                return handled
            self._host.show(CallStarted(call["id"], call["name"], attempt.tool.label(attempt.args)))
            try:
                await self._carry_out(attempt, handled)
            except Exception as error:
                handled.result, handled.denied = _failure(_describe(error)), isinstance(error, Denied)
            handled.result.notes += attempt.notes
            handled.stop, handled.interrupted = attempt.stop, attempt.interrupted
            return handled
        finally:
            self._host.show(CallFinished(call["id"], call["name"], handled.result, keep(handled), handled.denied))

    def _redirected(self, call: Json) -> Json:
        return call | {"name": self.aliases[call["name"]]} if call["name"] in self.aliases else call

    def _validate(self, call: Json) -> Attempt[Any]:
        if not (tool := self.toolbox.get(call["name"])):
            raise ToolError(f"There is no tool named {call['name']}. The tools are: {', '.join(self.toolbox.names())}.")
        if UNPARSED in call["input"]:
            raise ToolError("The input was not a valid JSON object. Send the call again.")
        raw = tool.complete(call["input"])
        return Attempt(call["id"], tool, raw, tool.parse(raw))

    def _is_read_only(self, call: Json) -> bool:
        try:
            attempt = self._validate(call)
            return attempt.tool.is_read_only(attempt.args)
        except Exception:
            return False  # Running it reports the failure.

    async def _carry_out(self, attempt: Attempt[Any], handled: Handled) -> None:
        await self.gate.admit(attempt)
        async with AsyncExitStack() as stack:
            if not attempt.tool.is_read_only(attempt.args):
                await self._features.enter(stack, lambda feature: feature.around_write(attempt.tool.name, attempt.raw))
            await self._run_admitted(attempt, handled)
        attempt.notes += [note for feature in self._features if (note := await feature.after_call(handled.result))]

    async def _run_admitted(self, attempt: Attempt[Any], handled: Handled) -> None:
        tool = attempt.tool
        began, call, early = time.monotonic(), self._call(attempt.id), self.early.take(attempt)
        try:
            result = await (early.result(call) if early else tool.run(attempt.args, call))
        except Exception as error:
            result = _failure(_describe(error))
        if (handled.call.get("caller") or {}).get("tool_id"):  # The model's code made this call, and takes only text.
            result.content = result.text
        # From here on, an interrupt keeps the real result.
        handled.result = result = self._capped(result, tool, attempt.id)
        await self._fire_post_hook(attempt, result, early.seconds if early else time.monotonic() - began)

    def _call(self, call_id: str) -> Call:
        if not self._host.watches_output:
            return Call(call_id)
        return Call(call_id, lambda text: self._host.show(CallOutput(call_id, text)))

    def _capped(self, result: Result, tool: Tool[Any], call_id: str) -> Result:
        # In a small window no result may take much over a quarter, at four characters a token.
        window = self.toolbox.workspace.context_window
        limit = min(tool.output_limit, window * 5 // 4) if window < SMALL_WINDOW else tool.output_limit
        if len(text := result.text) > limit:
            try:
                path = tool.workspace.output_file(f"{call_id.replace('/', '_')}.txt")
                path.write_bytes(replace_surrogates(text).encode())
                short = f"{shorten(text, PREVIEW_CHARACTERS)}\n\nThe whole output is in {path}"
            except OSError as error:
                short = f"{shorten(text, limit)}\n\nThe whole output could not be saved: {error}"
            others = [block for block in as_blocks(result.content) if block["type"] != "text"]
            result.content = [text_block(short), *others] if others else short
        return result

    async def _fire_post_hook(self, attempt: Attempt[Any], result: Result, seconds: float) -> None:
        event: HookEvent = hooks.PostToolUse(*attempt.call, result.data, round(seconds * 1000))
        if result.is_error:
            event = hooks.PostToolUseFailure(*attempt.call, result.text, round(seconds * 1000))
        outcome = await self._features.hooks.fire(event)
        attempt.apply(outcome)
        if outcome.blocked:
            attempt.notes.append(f"A hook objects to the {attempt.tool.name} call: {outcome.blocked}")
        if (output := outcome.output) is not None:
            result.content, result.data = output if isinstance(output, str) else to_json(output).decode(), output
            self._capped(result, attempt.tool, attempt.id)


def _ends_turn(handled: list[Handled]) -> bool:
    return any(done.interrupted or done.stop is not None for done in handled)


def _failure(message: str) -> Result:
    return Result(message, message, is_error=True)


def _describe(error: Exception) -> str:
    # Some servers drop `is_error`, so the text itself has to say that the call failed.
    if isinstance(error, Denied):
        return str(error)
    return f"Error: {error}" if isinstance(error, ToolError | OSError) else f"Error: {type(error).__name__}: {error}"
