"""What waits to enter the conversation: the user's prompts, and news from the background.

A prompt is on disk from the moment that it is submitted. The session file logs it then, and its uuid when it leaves.
"""

from __future__ import annotations

import asyncio

from msgspec import Struct, field

from agent.core.history import History
from agent.model.assembly import text_of
from agent.text import new_uuid
from tools.background import News
from tools.text import Json


class Prompt(Struct):
    """Something that the user said."""

    content: str | list[Json]
    uuid: str = field(default_factory=new_uuid)
    joins_turn: bool = False
    """Joins a running turn at its next step, where otherwise it would wait for a turn of its own."""
    verbatim: bool = False
    """`/command` and `@file` are plain text in it."""

    @property
    def text(self) -> str:
        return text_of(self.content)


class Inbox:
    def __init__(self, history: History) -> None:
        self.prompts = _left_waiting(history)
        """Oldest first."""
        self.busy = False
        """Whether a turn is running, so that what arrives has to wait."""
        self._held: Prompt | None = None
        self._inherited = bool(self.prompts)
        self._file = history.file
        self._news: list[News] = []
        self._arrived = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self.prompts or self._news)

    def submit(self, prompt: Prompt) -> None:
        if self._inherited and self.prompts:  # It may well correct those of the earlier run, so they go together.
            prompt.joins_turn = True
        self._inherited = False
        self.prompts.append(prompt)
        self._log(prompt)

    def tell(self, news: News) -> None:
        """News for the model. It joins the running turn, or else is reason for a new one."""
        self._news.append(news)
        self.wake()

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return [item if isinstance(item, str) else item() for item in news]

    async def wait(self) -> None:
        """Until there is reason for a turn."""
        while not self:
            await self.stirred()

    async def stirred(self) -> None:
        """Until the next change, or the next `wake`."""
        await self._arrived.wait()
        self._arrived.clear()

    def wake(self) -> None:
        self._arrived.set()

    def take_first(self) -> Prompt | None:
        """Withdraw a prompt that the front end answers itself."""
        return self._withdraw(0) if self.prompts else None

    def take_back(self) -> list[Prompt]:
        """Withdraw the waiting prompts, so that the user can edit them."""
        return [self._withdraw(-1) for _ in range(len(self.prompts))][::-1]

    def cancel(self, uuid: str) -> bool:
        """Withdraw one prompt. False if it no longer waits."""
        index = next((index for index, prompt in enumerate(self.prompts) if prompt.uuid == uuid), None)
        return index is not None and bool(self._withdraw(index))

    def hold_first(self) -> Prompt | None:
        """The next prompt for the conversation. Until `release`, an interrupt or a kill does not lose it."""
        if not self.prompts:
            return None
        if self._held:  # An interrupt left it here. It goes first, and the newer one joins it.
            self.prompts[0].joins_turn = True
        else:
            self._held = self.prompts.pop(0)
        return self._held

    def hold_joining(self) -> Prompt | None:
        """The same, if that prompt is meant to join a running turn."""
        return self.hold_first() if self.prompts and self.prompts[0].joins_turn else None

    def release(self) -> None:
        """The prompt that was held has been stored, or refused."""
        assert self._held
        uuid, self._held = self._held.uuid, None
        self._log(uuid)

    def _withdraw(self, index: int) -> Prompt:
        prompt = self.prompts.pop(index)
        self._log(prompt.uuid)
        return prompt

    def _log(self, change: Prompt | str) -> None:
        self._file.has_waiting_prompts = bool(self.prompts or self._held)
        self._file.remember("queue", change)
        self.wake()


def _left_waiting(history: History) -> list[Prompt]:
    """The prompts that an earlier run never got to. They all go into the next turn."""
    waiting: dict[str, Prompt] = {}
    for change in history.file.each("queue", Prompt | str):
        if isinstance(change, str):
            waiting.pop(change, None)
        elif change.uuid not in history.stored_uuids:
            waiting[change.uuid] = Prompt(change.content, change.uuid, joins_turn=True, verbatim=change.verbatim)
    return list(waiting.values())
