"""A project's undo history, as the command and a session both use it. Its methods block."""

from __future__ import annotations

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from agent import UserError
from agent.features.undo.entries import UNKNOWN, Change, Denied, PathEntry, keep, look, same, without_holders
from agent.features.undo.git import Git
from agent.features.undo.news import news_file
from agent.features.undo.records import Ledger, Record, combined, in_force
from agent.features.undo.restore import BY_USER, carry_out, present, steps_back
from agent.features.undo.turns import close_abandoned
from agent.features.undo.views import MOST_DIFFS, FileChange, Plan, Restored, first_few
from agent.settings.load import Config
from tools.base import ToolError
from tools.display import Diff
from tools.files.diff import hunks_between
from tools.files.text import encoding_of
from tools.text import replace_surrogates

MOST_DIFF_BYTES = 1 << 20
TO_DO = ("recreate", "restore", "delete")
DONE = ("created", "changed", "deleted")

NEVER_COVERED = (
    "Not covered: what commands did to ignored files, outside the project, or to git's commits and index; "
    "files under a Read deny."
)


def shown(path: bytes, root: bytes) -> str:
    return replace_surrogates(os.fsdecode(path.removeprefix(root + b"/")))


def describe(git: Git, denied: Denied, changes: dict[bytes, Change], verbs: tuple[str, str, str]) -> list[FileChange]:
    """One side of each change is what is on disk now. It may not be in the store."""
    files = []
    with git.reading() as read:
        for number, (path, change) in enumerate(sorted(changes.items())):
            name, details = shown(path, git.root), _details(change)
            diff = Diff(name, [])
            if number < MOST_DIFFS and UNKNOWN not in (change.before, change.after):
                details += _fill(diff, change, look(path, denied), read)
            elif number >= MOST_DIFFS:
                details.append("lines not counted")
            verb = verbs[0 if change.before is None else 2 if change.after is None else 1]
            files.append(FileChange(name, verb, ", ".join(details), change.doubt, diff))
    return files


def _details(change: Change) -> list[str]:
    sides = [entry for entry in (change.before, change.after) if entry and entry != UNKNOWN]
    kinds = list(dict.fromkeys(map(_kind, sides)))
    details = [] if kinds in ([], ["file"]) else [" to ".join(kinds)]
    if len(kinds) == 1 and sides[0].mode != sides[-1].mode:
        details.append(f"mode {stat.S_IMODE(sides[0].mode):o} to {stat.S_IMODE(sides[1].mode):o}")
    return details


def _kind(entry: PathEntry) -> str:
    return "folder" if entry.is_folder else "link" if stat.S_ISLNK(entry.mode) else "file"


def _fill(diff: Diff, change: Change, now: tuple[PathEntry | None, bytes], read: Callable[[str], bytes]) -> list[str]:
    """Give a diff its hunks, or else the reason why it has none."""
    blobs = [entry.blob if entry else "" for entry in (change.before, change.after)]
    if blobs[0] == blobs[1]:
        return []
    try:
        sides = [b"" if not blob else now[1] if now[0] and now[0].blob == blob else read(blob) for blob in blobs]
    except OSError as error:
        return [str(error)]
    if max(map(len, sides)) > MOST_DIFF_BYTES:
        return ["too large to show"]
    with suppress(ToolError):
        old, new = (encoding_of(data).decode(data) for data in sides)
        if "\0" not in old + new:
            diff.hunks = hunks_between(old, new)
            return ["encoding changed"] if all(sides) and encoding_of(sides[0]) != encoding_of(sides[1]) else []
    return ["binary"]


