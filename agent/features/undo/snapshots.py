"""Taking a snapshot, and comparing two.

A private index lets git find changed files at its own speed, and a git tree holds their bytes. What git cannot hold
is kept beside the tree: folders, full modes, hard links, and the paths that were left out.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from agent.features.undo import entries
from agent.features.undo.entries import UNKNOWN, Change, Denied, PathEntry, keep, lineage, same
from agent.features.undo.git import Git, GitError, blob_id, clear_drafts, split_names
from agent.features.undo.survey import Signature, Survey, TreeIndex, is_outdated, signature, signature_at
from tools.files.atomic import write_file
from tools.files.disk import FRESH_NS
from tools.sandbox.placeholder import is_placeholder

MANY = 200
"""Up to this many paths go on a command line, and into loose objects."""
PACK = 10_000
"""Files to a pack. Git's time to fill one grows with the square of this."""
LOSSES = (entries.LARGE, entries.UNREADABLE, entries.MOVED, entries.SURPLUS)


class Modes(Struct):
    usual: tuple[int, int] = (0o100644, 0o100755)
    """What git's two modes stand for in this tree."""
    unusual: dict[bytes, tuple[int, int]] = {}
    """The mode of each other file, and the inode of one with hard links."""

    def note(self, path: bytes, status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode) and (status.st_nlink > 1 or status.st_mode not in self.usual):
            self.unusual[path] = status.st_mode, status.st_ino if status.st_nlink > 1 else 0
        else:
            self.unusual.pop(path, None)


class Snapshot(Struct):
    tree: str = ""
    modes: Modes = field(default_factory=Modes)
    map: TreeIndex = field(default_factory=TreeIndex)
    index: str = ""
    """The name of the index file that goes with it."""
    denies: bytes = b""
    fresh: dict[bytes, Signature] = {}
    """Files that had just changed. Git looks at whole seconds, so it could miss their next change."""

    def why_left_out(self, path: bytes) -> str:
        left_out = self.map.left_out
        return next((left_out[above][0] for above in lineage(path) if above in left_out), "")

    def first_gap(self, root: bytes, paths: list[bytes]) -> str:
        """Words for something of worth at or under `paths` that was left out for another reason than a pattern."""
        chosen = set(paths)
        for path, (why, _) in self.map.left_out.items():
            is_nested = why == entries.REPOSITORY and path != root + b"/.git" and os.path.isdir(path)
            if (is_nested or why in LOSSES) and not chosen.isdisjoint(lineage(path)):
                return f"{os.fsdecode(path.removeprefix(root + b'/'))} ({why})"
        return ""


def latest_snapshot(git: Git) -> Snapshot:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode((git.folder / "latest").read_bytes(), type=Snapshot)
    return Snapshot()


def take_snapshot(git: Git, denied: Denied, *, opening: bool) -> Snapshot:
    """Changed ignore patterns count only when `opening` a turn, so that both ends of one cover the same files."""
    for _ in range(2):
        with suppress(GitError):  # A file was cut short while git compared it.
            return _take(git, latest_snapshot(git), denied, opening)
    return _take(git, Snapshot(), denied, opening)  # Or else the index is damaged.


def _take(git: Git, snapshot: Snapshot, denied: Denied, opening: bool) -> Snapshot:
    if not (git.folder / snapshot.index).is_file():
        snapshot = Snapshot(index="index-none")
    index = git.folder / snapshot.index
    anew = snapshot.denies != denied.fingerprint or (opening and is_outdated(git, snapshot.map))
    if anew:
        snapshot.map, snapshot.denies = TreeIndex(), denied.fingerprint
    survey = Survey(git, snapshot.map, denied, strict=opening)
    with git.started("diff-files", "--name-only", "-z", GIT_INDEX_FILE=index) as child:
        survey.walk()
        changed = set(_absolute(git, git.finish(child)))
    if anew:
        survey.drop.update(set(_absolute(git, git.run("ls-files", "-z", GIT_INDEX_FILE=index))) - survey.copy.keys())
    missed = {path for path, old in snapshot.fresh.items() if path not in changed and signature_at(path) != old}
    for path in (changed | missed) - survey.drop - survey.copy.keys():
        survey.examine(path)
    survey.drop |= missed  # Git reads a file afresh once it has forgotten it.
    _note_statuses(snapshot, survey)
    if survey.copy or survey.drop or not snapshot.tree:
        _write_tree(git, snapshot, survey, denied)
    write_file(git.folder / "latest", msgspec.msgpack.encode(snapshot), sync=False)
    for old in git.folder.glob("index-*"):
        if old.name != snapshot.index:
            old.unlink()
    return snapshot


def _note_statuses(snapshot: Snapshot, survey: Survey) -> None:
    modes = snapshot.modes
    if not snapshot.tree:
        common = [mode for mode, _ in Counter(status.st_mode for status in survey.copy.values()).most_common()]
        plain, executable = ([m for m in common if stat.S_ISREG(m) and m & 0o100 == bit] for bit in (0, 0o100))
        modes.usual = [*plain, modes.usual[0]][0], [*executable, modes.usual[1]][0]
    for path in survey.drop:
        modes.unusual.pop(path, None)
        snapshot.fresh.pop(path, None)
    for path, status in survey.copy.items():
        modes.note(path, status)
        snapshot.fresh[path] = signature(status)
    snapshot.fresh = {path: old for path, old in snapshot.fresh.items() if old[-1] > snapshot.map.time - FRESH_NS}


