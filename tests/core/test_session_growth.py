"""Opening a long session takes memory by what is live, not by the size of its file."""

import json
import os
import tracemalloc

import pytest

from agent.core.history import History
from agent.core.imported import import_conversation
from agent.core.inbox import Prompt, _left_waiting
from agent.core.session_file import SessionFile
from tools.text import text_block

OLD = "old " * 12_500
ROUNDS = 100


@pytest.fixture
def ours(project):
    history = History(SessionFile(project / "ours.jsonl", project))
    for number in range(ROUNDS):
        history.file.remember("queue", Prompt(OLD, f"prompt-{number}"))
        history.file.remember("latest_words", [text_block(f"{number} {OLD}")])
        history.add_user(OLD, uuid=f"prompt-{number}")
        history.add_reply({"role": "assistant", "content": [text_block(OLD)]})
        history.restart([text_block(f"summary {number}")], {})
    history.file.close()
    return history.file.path


def share_of_file(path, work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("forks", [False, True])
def test_a_resume_and_a_fork(ours, project, forks):
    file = SessionFile(project / "fork.jsonl" if forks else ours, project)

    def go_on():
        history = History(file, file.start_as_copy_of(ours) if forks else file.resume())
        assert [entry.decoded() for entry in history.entries] == [[text_block(f"summary {ROUNDS - 1}")]]
        assert not _left_waiting(history)
        history.add_user("more")
        file.close()

    before = ours.read_bytes()
    assert share_of_file(ours, go_on) < 0.1
    assert file.path.read_bytes().replace(b'"sessionId":"fork"', b'"sessionId":"ours"').startswith(before)
    ours.unlink()
    assert file.latest("latest_words") == [text_block(f"{ROUNDS - 1} {OLD}")]


def test_a_copy_of_a_claude_code_conversation(project):
    lines = []
    for number in range(2 * ROUNDS):
        lines += [
            {"type": "system", "subtype": "compact_boundary", "uuid": f"b{number}", "parentUuid": None},
            {"type": "user", "uuid": f"u{number}", "parentUuid": f"b{number}", "message": {"content": f"sum {number}"}},
            {"type": "assistant", "uuid": f"a{number}", "parentUuid": f"u{number}", "message": {"content": OLD}},
        ]
    (theirs := project / "theirs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    history = History(SessionFile(project / "copy.jsonl", project, persist=False))
    assert share_of_file(theirs, lambda: import_conversation(theirs, history)) < 0.15
    assert [entry.decoded()[0]["text"] for entry in history.entries] == [f"sum {2 * ROUNDS - 1}", OLD]


def test_a_copy_gets_its_name_only_when_it_is_whole(ours, project, monkeypatch):
    copy = SessionFile(project / "copy.jsonl", project)
    history = History(copy, copy.start_as_copy_of(ours))
    write, sizes = os.write, []

    def watched(descriptor, data):
        if copy.path.exists():
            sizes.append(copy.path.stat().st_size)
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", watched)
    history.add_user("more")
    copy.close()
    assert min(sizes) > 0.99 * ours.stat().st_size and not list(project.glob("*.part"))
