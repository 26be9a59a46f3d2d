"""The loop: ask the model, run its calls, and go round until it is done."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from agent.core.blocks import is_server_work
from agent.core.dispatch import Handled
from agent.core.events import Ending, Notice, PromptTaken, Replied, TurnEnded
from agent.core.prompts import expand
from agent.core.seams import Prompt
from agent.core.step import ask_model
from agent.errors import UserError
from agent.model.assembly import UNPARSED, text_of
from agent.model.transport import ApiError
from agent.model.usage import Usage
from tools.base import Json

if TYPE_CHECKING:
    from agent.core.session import Session

CUT_OFF = (
    "Your reply was cut short by a limit, and a call that it cut off did not run. Go on from there, in smaller pieces."
)
CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "server_timeout")

# How many times in a row the model may stop for a reason, and what the user is told after that.
PATIENCE = {
    "pause_turn": (25, "The server paused this turn more than 25 times in a row."),
    "max_tokens": (3, "The reply reached the output limit 4 times in a row."),
    "model_context_window_exceeded": (1, "The conversation no longer fits the model's context window."),
    "schema_enforcement_failed": (2, "The model could not produce output that fits the schema."),
    "server_timeout": (3, "The server ran out of time on this reply 4 times in a row."),
    "compaction": (3, "The server compacted the conversation 4 times in a row."),
}
MOST_STOP_OBJECTIONS = 8


class Ended(Exception):
    def __init__(self, ending: Ending, text: str) -> None:
        super().__init__(text)
        self.ending: Ending = ending


class Turn:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.context = session.context
        self.report = TurnEnded("completed", "", Usage())
        self._streak = 0
        """How many replies in a row have stopped for the same reason."""
        self._stop_objections = 0
        self._in_calls = False
        self._text_so_far = ""

    async def run(self) -> None:
        """Fill in `report`. Whatever happens, the history is left valid."""
        report, history = self.report, self.context.history
        try:
            await self._begin()
            while await self._step():
                await self._take_in_arrivals()
        except Ended as ended:
            report.ending, report.text = ended.ending, str(ended)
        except ApiError as error:
            report.ending, report.text, report.error_status = "api_error", error.explain(), error.status
        except UserError as error:
            report.ending, report.text = "stopped", str(error)
        except asyncio.CancelledError:
            report.ending = "aborted_tools" if self._in_calls else "aborted_streaming"
            report.text = "Interrupted."
            self.context.note("The user interrupted your last turn.")
            raise
        finally:
            history.close_calls("This call did not run: the turn was stopped first.")

    async def _begin(self) -> None:
        self.context.settle()
        self._take_news()
        prompt = self.session.inbox.hold_first()
        for prepare in self.session.seams.before_turn:
            await prepare()
        if prompt:
            await self._take(prompt)
        await self._take_in_arrivals()

    async def _take_in_arrivals(self) -> None:
        self._take_news()
        while self.context.history.accepts_text and (prompt := self.session.inbox.hold_joining()):
            try:
                await self._take(prompt)
            except UserError as error:
                self.session.host.show(Notice(str(error), "error"))

    def _take_news(self) -> None:
        for news in self.session.inbox.take_news():
            self.context.note(news)

    async def _take(self, prompt: Prompt) -> None:
        session = self.session
        self.report.prompt_uuids.append(prompt.uuid)
        session.host.show(PromptTaken(prompt.uuid, prompt.content))
        try:
            # A kill may have come between storing a prompt and striking it from the queue.
            if all(entry.uuid != prompt.uuid for entry in self.context.history.entries):
                self.context.add_prompt(prompt, await expand(prompt, session.seams, session.dispatcher))
        except Exception:
            session.inbox.release()
            raise
        session.inbox.release()
        session.file.write_summary(prompt.text)

    async def _step(self) -> bool:
        """One reply and its consequences. False when the turn is over."""
        self._check_limits()
        began, self._in_calls = time.monotonic(), False
        try:
            reply = await ask_model(self.session)
        finally:
            self.report.api_seconds += time.monotonic() - began
        self.report.model_calls += 1
        self.report.usage.add(reply["usage"])
        reason = reply.get("stop_reason") or "end_turn"
        self._streak = self._streak + 1 if reason == self.report.stop_reason else 1
        self.report.stop_reason = reason
        calls = self._keep(reply, reason)
        if reason in PATIENCE and self._streak > PATIENCE[reason][0]:
            raise Ended("api_error", PATIENCE[reason][1])
        if reason in CUT_SHORT:
            self.context.note(CUT_OFF)
        if calls:
            return await self._run_calls(calls)
        if reason == "model_context_window_exceeded":
            await self.context.compact(self.session.model, "auto", overflowed=True)
        return reason in PATIENCE or await self._must_go_on()

    def _keep(self, reply: Json, reason: str) -> list[Json]:
        """Store what counts of a reply, and give its calls."""
        content = reply["content"]
        if reason == "refusal":
            why = (reply.get("stop_details") or {}).get("explanation") or "It gave no reason."
            raise Ended("api_error", f"The model refused to answer. {why} Reword the request, or try another model.")
        if reason == "schema_enforcement_failed":
            return []
        if reason in CUT_SHORT and content:
            whole = content[:-1] if content[-1]["type"].endswith("tool_use") else content
            content = [block for block in whole if UNPARSED not in block.get("input", ())]
        uuid, stored = self.context.add_reply(reply | {"content": content})
        self.session.host.show(Replied(uuid, stored))
        self.report.server_blocks += filter(is_server_work, content)
        self.report.text = self._text_so_far + text_of(content)
        cut_in_prose = reason == "max_tokens" and content and content[-1] is reply["content"][-1]
        self._text_so_far = self.report.text if cut_in_prose else ""
        return [block for block in stored["content"] if block["type"] == "tool_use"]

    async def _run_calls(self, calls: list[Json]) -> bool:
        self._in_calls = True
        handled = await self.session.dispatcher.run_all(calls, self._keep_result)
        self.session.announce_mode()
        for done in handled:
            if done.interrupted:
                raise Ended("aborted_tools", "Interrupted.")
            if done.stop is not None:
                raise Ended("stopped", done.stop or "A hook ended the turn.")
            if done.result.ends_turn and done.result.is_error:
                raise Ended("structured_output_retry_exhausted", done.result.text)
            if done.result.ends_turn:
                self.report.structured_output = done.result.data
                return await self._must_go_on()
        batch = [done.hook_fields | {"tool_response": done.result.data} for done in handled]
        if objection := await self._fire("PostToolBatch", tool_calls=batch):
            raise Ended("stopped", objection)
        return True

    def _keep_result(self, handled: Handled) -> str:
        for note in handled.result.notes:  # While the call is still open, a note is saved at once.
            self.context.note(note)
        uuid = self.context.history.add_result(handled.call["id"], handled.result)
        if handled.denied:
            self.report.denials.append(handled.hook_fields)
        return uuid

    async def _must_go_on(self) -> bool:
        """The model is done. An extension or a hook may think otherwise."""
        seams = self.session.seams
        reason = next(filter(None, (give() for give in seams.before_stop)), "")
        if not reason:
            fields = {"stop_hook_active": self._stop_objections > 0, "last_assistant_message": self.report.text}
            if not (objection := await self._fire(seams.stop_event, **fields)):
                return False
            self._stop_objections += 1
            if self._stop_objections > MOST_STOP_OBJECTIONS:
                self.session.host.show(Notice(f"Stopped although a hook still objects: {objection}", "warning"))
                return False
            reason = f"A hook says that you are not done: {objection}"
        self.context.settle()
        self.context.note(reason)
        return True

    async def _fire(self, event: str, **fields: object) -> str:
        """Gives a hook's objection, if there is one."""
        outcome = await self.session.seams.hooks.fire(event, **fields)
        for text in outcome.context:
            self.context.note(text)
        if outcome.stop is not None:
            raise Ended("stopped", outcome.stop or "A hook ended the turn.")
        return "" if outcome.blocked is None else outcome.blocked or "It gave no reason."

    def _check_limits(self) -> None:
        limit, ledger = self.session.max_turns, self.session.model.provider.ledger
        if limit and self.report.model_calls >= limit:
            raise Ended("max_turns", f"Reached the limit of {limit} turns.")
        if ledger.exhausted:
            raise Ended(
                "budget_exhausted", f"Spent ${ledger.dollars:.4f}, which uses up the budget of ${ledger.budget}."
            )
