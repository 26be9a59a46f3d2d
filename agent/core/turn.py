"""The loop: ask the model, run its calls, and go round until it is done."""

from __future__ import annotations

import asyncio
import time
from contextlib import AsyncExitStack

from agent import UserError
from agent.core import hooks, stop_reasons
from agent.core.base_session import BaseSession
from agent.core.blocks import is_server_work
from agent.core.dispatch import Handled
from agent.core.events import Ending, Notice, PromptTaken, Replied, TurnEnded
from agent.core.hooks import HookEvent, HookStop
from agent.core.inbox import Prompt
from agent.core.prompts import expand
from agent.core.step import ReplyRequester
from agent.model.assembly import text_of
from agent.model.endpoint import LOCAL
from agent.model.transport import ApiError
from agent.model.usage import Usage
from agent.text import money
from tools.text import Json

MOST_STOP_OBJECTIONS = 8
"""In a row, with no call between them."""


class Ended(Exception):
    def __init__(self, ending: Ending, text: str) -> None:
        super().__init__(text)
        self.ending: Ending = ending


class Turn:
    def __init__(self, session: BaseSession) -> None:
        self.session = session
        self.context = session.context
        self.report = TurnEnded("completed", "", Usage())
        self._requester = ReplyRequester(session)
        self._streak = 0
        """How many replies in a row have stopped for the same reason."""
        self._stop_objections = 0
        self._is_held_back = False
        """A Stop hook has made the model go on."""
        self._if_interrupted: Ending = "aborted_streaming"
        self._answer = ""
        """As the model wrote it. The report has it as it was shown."""
        self._is_cut_in_prose = False
        self._empty_replies = 0
        """In a row. One that only thinks counts."""

    async def run(self) -> None:
        """Fill in `report`. Whatever happens, the history is left valid."""
        report = self.report
        try:
            await self._begin()
            while await self._step():
                await self.session.dispatcher.early.drop()
                await self._take_in_arrivals()
        except Ended as ended:
            report.ending, report.text = ended.ending, str(ended)
        except ApiError as error:
            report.ending, report.text, report.error_status = "api_error", error.explain(), error.status
        except UserError as error:
            report.ending, report.text, report.by_hook = "stopped", str(error), isinstance(error, HookStop)
        except asyncio.CancelledError:
            report.ending, report.text = self._if_interrupted, "Interrupted."
            self.context.note("The user interrupted your last turn.")
            raise
        finally:
            self.context.history.close_calls("This call did not run: the turn was stopped first.")
            self._requester.end_fallback()
            await self.session.dispatcher.early.drop()

    async def _step(self) -> bool:
        """One reply and its consequences. False when the turn is over."""
        self._check_limits()
        reply = await self._next_reply()
        calls, reason = self._keep_reply(reply), stop_reasons.reason_of(reply)
        if why := stop_reasons.why_give_up(reply, self._streak):
            raise Ended("api_error", why)
        if reason in stop_reasons.CUT_SHORT:
            self.context.note(stop_reasons.CUT_OFF_NOTE)
        if calls:
            return await self._run_calls(calls)
        if reason == "model_context_window_exceeded":
            await self.context.compact(self.session.model, "auto", overflowed=True)
        return reason in stop_reasons.UNFINISHED or self._asks_for_words() or await self._must_go_on()

    # What comes in

    async def _begin(self) -> None:
        self.context.settle()
        self._take_news()
        prompt = self.session.inbox.hold_first()
        for feature in self.session.features:
            await feature.before_turn()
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
            self.context.add_prompt(prompt, await expand(prompt, session.features, session.dispatcher))
        except Exception:  # Not an interrupt, after which the prompt stays held.
            session.inbox.release()
            raise
        session.inbox.release()
        session.file.write_summary(prompt.text)

    # The model's reply

    def _check_limits(self) -> None:
        limit, ledger = self.session.max_turns, self.session.model.provider.ledger
        if limit and self.report.model_calls >= limit:
            raise Ended("max_turns", f"Reached the limit of {limit} turns.")
        if ledger.budget is not None and ledger.exhausted:
            spent = f"Spent {money(ledger.dollars)}, which uses up the budget of {money(ledger.budget, None)}."
            raise Ended("budget_exhausted", spent)

    async def _next_reply(self) -> Json:
        report, began = self.report, time.monotonic()
        self._if_interrupted = "aborted_streaming"
        try:
            reply = await self._requester.ask()
        finally:
            report.api_seconds += time.monotonic() - began
        reason = stop_reasons.reason_of(reply)
        self._streak = self._streak + 1 if reason == report.stop_reason else 1
        report.stop_reason = reason
        report.model_calls += 1
        report.usage.add(reply["usage"])
        for feature in self.session.features:
            feature.on_reply(reply)
        return reply

    def _keep_reply(self, reply: Json) -> list[Json]:
        """Store what counts of it, and give its calls."""
        content = stop_reasons.usable_content(reply)
        uuid, stored = self.context.add_reply(reply | {"content": content})
        display = self._requester.display
        shown = stored | {"content": display.shown(stored["content"])} if display else stored
        self.session.host.show(Replied(uuid, shown))
        self.report.server_blocks += filter(is_server_work, content)
        if not self._is_cut_in_prose:
            self._answer = self.report.text = ""
        self._answer += text_of(content)
        self.report.text += text_of(shown["content"] if display else content)
        self._is_cut_in_prose = stop_reasons.is_cut_in_prose(reply)
        self._empty_replies = 0 if stored["content"] or self._answer else self._empty_replies + 1
        return [block for block in stored["content"] if block["type"] == "tool_use"]

    # Its calls

    async def _run_calls(self, calls: list[Json]) -> bool:
        self._if_interrupted = "aborted_tools"
        handled = await self.session.dispatcher.run_all(calls, self._keep_result)
        self.session.announce_mode()
        for done in handled:
            if done.interrupted:
                raise Ended("aborted_tools", "Interrupted.")
            if done.stop is not None:
                raise HookStop(done.stop or "A hook ended the turn.")
            if done.result.ends_turn and done.result.is_error:
                raise Ended("structured_output_retry_exhausted", done.result.text)
            if done.result.ends_turn:
                self.report.structured_output = done.result.data
                return await self._must_go_on()
        self._stop_objections = 0
        batch = [done.hook_fields | {"tool_response": done.result.data} for done in handled]
        if objection := await self._objection(hooks.PostToolBatch(batch)):
            raise HookStop(objection)
        return True

    def _keep_result(self, handled: Handled) -> str:
        """What the result depends on is saved first, so that no kill comes between the two."""
        self.context.prefix.save_loaded_tools()
        for note in handled.result.notes:
            self.context.note(note)
        if handled.denied:
            self.session.denials.append(handled.hook_fields)
        return self.context.add_result(handled.call["id"], handled.result)

    # The end

    def _asks_for_words(self) -> bool:
        """Claude may choose to say nothing. From other servers that is more often a fault."""
        model = self.session.model
        if self._empty_replies == 1:
            self.context.note(stop_reasons.EMPTY_NOTE)
        elif self._empty_replies and (model.info.provider or model.platform is LOCAL):
            raise Ended("api_error", f"{stop_reasons.EMPTY_TWICE} The conversation may be too long for its server.")
        elif self._empty_replies:
            self.session.warn(stop_reasons.EMPTY_TWICE)
        return self._empty_replies == 1

    async def _must_go_on(self) -> bool:
        """The model is done. A feature or a hook may think otherwise."""
        reasons = (feature.reason_to_go_on() for feature in self.session.features)
        if reason := next(filter(None, reasons), "") or await self._ask_stop_hooks():
            self.context.settle()
            self.context.note(reason)
        return bool(reason)

    async def _ask_stop_hooks(self) -> str:
        async with AsyncExitStack() as stack:
            await self.session.features.enter(stack, lambda feature: feature.around_stop_hooks())
            objection = await self._objection(hooks.Stop(self._is_held_back, self._answer))
        if not objection:
            return ""
        self._stop_objections += 1
        self._is_held_back = True
        most = self.session.workspace.env.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "").strip()
        if 0 < (int(most) if most.isdecimal() else MOST_STOP_OBJECTIONS) < self._stop_objections:
            self.session.host.show(Notice(f"Stopped although a hook still objects: {objection}", "warning"))
            return ""
        return f"A hook says that you are not done: {objection}"

    async def _objection(self, event: HookEvent) -> str:
        """Run an event's hooks. Empty unless one of them blocks."""
        outcome = await self.session.hooks.fire(event)
        for text in outcome.context:
            self.context.note(text)
        if outcome.stop is not None:
            raise HookStop(outcome.stop or "A hook ended the turn.")
        return "" if outcome.blocked is None else outcome.blocked or "It gave no reason."
