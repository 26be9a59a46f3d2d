"""What the model reads: the prefix, the history, and the notes that wait for a place in it."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from agent import UserError
from agent.core import compaction, hooks
from agent.core.blocks import note_block
from agent.core.compaction import instructions_in_use
from agent.core.events import Compacted, Trigger, Waiting
from agent.core.feature import Features, Told
from agent.core.history import LOST_CALL, History
from agent.core.host import Host
from agent.core.inbox import Prompt
from agent.core.prefix import Prefix
from agent.model.client import Model
from agent.model.request import Conversation
from tools.base import Result
from tools.text import Json

ABANDONED_CHARACTERS = 40_000


class Context:
    def __init__(
        self, history: History, prefix: Prefix, features: Features, host: Host, timing: compaction.Timing
    ) -> None:
        self.history = history
        self.prefix = prefix
        self.timing = timing
        self._features = features
        self._host = host
        self._file = history.file
        self._notes: list[Json] = list(self._file.latest("notes", (), list[Json]))

    @property
    def has_replies(self) -> bool:
        return self.history.has_replies

    @property
    def compacts_itself(self) -> bool:
        return self.timing.automatic

    def conversation(self) -> Conversation:
        """For a request that is about to be sent."""
        conversation = self.prefix.conversation()
        if container := self._file.latest("container"):
            conversation.fields = conversation.fields | {"container": container}
        for feature in self._features:
            feature.on_request(conversation)
        return conversation

    def turn_to(self, model: Model) -> None:
        """Before a request to this model. One provider cannot read another's thinking, and may refuse it."""
        if model.info.provider != self._file.latest("provider", ""):
            if self.has_replies:
                self.history.drop()
            self._file.remember("provider", model.info.provider)

    def note(self, text: str) -> None:
        """Tell the model something at the next point where text may follow, in this run or a later one."""
        self.attach([note for note in _as_notes([text]) if note not in self._notes])

    def attach(self, content: list[Json]) -> None:
        self._notes += content
        self._save_notes()

    def add_prompt(self, prompt: Prompt, attached: list[Json]) -> None:
        self.catch_up()
        self.history.add_user(prompt.content, uuid=prompt.uuid)
        self.history.add_user(attached, is_meta=True)

    def add_reply(self, message: Json) -> tuple[str, Json]:
        if (container := (message.get("container") or {}).get("id")) and container != self._file.latest("container"):
            self._file.remember("container", container)
        return self.history.add_reply(message)

    def add_result(self, call_id: str, result: Result) -> str:
        short = next(filter(None, (feature.shorten(call_id, result) for feature in self._features)), "")
        return self.history.add_result(call_id, replace(result, content=short) if short else result)

    def catch_up(self) -> None:
        """Append any news, and the notes that have waited."""
        if self.history.accepts_text:
            first = _as_notes([self.prefix.news()]) if self.history.entries else self._opening()
            self._prepare_request()
            self.history.add_user([*first, *self._news(), *self._notes], is_meta=True)
            self._notes = []
            self._save_notes()

    def settle(self) -> None:
        """After a turn that broke off, make way for new text."""
        self.history.close_calls(LOST_CALL)
        if left := self.history.leave_server_calls():
            happened = compaction.transcript(left, ABANDONED_CHARACTERS)
            self._notes.insert(0, note_block(f"Your last turn broke off while a server tool ran. So far:\n{happened}"))
            self._save_notes()

    def is_nearly_full(self, model: Model) -> bool:
        limit = self.timing.threshold(model)
        return limit is not None and self.history.accepts_text and self.history.tokens > limit and self.has_replies

    async def compact(self, model: Model, trigger: Trigger, focus: str = "", *, overflowed: bool = False) -> None:
        if not self.timing.allowed:
            raise UserError("The conversation cannot be compacted while DISABLE_COMPACT is set.")
        if not self.has_replies:
            raise UserError("There is nothing to compact yet.")
        fire, tokens = self._features.hooks.fire, self.history.tokens
        before = await fire(hooks.PreCompact(trigger, focus))
        if before.blocked is not None or before.stop is not None:
            raise UserError(f"A hook blocked compaction: {before.blocked or before.stop}")
        self._host.show(Waiting("compaction"))
        self.turn_to(model)
        self._prepare_request()
        self._notes = [*self._news(), *self._notes]  # They follow the summary.
        self._save_notes()
        summary = await compaction.summarise(model, self.history, None if overflowed else self.conversation(), focus)
        carried = compaction.carried_over(summary, self.history)
        content = [*self._opening(), *self._still_needed(model, carried), *carried]
        self.history.restart(content, {"trigger": trigger, "preTokens": tokens})
        self._host.show(Compacted(trigger, tokens, summary))
        await fire(hooks.PostCompact(trigger, summary))
        self.attach(_as_notes((await fire(hooks.SessionStart("compact", model.info.id))).context))

    def _opening(self) -> list[Json]:
        told = Told(self._file, afresh=True)
        texts = [text for feature in self._features for text in (feature.opening(), feature.news(told))]
        return _as_notes([*texts, self.prefix.news(everything=True)])

    def _still_needed(self, model: Model, carried: list[Json]) -> list[Json]:
        instructions = instructions_in_use(self.history, carried, self.timing.window_of(model))
        return _as_notes([*instructions, *(feature.after_compaction() for feature in self._features)])

    def _prepare_request(self) -> None:
        for feature in self._features:
            feature.before_request()

    def _news(self) -> list[Json]:
        told = Told(self._file)
        return _as_notes(feature.news(told) for feature in self._features)

    def _save_notes(self) -> None:
        if self._notes != self._file.latest("notes", []):
            self._file.remember("notes", list(self._notes))


def _as_notes(texts: Iterable[str]) -> list[Json]:
    return [note_block(text) for text in texts if text]
