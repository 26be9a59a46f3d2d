import asyncio
import json
import multiprocessing
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agent import UserError
from agent.api import Options
from agent.assemble import open_app
from agent.core.build import configure
from agent.core.events import Notice
from agent.features import undo as live
from agent.features.undo import survey
from tests.support.replies import call

REINS = Path(sys.executable).with_name("reins")
FREE = ("--permission-mode", "bypassPermissions")


def bash(command):
    return call("Bash", command=command)


class Watcher:
    can_ask = watches_output = False

    def __init__(self):
        self.notices = []

    def show(self, event):
        if isinstance(event, Notice):
            self.notices.append(event.text)


@pytest.fixture
def app_of(api):
    @asynccontextmanager
    async def opened(**options):
        options = Options(environ={**os.environ, **api.env}, permission_mode="bypassPermissions", **options)
        async with open_app(options, configure(options), Watcher()) as app:
            yield app

    return opened


def test_a_headless_run_is_undone_and_redone_from_the_shell(api, reins, tree, home):
    tree.sh("git init -q; printf 'build/\n.env\n' > .gitignore; echo KEY=1 > .env; mkdir src; echo one > src/a")
    before = tree.state()
    api.script(
        call("Read", file_path=".env"),
        call("Edit", file_path=".env", old_string="1", new_string="2"),
        call("Write", file_path="build/deep/out", content="made"),
        call("Write", file_path=str(home / "new/outside"), content="made"),
        bash("mv src/a src/b; chmod 600 src/b"),
        "Done.",
    )
    assert reins("-p", "Tidy up", *FREE).returncode == 0
    after = tree.state()

    preview = reins("undo", "--dry-run")
    assert 'of "Tidy up"' in preview.stdout and "1 + KEY=1" in preview.stdout and "Not covered" in preview.stdout
    refused = reins("undo")
    assert refused.returncode == 1 and "--yes" in refused.stderr
    assert tree.state() == after

    assert reins("undo", "--yes", cwd=tree.root / "src").returncode == 0
    assert tree.state() == before and not (home / "new").exists()
    assert "no file changes to undo" in reins("undo", "--yes").stderr
    assert reins("undo", "--redo", "--yes").returncode == 0
    assert tree.state() == after


def test_yes_leaves_the_users_changes_and_the_model_hears_of_the_rest(api, reins, tree):
    api.script(bash("echo agent | tee first second"), "Done.", "Noted.", "Yes.")
    reins("-p", "Write", *FREE)
    tree.sh("echo user > first")
    assert "Left first as it is" in reins("undo", "--yes").stdout
    assert tree.sh("cat *") == "user\n"
    reins("-p", "--continue", "Go on")
    reins("-p", "--continue", "And on")
    assert json.dumps(api.requests[-1].body["messages"]).count("rely on them: second") == 1


@pytest.mark.parametrize(("answers", "kept"), [("n\n", ["a", "b"]), ("y\nn\n", ["a"]), ("y\ny\n", [])])
def test_a_terminal_is_asked(tree, answers, kept):
    tree.run(r"printf '\033[2J' | tee a b")
    tree.sh("echo user > a")
    ours, theirs = pty.openpty()
    os.write(ours, answers.encode())
    done = subprocess.run([REINS, "undo"], stdin=theirs, capture_output=True, timeout=30)
    os.close(ours), os.close(theirs)
    assert sorted(tree.state()) == kept
    assert b"[2J" in done.stdout and b"\033" not in done.stdout


def test_a_killed_turn_is_undone_but_not_what_the_user_did_next(api, reins, tree, home):
    tree.sh("echo one | tee a b; echo secret > .env")
    api.script(bash("echo agent | tee a b made; sleep 0.05; touch ~/ready; sleep 60"))
    argv = [REINS, "-p", "Go", *FREE, "--disallowedTools", "Read(.env)"]
    with subprocess.Popen(argv, env=os.environ | api.env, stdin=subprocess.DEVNULL, start_new_session=True) as run:
        while not (home / "ready").exists():
            assert run.poll() is None
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGKILL)
    tree.wait_until_abandoned()
    time.sleep(0.03)  # Files are stamped by a coarse clock.
    tree.sh("echo user | tee b mine")
    assert "Left b as it is" in reins("undo", "--yes").stdout
    assert tree.sh("ls; cat a b").split() == ["a", "b", "mine", "one", "user"]
    assert b"secret" not in tree.stored()


