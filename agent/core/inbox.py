"""What waits to enter the conversation: the user's prompts, and news from the background."""

from __future__ import annotations

import asyncio

import msgspec

from agent.core.seams import Prompt
from agent.core.session_file import SessionFile
from tools.background import News


class Inbox:
    def __init__(self, file: SessionFile) -> None:
        self.prompts = msgspec.convert(file.latest("queue", []), list[Prompt])
        """Oldest first. Those that a crash left waiting come back, and go ahead of the next one."""
        for prompt in self.prompts:
            prompt.joins_turn = True
        self.busy = False
        """Whether a turn is running, so that what arrives has to wait."""
        self._in_hand: list[Prompt] = []
        """Taken, but not yet in the history. One that an interrupt left here goes ahead of the next prompt."""
        self._file = file
        self._news: list[News] = []
        self._arrived = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self.prompts or self._news)

    def submit(self, prompt: Prompt) -> None:
        self.prompts.append(prompt)
        self._changed()

    def tell(self, news: News) -> None:
        """News for the model. It joins the running turn, or else is reason for a new one."""
        self._news.append(news)
        self._arrived.set()

    async def wait(self) -> None:
        """Until there is reason for a turn."""
        while not self:
            await self.stirred()

    async def stirred(self) -> None:
        """Until the next arrival, or the next `wake`."""
        await self._arrived.wait()
        self._arrived.clear()

    def wake(self) -> None:
        self._arrived.set()

    def take_back(self) -> list[Prompt]:
        """Withdraw the waiting prompts, so that the user can edit them."""
        prompts, self.prompts = self.prompts, []
        self._changed()
        return prompts

    def take_first(self) -> Prompt | None:
        if not self.prompts:
            return None
        prompt = self.prompts.pop(0)
        self._changed()
        return prompt

    def hold_first(self) -> Prompt | None:
        """Like `take_first`, but the prompt survives an interrupt or a kill until `release`."""
        if not self.prompts:
            return None
        if self._in_hand:
            self.prompts[0].joins_turn = True
        else:
            self._in_hand = [self.prompts.pop(0)]
        return self._in_hand[0]

    def release(self) -> None:
        """The prompt that was held has been stored, or refused."""
        self._in_hand = []
        self._changed()

    def hold_joining(self) -> Prompt | None:
        return self.hold_first() if self.prompts and self.prompts[0].joins_turn else None

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return [item if isinstance(item, str) else item() for item in news]

    def _changed(self) -> None:
        self._arrived.set()
        if (self.busy and self.prompts) or self._file.latest("queue"):
            self._file.remember("queue", msgspec.to_builtins(self._in_hand + self.prompts))