def _write_tree(git: Git, snapshot: Snapshot, survey: Survey, denied: Denied) -> None:
    """Works on a copy of the index, which counts only once the snapshot names it."""
    index = git.folder / f"index-{os.urandom(6).hex()}"
    if snapshot.tree:
        _duplicate(git.folder / snapshot.index, index)
    drop, copy = _relative(git, sorted(survey.drop)), sorted(survey.copy)
    if len(drop) > MANY or (drop and not copy):
        git.run("update-index", "--force-remove", "-z", "--stdin", names=reversed(drop), GIT_INDEX_FILE=index)
        drop = []
    packing = ("-c", "core.bigFileThreshold=1") if len(copy) > MANY and _packs_in_bulk(git) else ()
    for start in range(0, len(copy), PACK):
        files = {path: survey.copy[path] for path in copy[start : start + PACK]}
        dropping = ("--force-remove", *map(os.fsdecode, drop), "--no-force-remove")
        adding = (*packing, "update-index", *dropping, "--add", "--remove", "--replace", "-z", "--stdin")
        if refused := _copy_with_git(git, index, adding, files):
            _copy_without_git(git, index, refused, snapshot, denied)
        drop = []
    snapshot.tree = git.run("write-tree", "--missing-ok", GIT_INDEX_FILE=index).decode().strip()
    snapshot.index = index.name


def _copy_with_git(git: Git, index: Path, command: Sequence[str], files: dict[bytes, os.stat_result]) -> list[bytes]:
    """Git gives up on all the files when one changes or vanishes under it. Gives those that had to be set aside."""
    refused: list[bytes] = []
    while True:
        try:
            git.run(*command, names=_relative(git, files), GIT_INDEX_FILE=index)
            return refused
        except GitError:
            if not files:
                raise
        clear_drafts(git.folder)
        moving = [path for path, status in files.items() if signature_at(path) != signature(status)]
        for path in moving or list(files):
            refused.append(path)
            del files[path]


def _copy_without_git(git: Git, index: Path, paths: list[bytes], snapshot: Snapshot, denied: Denied) -> None:
    """The index gets no time stamps for these, so the next snapshot looks at them again."""
    rows = []
    for path in paths:
        git.check_stop()
        if (entry := keep(git, path, denied)) and entry.blob:
            mode = "120000" if stat.S_ISLNK(entry.mode) else "100755" if entry.mode & 0o100 else "100644"
            row = f"{mode} {entry.blob}"
        else:
            snapshot.map.left_out[path] = entries.UNREADABLE, 0
            row = f"0 {blob_id(b'')}"
        rows.append(row.encode() + b"\t" + path[len(git.root) + 1 :])
    git.run("update-index", "--replace", "-z", "--index-info", names=rows, GIT_INDEX_FILE=index)


def _duplicate(index: Path, copy: Path) -> None:
    try:
        os.link(index, copy)  # Git replaces an index, and never writes into one.
    except OSError:
        shutil.copy2(index, copy)


def _packs_in_bulk(git: Git) -> bool:
    """Older versions would make a pack for each file."""
    return [int(number) for number in re.findall(rb"\d+", git.run("version"))] >= [2, 38]


def _relative(git: Git, paths: Iterable[bytes]) -> list[bytes]:
    return [b"." + path[len(git.root) :] for path in paths]


def _absolute(git: Git, output: bytes) -> list[bytes]:
    return [git.root + b"/" + name for name in split_names(output)]


def compare(git: Git, before: Snapshot, after: Snapshot) -> dict[bytes, Change]:
    """The changes that can be taken back: those to paths whose earlier state is known."""
    pairs = _differing_files(git, before, after)
    for side, snapshot in enumerate((before, after)):
        for path, folder in snapshot.map.folders.items():
            if folder.names or not is_placeholder(os.fsdecode(path), folder.mode):
                pairs.setdefault(path, [None, None])[side] = PathEntry(folder.mode)
    changes = {}
    for path, (old, new) in pairs.items():
        if same(old, new) or (old is None and before.why_left_out(path)):
            continue
        if (why := "" if new else after.why_left_out(path)) != entries.DENIED:
            changes[path] = Change(old, UNKNOWN if why else new)
    return changes


def _differing_files(git: Git, before: Snapshot, after: Snapshot) -> dict[bytes, list[PathEntry | None]]:
    pairs = {}
    fields = split_names(git.run("diff-tree", "-r", "-z", "--no-renames", before.tree, after.tree))
    for line, name in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = line[1:].decode().split()
        path = git.root + b"/" + name
        pairs[path] = [_entry(before, path, old_mode, old_blob), _entry(after, path, new_mode, new_blob)]
    unseen = {path for path, _ in before.modes.unusual.items() ^ after.modes.unusual.items()} - pairs.keys()
    if unseen:  # Changes of mode that git does not tell apart.
        for row in split_names(git.run("ls-tree", "-r", "-z", after.tree)):
            line, _, name = row.partition(b"\t")
            if (path := git.root + b"/" + name) in unseen:
                mode, _, blob = line.decode().split()
                pairs[path] = [_entry(before, path, mode, blob), _entry(after, path, mode, blob)]
    return pairs


def _entry(snapshot: Snapshot, path: bytes, git_mode: str, blob: str) -> PathEntry | None:
    if git_mode == "000000":
        return None
    if git_mode == "120000":
        return PathEntry(stat.S_IFLNK, blob)
    mode, inode = snapshot.modes.unusual.get(path, (snapshot.modes.usual[git_mode == "100755"], 0))
    return PathEntry(mode, blob, inode)
