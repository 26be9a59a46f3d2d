"""--session-mirror: the lines of the session's files, for a client that keeps them in a store of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from agent.core.session_file import SessionFile
from agent.settings.places import Places
from tools.base import Json


class Mirror:
    def __init__(self, file: SessionFile, places: Places) -> None:
        self._file = file
        # The client takes a file's key from its place in Claude Code's folder, and drops lines from anywhere else.
        # It compares the paths as text, so links must stay unresolved.
        claude = os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"
        self._named_folder = Path(claude, "projects", file.path.parent.name)
        came_from_store = file.path.is_relative_to(places.claude / "projects")
        self._sent = {path: path.stat().st_size for path in self._paths()} if came_from_store else {}

    def news(self) -> Iterator[Json]:
        for path in self._paths():
            name = self._named_folder / path.relative_to(self._file.path.parent)
            for line in self._new_lines(path):
                with suppress(ValueError):  # A crash may have torn it.
                    yield {"type": "transcript_mirror", "filePath": name, "entries": [msgspec.json.decode(line)]}

    def _paths(self) -> list[Path]:
        return [self._file.path, *self._file.folder.glob("subagents/**/*.jsonl")]

    def _new_lines(self, path: Path) -> Iterator[bytes]:
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._sent.get(path, 0))
            while (line := file.readline()).endswith(b"\n"):
                self._sent[path] = file.tell()
                yield line
