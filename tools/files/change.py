"""The one way in which a tool changes a file: check that it was read, work out the change, keep a copy, write."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from permissions.paths import real_path
from tools.base import Access, Call, Result, ToolError
from tools.display import Diff, Hunk
from tools.files.atomic import write_file
from tools.files.backups import Backups
from tools.files.disk import MAX_BYTES, by_size, locate, megabytes, read_bytes
from tools.files.seen import SeenFiles, digest_of, stale
from tools.files.text import encoding_of, readable
from tools.text import Json, replace_surrogates
from tools.tool import Input, Tool

STORED_CHARACTERS = 100_000
"""Result objects go into the session file, so a longer copy of a file or patch is left out of them."""

_writing = threading.Lock()  # Two agents must not both find a file unchanged and then both write it.


class Revision(Struct):
    """What a tool makes of a file."""

    text: str
    message: str
    data: Json
    hunks: list[Hunk]


class Plan(Struct):
    real: str
    old: bytes | None
    old_digest: str
    new: bytes
    revision: Revision
    is_unsaved: bool = False
    """`old` is in an editor, and not yet on disk."""


class ChangeTool(Tool[Input]):
    path_field = "file_path"
    call_holds_old_text = False
    """Then the session file has what is overwritten, and the backup need not be synced as well."""

    def revise(self, args: Input, path: Path, before: str | None) -> Revision:
        """The file's new text. `before` is None if there is no such file. May run on another thread."""
        raise NotImplementedError

    def target(self, args: Input) -> Path:
        return locate(self.workspace.path(getattr(args, self.path_field)))

    def label(self, args: Input) -> str:
        return self.workspace.shown(getattr(args, self.path_field))

    async def access(self, args: Input) -> Access:
        return Access(msgspec.to_builtins(args) | {self.path_field: str(self.target(args))})

    async def preview(self, args: Input) -> Diff:
        path = self.target(args)
        return self._diff(path, await self._plan(args, path))

    async def run(self, args: Input, call: Call) -> Result:
        path = self.target(args)
        plan = await self._plan(args, path)
        changed = plan.new != plan.old
        if changed:
            await self.workspace.observer.before_change(path)
            created = self.workspace.created
            is_ours = plan.old is None or str(plan.real) in created
            new_folders = [*takewhile(lambda folder: not folder.exists(), Path(plan.real).parents)]
            if plan.is_unsaved:
                await self._save_unsaved(path, plan)
            digest = await self._store(path, plan, sync_backup=not self.call_holds_old_text)
            self.workspace.seen.record(plan.real, digest)
            if is_ours:
                created.update(dict.fromkeys(map(str, (plan.real, *new_folders)), time.time_ns()))
        display = self._diff(path, plan)
        return Result(plan.revision.message, plan.revision.data, display=display, written=[path] if changed else [])

    async def _save_unsaved(self, path: Path, plan: Plan) -> None:
        """The user's own typing is saved first, so that it can be told from the change."""
        assert plan.old is not None
        disk = _content(plan.real)
        saving = Plan(plan.real, disk, digest_of(disk or b""), plan.old, plan.revision)
        await self._store(path, saving, sync_backup=True)
        del self.workspace.backups.own[plan.real]  # The conversation may hold only a page of it.
        await self.workspace.observer.after_save(path)

    async def _store(self, path: Path, plan: Plan, *, sync_backup: bool) -> str:
        size, backups = len(plan.old or b"") + len(plan.new), self.workspace.backups
        if buffers := self.workspace.buffers:
            async with buffers.lock:
                await by_size(size, _prepare, path, plan, backups, sync_backup)
                if await buffers.write(plan.real, plan.new):
                    return backups.note_own(plan.real, plan.new)
        return await by_size(size, _commit, path, plan, backups, sync_backup)

    def _diff(self, path: Path, plan: Plan) -> Diff:
        diff = Diff(self.workspace.shown(path), plan.revision.hunks)
        if self.workspace.buffers and max(len(plan.old or b""), len(plan.new)) <= STORED_CHARACTERS:
            diff.before, diff.after = None if plan.old is None else readable(plan.old), readable(plan.new)
        return diff

    async def _plan(self, args: Input, path: Path) -> Plan:
        if getattr(args, self.path_field).endswith("/"):
            raise ToolError(f"{path}/ names a directory. Give the path of a file.")
        real = real_path(path)
        texts = [value for value in msgspec.to_builtins(args).values() if isinstance(value, str)]
        if any(replace_surrogates(text) != text for text in texts):  # It would be saved as a stray byte.
            raise ToolError("The input holds half of a surrogate pair, which cannot be saved.")
        size = sum(map(len, texts))
        with suppress(FileNotFoundError):
            size += os.path.getsize(real)
        unsaved = await self.workspace.buffers.unsaved(real) if self.workspace.buffers else None
        # Diffing costs more per byte than reading or writing does.
        return await by_size(4 * size, self._work_out, args, path, real, unsaved, self.workspace.seen)

    def _work_out(self, args: Input, path: Path, real: str, unsaved: bytes | None, seen: SeenFiles) -> Plan:
        old, digest = _content(real) if unsaved is None else unsaved, ""
        if old is not None:
            digest = digest_of(old)
            seen.require(path, real, digest)
        encoding = encoding_of(old or b"")
        before = None if old is None else encoding.decode(old)
        revision = self.revise(args, path, before)
        marked_once = encoding.mark and not (before or "").startswith("\ufeff")  # Then it must not get a second.
        new = encoding.encode(revision.text.removeprefix("\ufeff") if marked_once else revision.text)
        check_size(len(new))
        return Plan(real, old, digest, new, revision, is_unsaved=unsaved is not None)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ToolError(f"The file would grow to {megabytes(size)}, over the limit of {megabytes(MAX_BYTES)}.")


def _content(real: str) -> bytes | None:
    try:
        return read_bytes(real)
    except FileNotFoundError:
        return None


def _prepare(path: Path, plan: Plan, backups: Backups, sync_backup: bool) -> None:
    if plan.old is not None:
        backups.save(plan.real, plan.old, plan.old_digest, sync=sync_backup)
    if _content(plan.real) != plan.old:  # Callbacks and big diffs leave time for someone to save.
        raise stale(path)


def _commit(path: Path, plan: Plan, backups: Backups, sync_backup: bool) -> str:
    with _writing:
        _prepare(path, plan, backups, sync_backup)
        write_file(plan.real, plan.new)
    return backups.note_own(plan.real, plan.new)


def stored_text(text: str | None) -> str | None:
    return replace_surrogates(text) if text is not None and len(text) <= STORED_CHARACTERS else None


def stored_patch(hunks: list[Hunk]) -> Any:
    size = sum(sum(map(len, hunk.lines)) for hunk in hunks)
    return msgspec.to_builtins(hunks) if size <= STORED_CHARACTERS else []
