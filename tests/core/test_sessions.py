import asyncio
import json
import os
import stat

import pytest

from agent import UserError
from agent.core.inbox import Prompt
from agent.core.session_index import project_folder, session_files
from agent.core.session_outline import title_of
from agent.replay import stored_lines, whole_conversation
from tests.support.replies import Reply, call

pytestmark = pytest.mark.anyio
ID = "11111111-2222-4333-8444-555555555555"


async def converse(session_of, prompt="go", **options):
    async with session_of(**options) as session:
        assert (await session.ask(prompt)).ending == "completed"
    return session.file.path


async def test_a_session_cut_anywhere_resumes_valid_with_every_whole_line(api, session_of, project):
    (project / "a.txt").write_text("first-finding")
    api.script([call("Read", file_path="a.txt"), call("Glob", pattern="*")], call("Glob", pattern="*"), "Done.")
    api.responder = lambda sent: "Resumed."
    path = await converse(session_of)
    whole = path.read_bytes()
    ends = [index for index, byte in enumerate(whole) if byte == 10]
    for cut in sorted({0, 5, *ends, *(end + 1 for end in ends), *(end - 9 for end in ends)}):
        path.write_bytes(whole[:cut])
        await converse(session_of, "again", resume=path.stem)
        await converse(session_of, "and again", resume=path.stem)
        if b"first-finding" in whole[:cut].rpartition(b"\n")[0]:
            assert "first-finding" in json.dumps(api.requests[-1].messages), cut
        assert "Resumed." in api.requests[-1].text


async def test_a_damaged_line_costs_only_itself(api, session_of):
    api.script(Reply(call("Glob", pattern="*")), Reply("Middle."), Reply("End."))
    api.responder = lambda sent: Reply("Resumed.")
    await converse(session_of, "first-words")
    path = await converse(session_of, "second-words", continue_latest=True)
    lines = path.read_bytes().splitlines(keepends=True)
    for index in range(1, len(lines)):
        path.write_bytes(b"".join([*lines[:index], b"\xff garbage\n", *lines[index + 1 :]]))
        await converse(session_of, "again", resume=path.stem)
        for words in ("first-words", "second-words", "End."):
            assert words in api.requests[-1].text or words.encode() in lines[index]


async def test_a_second_run_on_an_open_session_gets_a_copy(api, session_of):
    api.script("One.", "Two.", "Three.")
    async with session_of() as first:
        await first.ask("first")
        copy = await converse(session_of, "second", continue_latest=True)
        await first.ask("third")
    assert "One." in api.requests[1].text and "Two." not in api.requests[2].text
    assert copy != first.file.path and first.file.id.encode() not in copy.read_bytes()


async def test_a_fork_leaves_the_original_alone(api, session_of):
    api.script("One.", "Two.")
    original = await converse(session_of)
    before = original.read_bytes()
    fork = await converse(session_of, resume=original.stem, fork_session=True, session_id=ID)
    assert fork.stem == ID and original.read_bytes() == before and "One." in api.requests[1].text


async def test_a_fork_has_the_plan_and_reads_the_long_results_of_the_original(api, session_of):
    api.script("One.")
    original = await converse(session_of)
    (folder := original.with_suffix("")).mkdir(exist_ok=True)
    (folder / "plan.md").write_text("The plan")
    (folder / "result.txt").write_text("A long result")
    api.script(read := call("Read", file_path=str(folder / "result.txt")), "Two.")
    fork = await converse(session_of, resume=original.stem, fork_session=True)
    assert (fork.with_suffix("") / "plan.md").read_text() == "The plan" and "A long result" in str(api.result(read))


async def test_a_fork_shows_what_was_compacted_and_what_it_adds(api, session_of, project):
    api.script("One.", "A summary.", call("Bash", command="echo two"), "Two.")
    async with session_of() as session:
        await session.ask("first")
        await session.compact()
    async with session_of(resume=session.file.id, fork_session=True) as fork:
        assert "One." in str([entry.decoded() for entry in whole_conversation(fork)])
        await fork.ask("second")
        lines = stored_lines(fork, fork.history.entries).values()
        assert "two" in [line.tool_use_result.stdout for line in lines]


async def test_trouble_with_saving_is_told_though_it_began_before_the_session(api, session_of, home, project):
    theirs = project / "theirs.jsonl"
    theirs.write_text(json.dumps({"type": "user", "uuid": "one", "message": {"content": "Earlier words"}}))
    (home / ".reins").mkdir(exist_ok=True)
    (home / ".reins/projects").touch()
    api.script("Done.")
    async with session_of(resume=str(theirs)) as session:
        await session.ask("go")
    assert repr(session.events).count("not being saved") == 1


