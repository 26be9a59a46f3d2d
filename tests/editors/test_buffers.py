"""Unsaved text, and changes that go through the editor."""

import acp
import pytest

from tests.support.replies import call

pytestmark = pytest.mark.anyio
EDITS = ("--permission-mode", "acceptEdits")


def edit_of(api, path, old="one", new="ONE"):
    read, edit = call("Read", file_path=str(path)), call("Edit", file_path=str(path), old_string=old, new_string=new)
    api.script(read, edit, "Done.")
    return read, edit


@pytest.mark.parametrize("saves, added", [(True, ""), (True, "\n"), (False, "")])
async def test_an_edit_changes_only_its_own_bytes(api, editor_of, project, saves, added):
    files = {
        "plain": b"one\ntwo\n",
        "marked": b"\xef\xbb\xbfone\r\ntwo\r\n",
        "mixed": b"one\r\ntwo\nthree\rfour",
        "latin": b"one\ncaf\xe9\n",
        "wide": "one\r\ntwo".encode("utf-16"),
    }
    async with editor_of(*EDITS) as editor:
        editor.saves, editor.on_write = saves, lambda text: text + added
        for name, data in files.items():
            (path := project / name).write_bytes(data)
            edit_of(api, path)
            await editor.ask("Edit")
            codec = "utf-16-le" if name == "wide" else "utf-8"
            assert path.read_bytes() == data.replace("one".encode(codec), "ONE".encode(codec))
    assert [path.name for path in editor.writes] == ["plain", "marked", "mixed"]


@pytest.mark.parametrize("command_first", [False, True])
async def test_unsaved_text_is_read_and_edited_and_undo_goes_back_to_it(api, editor_of, project, command_first):
    (path := project / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\n")
    async with editor_of(*EDITS, "--allowed-tools", "Bash") as editor:
        editor.buffers[path] = "one\ntyped\n"
        if command_first:
            api.script(call("Bash", command="touch other"))
        read, edit = edit_of(api, path)
        await editor.ask("Edit")
        assert "typed" in api.result(read).text
        assert editor.buffers[path] == "ONE\ntyped\n"
        assert path.read_bytes() == b"\xef\xbb\xbfONE\r\ntyped\r\n"
        [diff] = editor.call(edit)["content"]
        assert (diff["old_text"], diff["new_text"]) == ("one\ntyped\n", "ONE\ntyped\n")
        editor.picks = ["Restore the files"]
        await editor.ask("/undo")
        assert path.read_bytes() == b"\xef\xbb\xbfone\r\ntyped\r\n"


async def test_typing_during_the_approval_stops_the_edit(api, editor_of, project):
    (path := project / "a.txt").write_text("one\n")
    async with editor_of() as editor:

        async def type_and_allow():
            editor.buffers[path] = "one\ntyped\n"
            return "allow"

        editor.picks = [type_and_allow]
        _, edit = edit_of(api, path)
        await editor.ask("Edit")
    assert "changed since it was read" in api.result(edit).text
    assert (editor.writes, path.read_text()) == ([], "one\n")


async def test_a_buffer_that_lags_behind_a_command_does_not_take_its_work_back(api, editor_of, project):
    (path := project / "a.txt").write_text("one\n")
    async with editor_of(*EDITS, "--allowed-tools", "Bash") as editor:
        editor.buffers[path] = "one\n"
        api.script(call("Read", file_path="a.txt"), call("Bash", command="echo two >> a.txt"))
        edit_of(api, path)
        await editor.ask("Edit")
    assert path.read_text() == "ONE\ntwo\n"


async def test_what_the_editor_adds_on_saving_stays_and_its_refusal_holds(api, editor_of, project):
    def refuse(text):
        raise acp.RequestError(-32603, "The buffer is read-only")

    (path := project / "a.txt").write_text("one\n")
    async with editor_of(*EDITS) as editor:
        editor.on_write = lambda text: f"# formatted\n{text}"
        edit_of(api, path)
        await editor.ask("Edit")
        editor.on_write = refuse
        _, edit = edit_of(api, path, "ONE", "1")
        await editor.ask("Again")
    assert "read-only" in api.result(edit).text
    assert path.read_text() == "# formatted\nONE\n"


async def test_rules_and_read_before_edit_come_before_the_editor(api, editor_of, project):
    (secret := project / "secret.txt").write_text("old")
    (unread := project / "unread.txt").write_text("old")
    calls = [call("Read", file_path=str(secret)), call("Write", file_path=str(unread), content="new")]
    api.script(calls, "Done.")
    async with editor_of(*EDITS, "--disallowed-tools", "Read(secret.txt)") as editor:
        await editor.ask("Go")
    assert "Permission denied" in api.result(calls[0]).text
    assert "has not been read" in api.result(calls[1]).text
    assert secret not in editor.reads and not editor.writes


async def test_files_are_named_as_the_editor_opened_them_and_others_stay_on_disk(api, editor_of, project, tmp_path):
    (link := tmp_path / "link").symlink_to(project)
    inside = call("Write", file_path=str(project / "new/a.txt"), content="a\r\n")
    api.script([inside, call("Write", file_path=str(tmp_path / "b.txt"), content="b")], "Done.")
    async with editor_of(*EDITS, opens=False) as editor:
        await editor.new(link)
        editor.picks = ["allow"]
        await editor.ask("Write")
    assert editor.writes == [link / "new/a.txt"]
    assert editor.call(inside)["content"] == [{"type": "diff", "path": str(link / "new/a.txt"), "new_text": "a\n"}]
    assert ((project / "new/a.txt").read_bytes(), (tmp_path / "b.txt").read_text()) == (b"a\r\n", "b")


@pytest.mark.parametrize("fs", [{}, {"writeTextFile": True}, {"readTextFile": True}])
async def test_only_what_the_editor_offers_is_used(api, editor_of, project, fs):
    (path := project / "a.txt").write_text("one\n")
    async with editor_of(*EDITS, fs=fs) as editor:
        editor.buffers[path] = "one\ntyped\n"
        edit_of(api, path)
        await editor.ask("Edit")
    assert not editor.writes and bool(editor.reads) == ("readTextFile" in fs)
    assert path.read_text() == ("ONE\ntyped\n" if editor.reads else "ONE\n")


async def test_a_subagent_sees_the_buffers_and_its_calls_show(api, editor_of, project):
    read = call("Read", file_path="draft.txt")
    api.script(call("Agent", description="Look", prompt="Read it", run_in_background=False), read, "Inner.", "Outer.")
    async with editor_of() as editor:
        editor.buffers[project / "draft.txt"] = "never saved\n"
        await editor.ask("Go")
    assert "never saved" in api.result(read).text
    assert editor.call(read)["status"] == "completed" and "Look" in editor.call(read)["title"]
    assert editor.text() == "Outer."