class Store:
    def __init__(self, config: Config, worktree: Path | None = None) -> None:
        self._config = config
        root = os.fsencode(worktree or config.places.checkout)
        folder = config.places.state / "undo" / hashlib.sha256(root).hexdigest()[:24]
        self.git = Git(folder, root, config.env)
        self.ledger = Ledger(folder)

    @property
    def denied(self) -> Denied:
        """By the rules as they are now."""
        return Denied(self._config.policy, os.fspath(self._config.places.state))

    def plan_undo(self) -> Plan:
        """Take back the latest prompt, of any session, whose changes still stand, or a review's revert after it."""
        with self._records() as records:
            standing = [record for record in in_force(records) if record.kind in ("turn", "revert")]
            if (last := next((one for one in standing if one.changes or one.before), None)) and last.kind == "revert":
                return self._plan("Bring back what the review reverted", [last])
            turns = [record for record in standing if record.kind == "turn"]
            if not (latest := next((turn for turn in turns if turn.changes or turn.before), None)):
                missed = self._uncovered(turns[:1])
                raise UserError("\n".join(["There are no file changes to undo in this project.", *missed]))
            chosen = [turn for turn in reversed(turns) if turn.prompt == latest.prompt]
            plan = self._plan(f'Undo the file changes of "{latest.text}"', chosen)
            plan.not_covered[:0] = self._uncovered([turn for turn in turns if turn.id > latest.id])
            return plan

    def plan_redo(self) -> Plan:
        with self._records() as records:
            if not (latest := next((record for record in in_force(records) if record.kind == "restore"), None)):
                raise UserError("There is no restore to take back in this project.")
            return self._plan(f'Take back the restore to before "{latest.text}"', [latest])

    def plan_rewind(self, prompts: Collection[str], since: int, text: str) -> Plan:
        """Take back all that was done for a session's `prompts` from the time `since`."""
        with self._records() as records:
            chosen = [record for record in records if record.prompt in prompts and record.id >= since]
            plan = self._plan(f'Restore the files to before "{text}"', chosen)
            with suppress(FileNotFoundError):
                if since <= int((self.git.folder / "horizon").read_text()):
                    plan.not_covered.insert(0, "Snapshots from that time have been pruned: older changes will stay.")
            return plan

    def turns_between(self, session: str, since: int, until: int) -> list[Record]:
        """A session's closed records that were open between two times. A background agent may have begun one."""
        ids = (id for id in self.ledger.ids() if id <= until and since <= max(id, self.ledger.written_at(id)))
        records = map(self.ledger.read, ids)
        return [one for one in records if one and (one.kind, one.session) == ("turn", session) and not one.before]

    def files_by_prompt(self) -> dict[str, list[str]]:
        found: dict[str, set[str]] = {}
        with self._records() as records:
            for record in records:
                if record.kind == "turn":
                    found.setdefault(record.prompt, set()).update(map(self._shown, without_holders(record.changes)))
        return {prompt: sorted(paths) for prompt, paths in found.items()}

    def diff(self, prompts: Collection[str]) -> list[FileChange]:
        """Each path that these prompts changed, from before the first of them to now."""
        denied, root = self.denied, self.git.root
        with self._records() as records:
            changes = combined([record for record in records if record.prompt in prompts])
            so_far = {path: Change(changes[path].before, now) for path, now in present(changes, denied, root).items()}
            differing = {path: change for path, change in so_far.items() if not same(change.before, change.after)}
            return describe(self.git, denied, without_holders(differing), DONE)

    def restore(self, plan: Plan, *, overwrite: bool = False, session: str = "") -> Restored:
        """Tells the sessions whose work is taken back, and also `session`."""
        if not plan.records:
            return Restored()
        first = plan.records[0]
        record = Record("redo" if first.kind == "restore" else "restore", first.session, first.prompt, first.text)
        with self.git.locked():
            record.changes, left = self._agreed(plan, overwrite)
            errors = self.apply(record, [undone.id for undone in plan.records])
        parents = {os.path.dirname(path) for path in errors}  # That they stay too goes without saying.
        left |= {path: explain(error) for path, error in errors.items() if path not in parents}
        restored = [self._shown(path) for path in sorted(record.changes)]
        if restored:
            news = "The user put these paths back to an earlier state. Read them again before you rely on them: "
            sessions = {session, *(undone.session for undone in plan.records)} - {""}
            self.tell(sessions, news + ", ".join(first_few(restored)))
        return Restored(restored, {self._shown(path): why for path, why in sorted(left.items())}, has_failed(errors))

    def apply(self, record: Record, undoes: Sequence[int] = ()) -> dict[bytes, OSError]:
        """Make a record's changes, and keep in it those that were made. Needs the lock."""
        self.ledger.write(record)  # If we are killed, what was overwritten can still be had.
        with self.git.reading() as read:
            errors = carry_out(record.changes, read, self.git.root)
        record.changes = {path: step for path, step in record.changes.items() if path not in errors}
        record.undoes = [] if has_failed(errors) else [*undoes]  # So that it can be tried again.
        self.ledger.write(record)
        return errors

    def _agreed(self, plan: Plan, overwrite: bool) -> tuple[dict[bytes, Change], dict[bytes, str]]:
        """The steps to take, with a copy of all that they overwrite, and the paths to leave."""
        denied, agreed, left = self.denied, {}, {}
        for path, step in steps_back(combined(plan.records), denied, self.git.root).items():
            seen = plan.steps.get(path)
            if step.doubt and not (overwrite and seen and seen.before == step.before):
                left[path] = step.doubt
            elif step.before and keep(self.git, path, denied, sync=True) != step.before:
                left[path] = BY_USER
            else:
                agreed[path] = Change(step.before, step.after)
        return agreed, left

    @contextmanager
    def _records(self) -> Iterator[list[Record]]:
        with self.git.locked():
            close_abandoned(self.git, self.denied)
            yield self.ledger.all()

    def _plan(self, title: str, records: list[Record]) -> Plan:
        if any(record.before for record in records):
            raise UserError("A turn is still changing files in this project. Stop it, or wait for its end.")
        denied = self.denied
        steps = steps_back(combined(records), denied, self.git.root)
        files = describe(self.git, denied, steps, TO_DO)
        return Plan(title, files, [*self._uncovered(records), NEVER_COVERED], records, steps)

    def _uncovered(self, records: list[Record]) -> list[str]:
        paths = {path: why for record in records for path, why in record.uncovered.items()}
        return first_few([f"No copy of {self._shown(path)}: {why}." for path, why in sorted(paths.items())])

    def tell(self, sessions: set[str], news: str) -> None:
        """Leave word that their models get with the next prompt."""
        for session in sessions:
            path = news_file(self._config.places.state, session)
            with suppress(OSError):
                path.parent.mkdir(exist_ok=True)
                with path.open("a", encoding="utf-8") as file:
                    file.write(f"{news}\n")

    def _shown(self, path: bytes) -> str:
        return shown(path, self.git.root)


def has_failed(errors: dict[bytes, OSError]) -> bool:
    return any(error.errno != errno.ENOTEMPTY for error in errors.values())


def explain(error: OSError) -> str:
    if error.errno == errno.ENOTEMPTY:
        return "the folder holds files that are not part of this restore"
    return error.strerror or str(error)