async def test_resume_keeps_the_prefix_unless_asked_for_another(api, session_of):
    api.script("One.", "Two.", "Three.", "Four.")
    await converse(session_of, append_system_prompt="Be terse.")
    await converse(session_of, continue_latest=True)
    await converse(session_of, continue_latest=True)
    assert api.requests[2].system == api.requests[0].system and api.requests[2].raw.count(b'"signature"') == 2
    await converse(session_of, continue_latest=True, system_prompt="Other.")
    assert api.requests[3].system == "Other." and b'"signature"' not in api.requests[3].raw


async def test_files_read_before_a_resume_may_be_edited_after_it(api, session_of, project):
    (project / "a.txt").write_text("old")
    api.script(
        call("Read", file_path="a.txt"),
        "Read.",
        call("Edit", file_path="a.txt", old_string="old", new_string="new"),
        "Ok.",
    )
    await converse(session_of)
    await converse(session_of, continue_latest=True, permission_mode="acceptEdits")
    assert (project / "a.txt").read_text() == "new"


async def test_sessions_are_private_named_and_listed(api, session_of, home, project):
    api.script("One.", "Two.", "Three.")
    path = await converse(session_of, 'Fix "the" bug')
    await converse(session_of, name="tidy")
    assert [title_of(one) for one in session_files(home / ".reins", project)] == ["tidy", 'Fix "the" bug']
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and stat.S_IMODE((home / ".reins").stat().st_mode) == 0o700
    await converse(session_of, resume="tidy")
    assert "Two." in api.requests[2].text


async def test_continue_does_not_mistake_a_folder_with_the_same_key(api, session_of, project):
    api.script("One.", "Two.")
    for name in ("a-b", "a_b"):
        (project / name).mkdir()
        await converse(session_of, cwd=project / name, continue_latest=True)
    assert "One." not in api.requests[1].text


async def test_without_persistence_nothing_stays(api, session_of, home):
    api.script(call("Bash", command="seq 100000"), "Done.")
    await converse(session_of, persist=False, allowed_tools=["Bash"])
    assert not [path for path in home.rglob("*") if path.is_file()]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
async def test_what_a_full_disk_refused_is_written_once_there_is_room(api, session_of):
    api.script("One.", "Two.", "Three.", "Four.")
    async with session_of() as session:
        await session.ask("first")
        descriptor = session.file._descriptor
        saved, full = os.dup(descriptor), os.open("/dev/full", os.O_WRONLY)
        os.dup2(full, descriptor)
        await session.ask("second")
        os.dup2(saved, descriptor)
        os.close(saved), os.close(full)
        await session.ask("third")
    assert repr(session.events).count("not being saved") == 1
    await converse(session_of, continue_latest=True)
    assert all(words in api.requests[-1].text for words in ("One.", "second", "Two.", "Three."))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"session_id": "x"}, "must be a UUID"), ({"session_id": ID}, "in use"), ({"resume": "nope"}, "No conversation")],
)
async def test_bad_ids_are_refused(api, session_of, options, complaint):
    api.script("One.")
    await converse(session_of, session_id=ID)
    with pytest.raises(UserError, match=complaint):
        await converse(session_of, **options)


async def test_a_newer_format_is_refused_and_left_alone(api, session_of):
    api.script("One.")
    path = await converse(session_of)
    path.write_bytes(newer := path.read_bytes().replace(b'"format":1', b'"format":99'))
    with pytest.raises(UserError, match="newer Reins"):
        await converse(session_of, continue_latest=True)
    assert path.read_bytes() == newer


async def test_a_claude_code_conversation_opens_as_a_copy(api, session_of, home, project):
    def line(uuid, parent, role, content, **message):
        return {"type": role, "uuid": uuid, "parentUuid": parent, "message": {"content": content, **message}}

    def result(call_id, text):
        return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]

    one, two = call("Read", file_path="a"), call("Read", file_path="b")
    lines = [
        {"type": "summary"},
        line("1", None, "user", "their-question \ud83d"),
        line("2", "1", "assistant", [{"type": "thinking", "thinking": "", "signature": "theirs"}], id="m1"),
        line("3", "2", "assistant", [one], id="m1"),
        line("4", "3", "assistant", [two], id="m1"),
        line("5", "3", "user", result(one["id"], "side-branch-result")),
        line("6", "4", "user", result(two["id"], "main-result")),
        {"type": "attachment", "uuid": "7", "parentUuid": "6"},
        line("8", "7", "assistant", [{"type": "text", "text": "their-answer"}], id="m2"),
    ]
    theirs = project_folder(home / ".claude", project) / f"{ID}.jsonl"
    theirs.parent.mkdir(parents=True)
    theirs.write_text(written := "".join(json.dumps(each) + "\n" for each in lines))
    api.script("Ours.")
    copy = await converse(session_of, resume=ID)
    sent = api.requests[0]
    assert [api.result(one).text, api.result(two).text] == ["side-branch-result", "main-result"]
    assert "their-question" in sent.text and "their-answer" in sent.text and b"theirs" not in sent.raw
    assert theirs.read_text() == written and copy.is_relative_to(home / ".reins")


