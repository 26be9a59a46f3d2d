"""Which conversation a run has: a new one, a stored one, or a copy."""

from __future__ import annotations

import os
from contextlib import AsyncExitStack
from pathlib import Path

from agent import UserError
from agent.core.blocks import note_block
from agent.core.history import History
from agent.core.session_file import SessionFile, SessionInUse, is_ours
from agent.core.session_index import find_session, first_folder, is_session_id, latest_session, project_folder
from agent.core.session_outline import given_title
from agent.options import Options
from agent.settings.places import Places
from agent.text import new_uuid
from tools.base_workspace import PLAN_FILE
from tools.files.atomic import write_file
from tools.text import Json, replace_surrogates


def open_history(options: Options, places: Places, warnings: list[str], stack: AsyncExitStack) -> History:
    """`stack` closes the file."""
    source = _source(options, places)
    history = _open(source, options, places, warnings)
    stack.callback(history.file.close)
    if source:
        _tell_of_move(source, history.file, places.launch)
    if not options.persist or not os.access(places.state, os.W_OK):
        from tempfile import TemporaryDirectory

        history.file.folder = Path(stack.enter_context(TemporaryDirectory(prefix="reins-"))).resolve()
    if source and source != history.file.path and source.resolve().is_relative_to(places.state.resolve() / "projects"):
        _inherit_files(source.with_suffix(""), history.file)
    return _cut(history, options)


def _inherit_files(original: Path, copy: SessionFile) -> None:
    """A copy gets a plan of its own, and reads long results where the conversation says that they are."""
    copy.original_folder = original
    if (plan := original / PLAN_FILE).is_file():
        copy.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(copy.folder / PLAN_FILE, plan.read_bytes(), 0o600)


def _tell_of_move(source: Path, file: SessionFile, here: Path) -> None:
    """The model was told its folder only at the start."""
    before, now = file.latest("folder") or first_folder(str(source)), replace_surrogates(str(here))
    if before and before != now:
        note = note_block(f"This conversation has moved from {before}. The working directory is now {now}.")
        file.remember("folder", now)
        file.remember("notes", [*file.latest("notes", [], list[Json]), note])


def _open(source: Path | None, options: Options, places: Places, warnings: list[str]) -> History:
    if source and not is_ours(source):
        from agent.core.imported import import_conversation

        history = History(_new_file(options, places))
        import_conversation(source, history)
        if title := given_title(source):
            history.file.rename(title)
        warnings.append(f"This is a copy of {source}. Its own id is {history.file.id}.")
        return history
    # A file of ours in Claude Code's folder is one that a client has fetched from its store, to go on with.
    in_place = (places.state, places.claude) if options.session_mirror else (places.state,)
    if source and not options.fork_session and any(map(source.is_relative_to, in_place)):
        if options.session_id:
            raise UserError("--session-id goes with --resume or --continue only if --fork-session is given too")
        file = SessionFile(source, places.launch, persist=options.persist)
        try:
            return History(file, file.resume())
        except SessionInUse as error:
            warnings.append(f"The {error}, so this run goes on in a copy of it.")
    file = _new_file(options, places)
    return History(file, file.start_as_copy_of(source) if source else ())


def _new_file(options: Options, places: Places) -> SessionFile:
    path = project_folder(places.state, places.launch) / f"{_new_id(options, places)}.jsonl"
    return SessionFile(path, places.launch, persist=options.persist)


def _source(options: Options, places: Places) -> Path | None:
    if options.resume is None:
        return latest_session(places.state, places.launch) if options.continue_latest else None
    if not options.resume:
        raise UserError("--resume needs a session's id or name here")
    if options.resume.endswith(".jsonl") and (path := places.launch / options.resume).is_file():
        return path
    homes = (places.claude, places.state) if options.session_mirror else (places.state, places.claude)
    if not (found := next(filter(None, (find_session(home, places.launch, options.resume) for home in homes)), None)):
        raise UserError(f"No conversation found with the id or name {options.resume}")
    return found


def _new_id(options: Options, places: Places) -> str:
    if options.session_id is None:
        return new_uuid()
    if not is_session_id(options.session_id):
        raise UserError(f"--session-id must be a UUID, not {options.session_id!r}")
    if find_session(places.state, places.launch, options.session_id):
        raise UserError(f"the session id {options.session_id} is already in use")
    return options.session_id.lower()


def _cut(history: History, options: Options) -> History:
    """Leave behind what follows --resume-session-at."""
    if options.resume_session_at:
        uuids = [entry.uuid for entry in history.entries]
        if options.resume_session_at not in uuids:
            raise UserError(f"--resume-session-at: the session has no message {options.resume_session_at}")
        later = history.entries[uuids.index(options.resume_session_at) + 1 :]
        if options.resume_drops_turn and [e.uuid for e in later if e.is_prompt] != [options.resume_drops_turn]:
            raise UserError("Resume rejected by --resume-drops-turn: what follows is not exactly that prompt's turn")
        if later:
            history.rewind(later[0].uuid)
    elif options.resume_drops_turn:
        raise UserError("--resume-drops-turn needs --resume-session-at")
    return history
