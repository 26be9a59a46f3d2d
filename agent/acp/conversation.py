"""One conversation in the editor. It has its own settings, session and features, and shares none of them."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from typing import Literal

from acp import RequestError
from msgspec.structs import replace

from agent import UserError
from agent.acp import approvals, commands, selectors
from agent.acp.link import Link
from agent.acp.prompts import Attachments, Block, prompt_from, with_text
from agent.acp.view import View
from agent.assemble import App, open_app
from agent.commands import arguments_in, command_in
from agent.core.blocks import as_blocks
from agent.core.build import configure
from agent.core.events import Event, TurnEnded
from agent.core.host import Answer, Approval
from agent.core.inbox import Prompt
from agent.features.mcp.elicitation import FrontEnd
from agent.model.endpoint import LocalServer
from agent.options import Options
from tools.files.buffers import Buffers
from tools.text import replace_surrogates

AUTH_REQUIRED, FAILED = -32000, -32603
SETTLING_SECONDS = 0.05
"""An editor drops the updates of a conversation that it has not finished taking in."""
StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]


class Conversation:
    can_ask = True
    watches_output = True
    app: App

    def __init__(self, options: Options, local: LocalServer | None, link: Link) -> None:
        self._options, self._local, self._link = options, local, link
        self._view = View(link)
        self._attachments = Attachments()
        self._stack = AsyncExitStack()
        self._has_begun = False
        self._one_turn = asyncio.Lock()
        self._prompts: set[asyncio.Task[StopReason]] = set()
        self._in_turn: asyncio.Task[object] | None = None
        self._is_cancelled = False
        self._reopening: asyncio.Task[None] | None = None
        self._background: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        self._config = configure(self._options)
        await self._open_app()

    async def close(self) -> None:
        self.cancel()
        if self._prompts or self._reopening:
            await asyncio.wait([*self._prompts, *filter(None, [self._reopening])])
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        try:
            await self._stack.aclose()
        finally:
            await self._link.close()

    def show(self, event: Event) -> None:
        self._view.show(event)

    async def approve(self, approval: Approval) -> Answer:
        return await approvals.ask_approval(self._view, approval, self.app.session.workspace.policy.mode)

    async def replay(self) -> None:
        self._view.replay()
        await self._link.flush()

    def introduce(self) -> None:
        """Send the commands and the like, once the request that is being answered has had its response."""
        request = asyncio.current_task()
        assert request

        async def later() -> None:
            await asyncio.wait([request])
            await asyncio.sleep(SETTLING_SECONDS)
            self._view.catch_up()

        self._view.count_as_sent()
        self._background.append(asyncio.create_task(later()))

    async def choose(self, selector: str, value: str) -> None:
        await selectors.choose(self.app, selector, value)
        if selector != "mode":  # That one lives in the settings, which outlast a reopening.
            self._options = replace(self._options, **{selector: value})
        if self._background:
            self._view.catch_up()

    async def prompt(self, blocks: list[Block]) -> StopReason:
        work = asyncio.create_task(self._answer(blocks))
        self._prompts.add(work)
        work.add_done_callback(self._prompts.discard)
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            self._stop(work)
            raise
        self._view.catch_up()
        await self._link.flush()
        return "cancelled" if work.cancelled() else work.result()

    def cancel(self) -> None:
        for task in {*self._prompts, *filter(None, [self._in_turn])}:
            self._stop(task)

    def _stop(self, task: asyncio.Task[object]) -> None:
        """A turn is interrupted, so that it can tidy up. Whatever else a prompt is waiting for is just dropped."""
        if task is self._in_turn:
            self._is_cancelled = True
            self.app.session.interrupt()
        else:
            task.cancel()

    async def _open_app(self) -> None:
        front_end = FrontEnd(partial(approvals.elicit, self._link))
        opening = open_app(self._options, self._config, self, self._local, front_end=front_end)
        self.app = await self._stack.enter_async_context(opening)
        self.app.session.workspace.buffers = Buffers(self._link)
        self.app.session.add(self._attachments)
        self._view.app = self.app

    async def _reopen(self) -> None:
        """Hooks, servers and skills are taken up as a session opens, so new trust needs it opened again."""
        file = self.app.session.file
        await self._stack.aclose()
        stored = file.id if file.path.exists() else None
        self._options = replace(self._options, resume=stored, session_id=None if stored else file.id)
        await self._open_app()

    async def _begin(self) -> None:
        """Trust is settled at the first prompt, because the protocol has no way to ask before there is a session."""
        if not self._reopening and await approvals.settle_trust(self._view, self._config):
            self._reopening = asyncio.create_task(self._reopen())
        if self._reopening:
            await asyncio.shield(self._reopening)
        self._view.show_notices()
        self._has_begun = True
        self._background.append(asyncio.create_task(self._follow_news()))

    async def _answer(self, blocks: list[Block]) -> StopReason:
        async with self._one_turn:
            if not self._has_begun:
                await self._begin()
            prompt, attached = await prompt_from(blocks, self.app.session)
            if (team := self.app.subagents.team) and (found := team.addressed(prompt.text)):
                if attached or len(as_blocks(prompt.content)) > 1:
                    raise UserError("A message to a teammate takes only text.")
                await team.send_from_user(*found)
                return "end_turn"
            if command := command_in(prompt, self.app.session):
                if not (task := await commands.run(self.app, self._view, command, arguments_in(prompt))):
                    return "end_turn"
                prompt = with_text(prompt, task)
            if self.app.mcp:
                await self.app.mcp.ready()
            self._attachments.waiting[prompt.uuid] = attached
            report = await self._turn(prompt)
            return "cancelled" if self._is_cancelled else self._stop_reason(report)

    async def _follow_news(self) -> None:
        """A finished background task or a scheduled prompt starts a turn that the editor did not ask for."""
        inbox = self.app.session.inbox
        while True:
            await inbox.wait()
            async with self._one_turn:
                if inbox and (report := await self._turn(None)).ending == "api_error":
                    self._view.say(report.text)
                self._view.catch_up()

    async def _turn(self, prompt: Prompt | None) -> TurnEnded:
        self._in_turn, self._is_cancelled = asyncio.current_task(), False
        try:
            return await (self.app.session.ask(prompt) if prompt else self.app.session.turn())
        finally:
            self._in_turn = None

    def _stop_reason(self, report: TurnEnded) -> StopReason:
        if report.ending != "api_error":
            return "max_turn_requests" if report.ending == "max_turns" else "end_turn"
        if report.error_status is None and report.stop_reason in ("refusal", "max_tokens"):
            self._view.say(report.text)
            return "refusal" if report.stop_reason == "refusal" else "max_tokens"
        raise RequestError(AUTH_REQUIRED if report.error_status == 401 else FAILED, replace_surrogates(report.text))