async def test_a_prompt_is_on_disk_before_any_turn_or_hook(api, session_of):
    api.script("Done.")
    async with session_of() as session:
        session.inbox.submit(Prompt("never-taken"))
        assert b"never-taken" in session.file.path.read_bytes()
    async with session_of(continue_latest=True) as session:
        session.inbox.submit(Prompt("next"))
        await session.turn()
    assert api.requests[0].text.endswith("never-taken\nnext")


async def test_a_long_queue_is_saved_in_linear_space_and_leaves_no_session_if_withdrawn(session_of):
    async with session_of() as session:
        session.inbox.busy = True
        for number in range(500):
            session.inbox.submit(Prompt(f"prompt {number}"))
        assert session.file.path.stat().st_size < 500 * 200
        assert [prompt.text for prompt in session.inbox.take_back()] == [f"prompt {n}" for n in range(500)]
    assert not session.file.path.exists()


async def test_a_title_is_found_however_much_came_before_and_after_it(api, session_of, home, project):
    (project / "CLAUDE.md").write_text("A rule.\n" * 3000)
    api.responder = lambda sent: Reply("Long answer. " * 3000, piece=50_000)
    await converse(session_of, "Fix the bug")
    async with session_of() as session:
        await session.ask("go")
        session.file.rename("tidy")
    await converse(session_of, resume="tidy")
    assert [title_of(one) for one in session_files(home / ".reins", project)] == ["tidy", "Fix the bug"]


async def test_continue_passes_over_a_file_that_a_full_disk_left_empty(api, session_of):
    api.script("One.", "Two.")
    path = await converse(session_of)
    path.with_stem(ID).touch()
    assert await converse(session_of, continue_latest=True) == path


async def test_each_message_records_where_commands_ran_at_the_time(api, session_of, project):
    (project / "src").mkdir()
    api.script(call("Bash", command="cd src"), "Done.")
    lines = map(json.loads, (await converse(session_of, allowed_tools=["Bash"])).read_text().splitlines())
    assert [line["cwd"] for line in lines if line["type"] == "assistant"] == [str(project), str(project / "src")]


async def test_a_resumed_model_hears_that_its_background_task_ended_with_the_run(api, session_of):
    api.script(call("Bash", command="sleep 30", run_in_background=True), "Started.", "Ok.")
    await converse(session_of, allowed_tools=["Bash"])
    await converse(session_of, continue_latest=True)
    assert api.requests[-1].last_text.count("was stopped") == 1


@pytest.mark.parametrize("names", [("顧客", "社内"), ("shop_v2", "shop-v2"), ("a/b", "a.b")])
async def test_folders_with_the_same_key_find_only_their_own_sessions(api, session_of, home, project, names):
    api.responder = lambda sent: "Noted."
    first, second = (project / name for name in names)
    for number, folder in enumerate((first, second)):
        folder.mkdir(parents=True)
        latest = await converse(session_of, f"secret-{number}", cwd=folder, name="daily")
        theirs = project_folder(home / ".claude", folder) / f"{number}.jsonl"
        theirs.parent.mkdir(parents=True, exist_ok=True)
        said = {"type": "user", "message": {"content": "long \ud83d" * 9000}, "cwd": str(folder)}
        theirs.write_text(f'{{"type": "summary"}}\n{json.dumps(said)}\n')
    assert [one.stem for one in session_files(home / ".claude", first)] == ["0"]
    assert len(session_files(home / ".reins", first)) == 1
    await converse(session_of, cwd=first, resume="daily")
    assert "secret-0" in api.requests[-1].text and "secret-1" not in api.requests[-1].text
    assert await converse(session_of, cwd=first, resume=latest.stem) == latest


async def test_sessions_that_were_moved_along_with_their_project_are_found(api, session_of, home, project):
    api.script("One.", "Two.")
    (project / "old").mkdir()
    path = await converse(session_of, cwd=project / "old")
    moved = (project / "old").rename(project / "new")
    path.parent.rename(project_folder(home / ".reins", moved))
    await converse(session_of, cwd=moved, continue_latest=True)
    assert "One." in api.requests[-1].text


async def test_lines_are_synced_soon_after_they_are_written_and_at_the_end(api, session_of, monkeypatch):
    synced = {}
    monkeypatch.setattr(os, "fsync", lambda fd: synced.update({os.fstat(fd).st_ino: os.fstat(fd).st_size}))
    monkeypatch.setattr("agent.core.session_file.SYNC_SECONDS", 0.01)
    api.script("One.", "Two.")
    async with session_of() as session:
        await session.ask("first")
        path = session.file.path
        async with asyncio.timeout(10):
            while synced.get(path.stat().st_ino) != path.stat().st_size:
                await asyncio.sleep(0.01)
        monkeypatch.setattr("agent.core.session_file.SYNC_SECONDS", 600)
        await session.ask("second")
    assert synced[path.stat().st_ino] == path.stat().st_size and path.parent.stat().st_ino in synced
