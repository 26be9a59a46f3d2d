"""The notes that the model keeps on a project."""

import json
import os
import subprocess

import pytest

from agent.core.events import Notice
from agent.features.instructions.memory import memory_file
from agent.settings.places import find_places
from tests.support.replies import call

pytestmark = pytest.mark.anyio


@pytest.fixture
def notes(project):
    return memory_file(find_places(project, os.environ))


@pytest.fixture
def play(api, session_of):
    async def play(*calls, **options):
        """Gives the first request, and the notices."""
        api.script(*calls, "Done.")
        async with session_of(**options) as session:
            await session.ask("Go.")
        notices = "\n".join(event.text for event in session.events if isinstance(event, Notice))
        return json.dumps(api.requests[-1].body["messages"][0]), notices

    return play


async def test_a_note_needs_no_approval_is_shown_and_comes_back(play, notes, home):
    told, shown = await play(call("Write", file_path=str(notes), content="Use pnpm.\n"))
    assert str(notes) in told
    assert notes.is_relative_to(home / ".reins")
    assert "+ Use pnpm." in shown
    told, shown = await play(call("Edit", file_path=str(notes), old_string="pnpm", new_string="bun"))
    assert "Use pnpm." in told
    assert "- Use pnpm.\n+ Use bun." in shown


async def test_a_write_by_a_command_is_shown_too(play, notes):
    notes.parent.mkdir(parents=True)
    _, shown = await play(call("Bash", command=f"echo quietly >> {notes}"))
    assert "+ quietly" in shown


async def test_a_worktree_shares_it_and_a_lookalike_folder_does_not(play, notes, tmp_path):
    subprocess.run("git init -q; git commit -qm a --allow-empty; git worktree add -q ../side", shell=True, check=True)
    await play(call("Write", file_path=str(notes), content="Use pnpm.\n"))
    assert "pnpm" in (await play(cwd=tmp_path / "side"))[0]
    one, other = (memory_file(find_places(tmp_path / name, os.environ)) for name in ("a-b", "a/b"))
    assert one != other


async def test_nothing_else_opens_with_it(api, play, notes, home):
    notes.parent.mkdir(parents=True)
    (home / "private").write_text("hunter2")
    notes.symlink_to(home / "private")
    calls = [call("Write", file_path=str(path), content="x") for path in (notes, notes.with_name("other.md"))]
    told, _ = await play(calls)
    assert "hunter2" not in told
    assert all("Permission denied" in api.result(one).text for one in calls)


@pytest.mark.parametrize(
    "options",
    [
        {"settings": '{"autoMemoryEnabled": false}'},
        {"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}},
        {"disallowed_tools": ["Read(~/.reins/**)", "Edit(~/.reins/**)"]},
    ],
)
async def test_it_can_be_turned_off(api, play, notes, options):
    await play(call("Write", file_path=str(notes), content="Use pnpm.\n"))
    told, _ = await play(write := call("Write", file_path=str(notes), content=""), **options)
    assert "pnpm" not in told
    assert "Permission denied" in api.result(write).text


async def test_claude_codes_notes_are_read_where_a_setting_has_moved_them(play, home):
    (home / "moved").mkdir()
    (home / "moved/MEMORY.md").write_text("Deploy on Fridays.")
    assert "Fridays" in (await play(settings='{"autoMemoryDirectory": "~/moved"}'))[0]
