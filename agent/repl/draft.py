"""The text being written: its saved history, its long pastes and its stash."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.history import History

from agent.settings.places import Places
from agent.text import escape_controls, to_json
from tools.text import plural, replace_surrogates

INLINE_LINES, INLINE_CHARACTERS = 12, 2000
HISTORY_BYTES = 2_000_000
"""How much of the end of the history file is read."""
LONGEST_REMEMBERED = 100_000
NEVER = float("-inf")
_FOLDED = r"\[Paste #\d+: [\d,]+ lines?\]"


class Remembered(Struct):
    display: str
    project: str = ""


class SavedHistory(History):
    """One private file for all projects. Each project recalls its own prompts."""

    def __init__(self, path: Path, project: Path) -> None:
        super().__init__()
        self._path, self._project = path, replace_surrogates(str(project))

    def load_history_strings(self) -> Iterable[str]:
        lines: list[bytes] = []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - HISTORY_BYTES, 0))
            lines = file.readlines()
        decode = msgspec.json.Decoder(Remembered).decode
        for line in reversed(lines):
            with suppress(ValueError):
                if (entry := decode(line)).project == self._project:
                    yield entry.display

    def store_string(self, string: str) -> None:
        with suppress(OSError):  # The session file reports a state folder that cannot be written.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(to_json(Remembered(string, self._project)) + b"\n")


class Draft:
    def __init__(self, places: Places) -> None:
        self.buffer = Buffer(history=SavedHistory(places.state / "history.jsonl", places.project))
        self.buffer.on_text_changed += self._changed
        self.changed_at = NEVER
        self.stashed: Document | None = None
        self._pastes: dict[str, str] = {}

    @property
    def text(self) -> str:
        """With every folded paste in full."""
        return re.sub(_FOLDED, lambda found: self._pastes.get(found[0], found[0]), self.buffer.text)

    def set(self, text: str) -> None:
        self.buffer.document = Document(text)

    def put_back(self, texts: list[str]) -> None:
        """Return texts that were not sent, ahead of what has been typed since."""
        if texts:
            self.set("\n".join(filter(None, [*texts, self.buffer.text])))
            self.changed_at = NEVER

    def take(self) -> str:
        """Empty the draft into the history."""
        text, history = self.text, self.buffer.history
        if text.strip() and len(text) <= LONGEST_REMEMBERED and history.get_strings()[-1:] != [text]:
            history.append_string(text)
        self.buffer.reset()
        self.changed_at = NEVER
        return text

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.rstrip("\n").count("\n") + 1
        if lines > INLINE_LINES or len(text) > INLINE_CHARACTERS or escape_controls(text) != text:
            label = f"[Paste #{len(self._pastes) + 1}: {plural(lines, 'line')}]"
            self._pastes[label], text = text, label
        self.buffer.insert_text(text)

    @property
    def paste_at_cursor(self) -> str:
        """The label of the folded paste that ends at the cursor, or ""."""
        found = re.search(f"{_FOLDED}$", self.buffer.document.current_line_before_cursor[-60:])
        return found[0] if found and found[0] in self._pastes else ""

    def unfold(self) -> None:
        label = self.paste_at_cursor
        self.buffer.delete_before_cursor(len(label))
        self.buffer.insert_text(self._pastes[label])

    def swap_stash(self) -> None:
        current = self.buffer.document if self.buffer.text else None
        self.buffer.document, self.stashed = self.stashed or Document(), current

    def _changed(self, _: Buffer) -> None:
        self.changed_at = time.monotonic()
