"""What the model reads: the prefix, the history, and the notes that wait for a place in it."""

from __future__ import annotations

from agent.core import compaction
from agent.core.blocks import as_blocks, note_block
from agent.core.events import Compacted, Trigger, Waiting
from agent.core.history import LOST_CALL, History
from agent.core.host import Host
from agent.core.prefix import Prefix
from agent.core.seams import Prompt, Seams
from agent.errors import UserError
from agent.model.client import Model
from agent.model.request import Conversation
from agent.model.transport import ApiError
from tools.base import Json

ABANDONED_CHARACTERS = 40_000


class Context:
    def __init__(self, history: History, prefix: Prefix, seams: Seams, host: Host) -> None:
        self.history = history
        self.prefix = prefix
        self.compacts_itself = True
        self.compact_percent: int | None = None
        self._seams = seams
        self._host = host
        self._file = history.file
        self._notes: list[Json] = list(self._file.latest("notes", ()))

    def note(self, text: str) -> None:
        """Tell the model something at the next point where text may follow."""
        if text:
            self.attach([note_block(text)])

    def attach(self, content: list[Json]) -> None:
        if content:
            self._notes += content
            if not self.history.accepts_text:  # It may wait long, and a crash must not lose it.
                self._file.remember("notes", list(self._notes))

    def add_prompt(self, prompt: Prompt, attached: list[Json]) -> None:
        self.catch_up()
        self.history.add_user(prompt.content, uuid=prompt.uuid)
        self.history.add_user(attached, is_meta=True)

    def catch_up(self) -> None:
        """Append the notes that have waited, and any news."""
        if not self.history.accepts_text:
            return
        fresh = not self.history.entries
        texts = [give() for give in self._seams.opening if fresh]
        texts += [self.prefix.news(everything=fresh), *(give() for give in self._seams.reminders)]
        self.history.add_user([*(note_block(text) for text in texts if text), *self._notes], is_meta=True)
        self._notes = []
        if self._file.latest("notes"):
            self._file.remember("notes", [])

    def settle(self) -> None:
        """After a turn that broke off, make way for new text."""
        self.history.close_calls(LOST_CALL)
        if left := self.history.leave_server_calls():
            happened = compaction.transcript(left, ABANDONED_CHARACTERS)
            self._notes.insert(0, note_block(f"Your last turn broke off while a server tool ran. So far:\n{happened}"))
            self._file.remember("notes", list(self._notes))

    def conversation(self) -> Conversation:
        conversation = self.prefix.conversation()
        if container := self._file.latest("container"):
            conversation.fields = conversation.fields | {"container": container}
        return conversation

    def add_reply(self, message: Json) -> tuple[str, Json]:
        if (container := (message.get("container") or {}).get("id")) and container != self._file.latest("container"):
            self._file.remember("container", container)
        return self.history.add_reply(message)

    def is_nearly_full(self, model: Model) -> bool:
        limit = compaction.threshold(model, self.compact_percent)
        return self.compacts_itself and self.history.accepts_text and self.history.tokens > limit and self.has_replies

    @property
    def has_replies(self) -> bool:
        return any(entry.role == "assistant" for entry in self.history.entries)

    def remedy_for(self, error: ApiError) -> str:
        """Mend a conversation that the server refused. Gives what was done, or "" if nothing here would help."""
        if error.mentions("image input is not supported"):
            self.history.drop("image", "document")
            return "This model cannot see images, so they were left out."
        if error.status != 400:
            return ""
        if error.mentions("defer_loading", "tool_reference"):
            self.prefix.stop_deferring()
            return "This server cannot defer tools, so loaded tools are declared in full."
        if error.mentions("thinking") and error.mentions("signature", "cannot be modified"):
            self.history.drop()
            return "Earlier thinking no longer fitted the conversation and was left out."
        if error.mentions("image", "media_processing", "pdf"):
            self.history.drop("image", "document")
            return "The server refused an image or a document, so those sent so far were left out."
        if error.mentions("container") and self._file.latest("container"):
            self._file.remember("container", None)
            return "The code container has expired; a new one will start."
        return ""

    async def compact(self, model: Model, trigger: Trigger, focus: str = "", *, overflowed: bool = False) -> None:
        if not self.has_replies:
            raise UserError("There is nothing to compact yet.")
        history, hooks = self.history, self._seams.hooks
        before = await hooks.fire("PreCompact", trigger, trigger=trigger, custom_instructions=focus)
        if before.blocked is not None or before.stop is not None:
            raise UserError(f"A hook blocked compaction: {before.blocked or before.stop}")
        self._host.show(Waiting("compaction"))
        tokens = history.tokens
        summary = await compaction.summarise(model, history, None if overflowed else self.conversation(), focus)
        words = self._latest_words()
        texts = [*(give() for give in self._seams.opening), self.prefix.news(everything=True)]
        self._file.remember("latest_words", words)
        content = [*(note_block(text) for text in texts if text), *compaction.restart_from(summary, words, history)]
        history.restart(content, {"trigger": trigger, "preTokens": tokens})
        self._host.show(Compacted(trigger, tokens))
        await hooks.fire("PostCompact", trigger, trigger=trigger, compact_summary=summary)
        for text in (await hooks.fire("SessionStart", "compact", source="compact")).context:
            self.note(text)

    def _latest_words(self) -> list[Json]:
        """The newest prompt, with any before it that had no reply yet. It may date from before the last compaction."""
        words: list[Json] = []
        for entry in reversed(self.history.entries):
            if entry.is_prompt:
                words[:0] = as_blocks(entry.decoded())
            elif words and entry.role == "assistant":
                break
        return words or self._file.latest("latest_words", [])
