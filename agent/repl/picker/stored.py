"""The stored sessions to choose from. Listing them opens no file: each is read when it is shown or searched."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agent.core.session_file import rename_stored
from agent.core.session_index import began_in_lookalike, first_folder, is_session_id, project_folder, sessions_in
from agent.core.session_outline import Said, git_branch_of, said_in, title_of
from agent.core.transcript import lines_from_end
from agent.settings.places import Places
from agent.text import to_json

BLOCK_BYTES = 1 << 18
BEFORE_MATCH, AFTER_MATCH = 30, 400
"""The characters that are kept of a passage."""


class Stored:
    def __init__(self, entry: os.DirEntry[str], places: Places, *, is_ours: bool, under_our_key: bool) -> None:
        self.id = entry.name.removesuffix(".jsonl")
        self.modified = entry.stat().st_mtime
        self.is_ours = is_ours
        self.file, self._places, self._under_our_key = entry.path, places, under_our_key

    @property
    def path(self) -> Path:
        return Path(self.file)

    @cached_property
    def title(self) -> str:
        return title_of(self.path)

    @cached_property
    def branch(self) -> str:
        return git_branch_of(self.path)

    @cached_property
    def folder(self) -> str:
        return first_folder(self.file)

    @cached_property
    def is_here(self) -> bool:
        return self._under_our_key and not began_in_lookalike(self.file, self._places.launch)

    def has_id(self, word: str) -> bool:
        return len(word) >= 8 and self.id.startswith(word)

    def said_from_end(self) -> Iterator[Said]:
        return filter(None, map(said_in, lines_from_end(self.path)))

    def search(self, words: list[str]) -> Generator[None, None, list[Said] | None]:
        """Gives the passages that have the words, or None if a word is nowhere. It pauses after each block it reads."""
        label = folded(f"{self.title} {self.branch} {'' if self.is_here else os.path.basename(self.folder)}")
        missing = [word for word in words if word not in label and not self.has_id(word)]
        passages = []
        with suppress(OSError), open(self.file, "rb") as file:
            while missing and (block := file.read(BLOCK_BYTES) + file.readline()):
                for said in filter(None, map(said_in, _lines_that_may_hold(missing, block))):
                    text = folded(said.text)
                    if found := [word for word in missing if word in text]:
                        passages.append(_passage(said, text.index(found[0])))
                        if not (missing := [word for word in missing if word not in found]):
                            break
                yield
        return None if missing else passages

    def rename(self, title: str) -> None:
        rename_stored(self.path, title)
        self.title = title


def stored_sessions(places: Places, *, everywhere: bool) -> list[Stored]:
    """Ours and Claude Code's, newest first."""
    found: list[Stored] = []
    for home in dict.fromkeys([places.state, places.claude]):
        here, is_ours = project_folder(home, places.launch), home == places.state
        for folder in home.glob("projects/*") if everywhere else [here]:
            is_here = folder == here
            with suppress(OSError):
                listed = (Stored(one, places, is_ours=is_ours, under_our_key=is_here) for one in sessions_in(folder))
                found += (one for one in listed if is_ours or is_session_id(one.id))
    return sorted(found, key=lambda one: one.modified, reverse=True)


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _lines_that_may_hold(words: list[str], block: bytes) -> list[bytes]:
    """Most lines need not be decoded, as an ASCII word is spelled in only one way in a file."""
    if not all(word.isascii() for word in words):
        return block.split(b"\n")
    lowered, spans = block.lower(), set()
    for word in words:
        spelled, end = to_json(word)[1:-1], 0
        while (at := lowered.find(spelled, end)) >= 0:
            end = block.find(b"\n", at) + 1 or len(block)
            spans.add((block.rfind(b"\n", 0, at) + 1, end))
    return [block[start:end] for start, end in sorted(spans)]


def _passage(said: Said, at: int) -> Said:
    text, start = unicodedata.normalize("NFC", said.text), max(at - BEFORE_MATCH, 0)
    if start:
        start = text.find(" ", start, at) + 1 or start
    return Said(said.by_user, ("…" if start else "") + text[start : at + AFTER_MATCH])
