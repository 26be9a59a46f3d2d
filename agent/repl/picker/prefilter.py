"""Has ripgrep rule out the sessions whose files lack a word, so that a long search need not open them."""

from __future__ import annotations

import asyncio
import json
import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent.core.session_file import STATE
from agent.repl.picker.stored import Stored
from tools.base import ToolError
from tools.search.ripgrep import NAMES, Ripgrep

SECONDS = 60
PAUSE = 0.1
"""Seconds before it starts, in which the next letter may come."""


class Prefilter:
    """It only saves time. If ripgrep is missing or fails, the search reads every file itself."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = dict(env)
        self._sought: tuple[list[str], list[Stored]] = ([], [])
        self._lacking: dict[str, set[str]] = {}
        """For each word, the files that are known not to hold it."""
        self._runs: list[asyncio.Task[None]] = []

    def rules_out(self, one: Stored, words: list[str]) -> bool:
        return any(one.file in self._lacking.get(word, ()) and not one.has_id(word) for word in words)

    def look_for(self, words: list[str], sessions: list[Stored]) -> None:
        if words and (words, sessions) != self._sought:
            self._stop()
            self._sought, self._lacking = (words, sessions), {word: set() for word in words}
            self._runs.append(asyncio.create_task(self._run(self._lacking, sessions)))

    async def aclose(self) -> None:
        self._stop()
        await asyncio.gather(*self._runs, return_exceptions=True)

    def _stop(self) -> None:
        self._runs = [run for run in self._runs if not run.done()]
        for run in self._runs[-1:]:
            run.cancel()

    async def _run(self, lacking: dict[str, set[str]], sessions: list[Stored]) -> None:
        await asyncio.sleep(PAUSE)
        flags = ["--files-without-match", "--null", "--ignore-case", "--text", "--no-ignore", "--max-depth=1"]
        folders = {one.file.rpartition(os.sep)[0] for one in sessions}
        with suppress(ToolError, OSError):
            ripgrep = Ripgrep(self._env, SECONDS)
            for word in sorted(lacking, key=len, reverse=True):
                async with ripgrep.run([*flags, "-e", _pattern(word), "--", *folders], Path("/"), NAMES) as batches:
                    async for batch in batches:
                        lacking[word].update(os.fsdecode(batch).split("\0"))


def _pattern(word: str) -> str:
    """Matches the word however a file may spell it. An accent that stands apart may be part of a capital there."""
    longest = max(re.split(r".?[\u0300-\u036f]+", word), key=len)
    return _outside_state() + "".join(f"(?:{'|'.join(map(_literal, _spellings(character)))})" for character in longest)


def _outside_state() -> str:
    """The start of any line but one of state, which has the system prompt's words. Ripgrep cannot look ahead."""
    start = f'{{"type":"{STATE}"'
    departures = (f"{_literal(start[:at])}[^{_literal(start[at])}]" for at in range(len(start)))
    return f"^(?:{'|'.join(departures)})(?-u:.)*"


def _spellings(character: str) -> set[str]:
    """Composed or not, and written out or as a JSON escape, whose digits depend on the letter's case."""
    cases = [character] if character.isascii() else [character, character.upper(), character.upper().lower()]
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
    return {json.dumps(form, ensure_ascii=is_escaped)[1:-1] for form in forms for is_escaped in (False, True)}


def _literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)