def test_a_client_rewinds_files_through_the_control_protocol(api, tree):
    api.script(bash("touch made"), "Done.")
    uuid = "11111111-1111-4111-8111-111111111111"
    argv = [REINS, "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json", *FREE]
    with subprocess.Popen(
        argv, env=os.environ | api.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as run:

        def exchange(message, awaited):
            print(json.dumps(message), file=run.stdin, flush=True)
            return next(line for line in map(json.loads, run.stdout) if line["type"] == awaited)

        exchange({"type": "user", "uuid": uuid, "message": {"role": "user", "content": "Go"}}, "result")
        request = {"subtype": "rewind_files", "user_message_id": uuid}
        answer = exchange({"type": "control_request", "request_id": "1", "request": request}, "control_response")
        run.communicate()
    assert answer["response"]["response"]["filesChanged"] == [str(tree.root / "made")]
    assert tree.state() == {}


CHURN = """
import os, sys
from pathlib import Path
from agent.settings.load import Overrides, load_config
from agent.features.undo.records import Record
from agent.features.undo.store import Store
from agent.features.undo.turns import OpenTurn
store = Store(load_config(Path.cwd(), os.environ, Overrides()))
print(flush=True)
while True:
    turn = OpenTurn(store.git, store.denied, Record("turn", "s", os.urandom(4).hex(), ""), 30)
    turn.cover(store.denied)
    Path("churn").write_bytes(os.urandom(8))
    turn.close(store.denied)
    store.restore(store.plan_undo())
    os.close(os.open(store.git.folder / "pruned", os.O_CREAT))
    os.utime(store.git.folder / "pruned", (0, 0))
"""


def test_a_kill_at_any_moment_leaves_the_store_usable(tree):
    tree.sh("echo one > a")
    for number in range(8):
        with subprocess.Popen([sys.executable, "-c", CHURN], stdout=subprocess.PIPE) as run:
            run.stdout.readline()
            time.sleep(0.002 + number * 0.017)
            assert run.poll() is None
            run.kill()
        tree.wait_until_abandoned()
        before = tree.state()
        tree.run(f"echo {number} > a")
        tree.undo()
        assert tree.state() == before


def test_32_runs_at_once_share_the_store(tree, tree_at):
    tree.sh("for n in {0..31}; do echo old > $n; done")
    before = tree.state()

    def one_run(number):
        own = tree_at(tree.root)
        own.turns = number
        own.run(f"echo new $RANDOM > {number}")

    runs = [multiprocessing.get_context("fork").Process(target=one_run, args=[number]) for number in range(32)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [run.exitcode for run in runs] == [0] * 32
    assert "old" not in tree.sh("cat *")
    with pytest.raises(UserError, match="no file changes"):
        while True:
            tree.undo(overwrite=True)
    assert tree.state() == before


@pytest.mark.anyio
async def test_rewinding_files_and_conversation(api, app_of, tree):
    api.script(bash("echo 1 > a"), "Done.", "Only talk.", bash("echo 3 | tee a b"), "Done.", "Anew.")
    async with app_of() as app:
        for words in ("First", "Second", "Third"):
            await app.session.ask(words)
        points = await app.undo.checkpoints()
        assert [(p.text, p.files) for p in points] == [("First", ["a"]), ("Second", []), ("Third", ["a", "b"])]
        changes = await app.undo.session_diff()
        assert [(c.heading, c.diff.hunks[0].lines) for c in changes] == [("created a", ["+3"]), ("created b", ["+3"])]

        await app.undo.restore(await app.undo.plan_rewind(points[1].uuid))
        assert tree.sh("cat *") == "1\n"
        assert app.undo.rewind_conversation(points[1].uuid) == "Second"
        await app.session.ask("Again")
        assert "Only talk" not in json.dumps(api.requests[-1].body["messages"])
        assert [p.text for p in await app.undo.checkpoints() if not p.in_conversation] == ["Third"]
        with pytest.raises(UserError, match="no snapshot"):
            await app.undo.plan_rewind("unknown")
    async with app_of(continue_latest=True) as app:
        await app.undo.restore(await app.undo.plan_rewind(points[0].uuid))
        assert tree.state() == {}


@pytest.mark.anyio
async def test_a_rewind_asks_about_what_the_user_changed_between_turns(api, app_of, tree):
    api.script(bash("echo 1 > a"), "Done.", bash("echo 2 >> a"), "Done.")
    async with app_of() as app:
        first = await app.session.ask("First")
        tree.sh("echo user | tee -a a mine")
        await app.session.ask("Second")
        plan = await app.undo.plan_rewind(first.prompt_uuids[0])
        assert [file.path for file in plan.files] == [file.path for file in plan.conflicts] == ["a"]


@pytest.mark.anyio
async def test_what_the_user_saves_during_a_turn_of_edits_is_not_taken_for_the_agents(api, app_of, tree):
    api.script(call("Write", file_path="made", content="x"), lambda request: tree.sh("echo user | tee mine"))
    async with app_of() as app:
        await app.session.ask("Write")
        outcome = await app.undo.restore(await app.undo.plan_undo())
        assert (outcome.restored, list(outcome.left)) == (["made"], [])
        assert list(tree.state()) == ["mine"]


@pytest.mark.anyio
async def test_an_interrupted_turn_is_recorded(api, app_of, tree):
    api.script(bash("touch made; sleep 60"))
    async with app_of() as app:
        turn = asyncio.create_task(app.session.ask("Go"))
        while not tree.state():
            await asyncio.sleep(0.01)
        app.session.interrupt()
        await turn
    assert tree.undo().restored == ["made"]


@pytest.mark.anyio
async def test_a_question_copies_nothing_and_an_edit_only_its_file(api, app_of, tree, home, monkeypatch):
    monkeypatch.setattr(live, "TIDY_AFTER", 0)
    tree.sh("echo edited > a; echo untouched > b")
    api.script(bash("cat b"), call("TodoWrite", todos=[]), call("Read", file_path="a"), "It says so.")
    async with app_of() as app:
        await app.session.ask("What is in there?")
        assert not (home / ".reins/undo").exists()
        api.script(call("Write", file_path="a", content="new"), "Done.")
        await app.session.ask("Change it")
    assert b"edited" in tree.stored() and b"untouched" not in tree.stored()
    assert tree.undo().restored == ["a"]


@pytest.mark.anyio
async def test_a_question_clears_the_half_written_packs_of_earlier_runs(api, app_of, tree, monkeypatch):
    monkeypatch.setattr(live, "TIDY_AFTER", 0)
    tree.run("touch a")
    (litter := tree.store().git.folder / "objects/pack/tmp_pack_x").touch()

    def once_cleared(request):
        deadline = time.monotonic() + 10
        while litter.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return "Hello."

    api.script(once_cleared)
    async with app_of() as app:
        await app.session.ask("Hi")
    assert not litter.exists()


@pytest.mark.anyio
@pytest.mark.parametrize("first", [call("Write", file_path="a", content="agent\n"), bash("echo agent > a")])
@pytest.mark.parametrize("then", [[], [bash("echo more >> a")], [bash("mv a b")]])
async def test_what_the_user_saves_while_the_model_thinks_is_a_conflict(api, app_of, tree, first, then):
    def save(request):
        tree.sh("echo user >> a")
        return bash("touch made")

    api.script(first, save, *then, "Done.")
    async with app_of() as app:
        await app.session.ask("Go")
    assert tree.undo().restored == ["made"]
    assert "user" in tree.sh("cat *")


@pytest.mark.anyio
@pytest.mark.parametrize("event", ["PostToolUse", "Stop"])
async def test_what_a_formatting_hook_does_is_undone_with_the_edit(api, app_of, tree, event):
    hooks = {event: [{"hooks": [{"type": "command", "command": "echo formatted >> a"}]}]}
    api.script(call("Write", file_path="a", content="x"), "Done.")
    async with app_of(settings=json.dumps({"hooks": hooks})) as app:
        await app.session.ask("Go")
    assert "formatted" in tree.sh("cat a")
    assert tree.undo().restored == ["a"]


def test_a_stray_byte_in_the_prompt_does_not_cost_the_turn_its_undo(api, reins, tree):
    api.script(bash("touch made"), "Done.")
    assert reins("-p", os.fsdecode(b"caf\xe9"), *FREE).stderr == ""
    assert tree.undo().restored == ["made"]


def test_a_file_moved_in_from_another_disk_stays(api, reins, tree):
    # Between disks, `mv` copies the file with its time and then removes it.
    tree.sh("echo rows > ~/table; touch -d 2020-01-01T00:00:00 ~/table")
    api.script(bash("mv() { cp -p $1 $2; rm $1; }; mv ~/table table; touch made"), "Done.")
    reins("-p", "Go", *FREE)
    assert list(tree.undo().left) == ["table"]
    assert list(tree.state()) == ["table"]


def test_a_run_that_is_killed_while_the_model_thinks_leaves_what_the_user_had_saved(api, tree):
    def save_and_kill(request):
        time.sleep(0.03)
        tree.sh("echo user >> a")
        run.kill()
        return "Too late."

    api.script(call("Write", file_path="a", content="x"), call("Write", file_path="b", content="x"), save_and_kill)
    with subprocess.Popen([REINS, "-p", "Go", *FREE], env=os.environ | api.env, stdin=subprocess.DEVNULL) as run:
        run.wait()
    tree.wait_until_abandoned()
    outcome = tree.undo()
    assert (outcome.restored, list(outcome.left)) == (["b"], ["a"])


@pytest.mark.anyio
async def test_a_run_that_only_talks_does_not_wait_for_the_store(api, app_of, tree, monkeypatch):
    monkeypatch.setattr(live, "TIDY_AFTER", 0)
    api.script("Hello.")
    with tree.store().git.locked():
        async with asyncio.timeout(20), app_of() as app:
            assert (await app.session.ask("Hi")).text == "Hello."


@pytest.mark.anyio
@pytest.mark.parametrize("why", ["home folder", "over 3 files", "git is not installed"])
async def test_where_there_can_be_no_snapshot_the_work_goes_on_with_one_notice(api, app_of, tree, monkeypatch, why):
    tree.sh("touch {1..5}")
    if why == "home folder":
        monkeypatch.setenv("HOME", str(tree.root))
    elif why == "over 3 files":
        monkeypatch.setattr(survey, "MOST_PATHS", 3)
    else:
        monkeypatch.setenv("PATH", "/nowhere")
    async with app_of() as app:
        for name in "ab":
            api.script(bash("true > 1"), call("Write", file_path=name, content="x"), "Done.")
            await app.session.ask("Write")
        assert [why in notice for notice in app.session.host.notices] == [True]
        assert (tree.root / "b").exists()
        if why != "git is not installed":
            assert (await app.undo.restore(await app.undo.plan_undo())).restored == ["b"]


@pytest.mark.anyio
async def test_the_setting_turns_it_off_but_the_conversation_still_rewinds(api, app_of, home):
    api.script(bash("touch a"), "Done.")
    async with app_of(settings='{"undo": false}') as app:
        await app.session.ask("Go")
        with pytest.raises(UserError, match="turned off"):
            await app.undo.plan_undo()
        assert app.undo.rewind_conversation((await app.undo.checkpoints())[0].uuid) == "Go"
    assert not (home / ".reins/undo").exists()


@pytest.mark.parametrize(
    ("commands", "stays"),
    [
        (["cp data/only.csv out && rm data/only.csv"], True),
        (["gzip < data/only.csv > out", "rm -r data"], True),
        (["cd data && cat *.csv > ../out && rm *.csv"], True),
        (["tar cf out data; rm -r data"], True),
        (["cp ../elsewhere.csv out; rm ../elsewhere.csv"], True),
        (["mv data/only.csv out; sed -i.bak s/o/0/ out; rm out.bak"], True),
        (["cp data/only.csv out"], False),
        (["rm -r data; echo new > out"], False),
        (["mv data/only.csv moved.csv; echo new > out"], False),
        (["echo new > data/scratch", "cp data/scratch out; rm data/scratch"], False),
    ],
)
def test_what_was_made_from_a_lost_original_stays(api, reins, project, commands, stays):
    (project / "data").mkdir()
    (project / ".gitignore").write_text("data/\n")
    (project / "data/only.csv").write_text("only copy")
    (project.parent / "elsewhere.csv").write_text("only copy")
    api.script(*map(bash, commands), bash("touch later"), "Done.")
    reins("-p", "go", *FREE)
    done = reins("undo", "--yes")
    assert (project / "out").exists() == stays and not (project / "later").exists(), done.stdout


def test_looking_into_a_folder_copies_nothing(api, reins, project, home):
    (project / "src").mkdir()
    (project / "src/a.py").write_text("a")
    api.script(bash("cd src && ls"), "Done.")
    reins("-p", "go")
    assert "a.py" in api.requests[-1].text and not list(home.glob(".reins/undo/*/latest"))


def test_git_ignores_a_state_folder_inside_the_project(api, reins, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    api.script("Done.")
    reins("-p", "go", env={"REINS_HOME": str(project / "state")})
    assert list(project.glob("state/projects/*/*.jsonl"))
    assert not subprocess.run(["git", "status", "--porcelain"], cwd=project, capture_output=True, check=True).stdout
