"""`/tmp` in the sandbox. A scratch folder stands in for it."""

import asyncio
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.replies import call
from tools.files.edit import Edit
from tools.files.read import Read
from tools.files.write import Write
from tools.sandbox import private_temp, shared_temp
from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.reach import sandbox_reaches
from tools.sandbox.survey import READ_ONLY, WRITABLE
from tools.search.glob import Glob
from tools.search.grep import Grep
from tools.shell.bash import Bash, BashInput
from tools.shell.runner import Launch


@pytest.fixture
def script(bash, project, temp):
    """Runs a command in the folder, in a way that shows Reins no name."""

    def script(text, **options):
        (project / "script").write_text(f"cd {temp}\n{text}\n")
        return bash("bash script", **options)

    return script


@pytest.fixture
def until(runner):
    async def until(condition):
        async with asyncio.timeout(10):
            while not condition():
                await asyncio.sleep(0.005)

    return lambda condition: runner.run(until(condition))


@pytest.fixture(params=["alone", "beside a server"])
def either_way(request, temp, bash):
    """While any command runs, the session's entries stay in its own folder."""
    if request.param != "alone":
        bash("sleep 60", run_in_background=True)


def names(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("reins-"))


def test_commands_and_file_tools_see_the_same_files(either_way, temp, bash, script, use, runner, workspace):
    assert not script("echo one > log; mkdir ours; echo two > ours/a.txt").is_error
    assert "one" in use(Read, file_path=f"{temp}/log").text
    assert f"{temp}/ours/a.txt" in use(Glob, pattern=f"{temp}/ours/*.txt").text
    assert f"{temp}/log" in use(Glob, pattern="l*", path=str(temp)).text
    assert "a.txt" in use(Grep, pattern="two", path=str(temp)).text
    assert not use(Edit, file_path=f"{temp}/log", old_string="one", new_string="edited").is_error
    assert not use(Write, file_path=f"{temp}/written/deep/a", content="three\n").is_error
    assert not use(Write, file_path=f"{temp}/note", content="four\n").is_error
    said = script("set -e; echo more | tee -a log note written/deep/a > /dev/null; cat log note written/deep/a")
    assert said.text.split() == ["edited", "more", "four", "more", "three", "more"]
    for path in ("log", "note", "ours/new", "written/deep/a", "fresh"):
        assert runner.run(sandbox_reaches(workspace, "Write", {"file_path": f"{temp}/{path}"})), path
    tidy = f"cd {temp}; gzip log; rm -r ours written note"
    assert not runner.run(Bash(workspace).access(BashInput(tidy))).must_ask
    assert not bash(tidy).is_error and names(temp) == ["log.gz"]


def test_a_file_stays_read_when_a_server_starts(temp, bash, use):
    use(Write, file_path=f"{temp}/server.py", content="one")
    bash("sleep 60", run_in_background=True)
    assert not use(Edit, file_path=f"{temp}/server.py", old_string="one", new_string="two").is_error
    assert bash(f"cat {temp}/server.py").text == "two"


def test_what_a_command_leaves_is_a_real_entry_that_the_user_can_take(temp, script, home):
    script("mkdir site; echo a > site/a; echo b > b; ln -s b link")
    assert [path.name for path in temp.iterdir() if path.is_symlink()] == ["link"]
    (temp / "site").rename(home / "site")
    (temp / "b").unlink()
    (temp / "b").write_text("the user's")
    assert script("test -e site").is_error and "Read-only" in script("echo lost > b").text
    assert (home / "site/a").read_text() == "a\n" and (temp / "b").read_text() == "the user's"


def test_deleting_what_the_user_added_asks(either_way, temp, bash, runner, workspace):
    bash(f"mkdir {temp}/ours")
    time.sleep(0.02)
    for path in (temp / "ours/notes", temp / "notes"):
        path.write_text("the user's")
    for name in ("ours", "notes"):
        assert runner.run(Bash(workspace).access(BashInput(f"rm -r {temp}/{name}"))).must_ask


@pytest.mark.parametrize("is_named", [True, False])
def test_nothing_of_others_can_be_changed(either_way, is_named, temp, bash, script, runner, workspace):
    files = [*(f"file{n}" for n in range(6)), "folder/file"]
    (temp / "folder").mkdir()
    for name in files:
        (temp / name).write_text("theirs")
    (temp / "link").symlink_to("file0")
    attempts = (
        "echo x > file0; echo x > link; chmod 0 file1; mv file3 moved; sed -i s/t/x/ file4; rm file5 link;"
        "touch folder/new; rm -r folder/file; ln file1 hard; echo x >> hard; rm -rf reins-*/others/*"
    )
    bash(f"cd {temp}; {attempts}") if is_named else script(attempts)
    assert [(temp / name).read_text() for name in files] == ["theirs"] * 7 and os.listdir(temp / "folder") == ["file"]
    assert os.readlink(temp / "link") == "file0" and (temp / "file1").stat().st_mode & 0o400
    assert script("cat file3 file4 file5 link").text.startswith("theirs" * 4)
    assert "Use another name" in bash(f"echo ours > {temp}/file0").text
    for path in ("file0", "link", "folder/new", *(f"{base.name}/x" for base in temp.glob("reins-*"))):
        assert not runner.run(sandbox_reaches(workspace, "Write", {"file_path": f"{temp}/{path}"})), path


def test_what_would_replace_a_file_of_others_is_kept_and_reported(temp, script):
    (temp / "notes").write_text("theirs")
    assert f"is now {temp}/notes.blocked" in script("echo ours > new; mv new notes").text
    assert (temp / "notes").read_text() == "theirs" and (temp / "notes.blocked").read_text() == "ours\n"
    assert "is still there" in script("rm notes").text


def test_a_named_entry_is_itself_and_not_a_link(either_way, temp, bash, project):
    (temp / "my site").mkdir()
    (temp / "my site/a").write_text("theirs")
    (temp / "a.png").write_text("theirs")
    bash(f"cp -r '{temp}/my site' .; mv {temp}/*.png .")
    assert not (project / "my site").is_symlink() and (project / "my site/a").read_text() == "theirs"
    assert not (project / "a.png").is_symlink() and (temp / "a.png").read_text() == "theirs"


@pytest.mark.parametrize("has_inotify", [True, False])
def test_a_running_command_and_the_user_see_each_others_files(has_inotify, temp, script, use, until, monkeypatch):
    if not has_inotify:
        monkeypatch.setattr(private_temp.Inotify, "add", lambda *_: -1)
    script(
        "echo one > log; until cat go >> log; do sleep 0.01; done 2> /dev/null; echo x > go; echo end >> log; sleep 60",
        run_in_background=True,
    )
    until((temp / "log").exists)
    (temp / "go").write_text("two\n")
    until(lambda: "end" in (temp / "log").read_text())
    assert "two" in use(Read, file_path=f"{temp}/log").text and (temp / "go").read_text() == "two\n"
    assert "log" in use(Grep, pattern="end", path=str(temp)).text


def test_a_daemon_can_still_write_after_its_command_has_ended(temp, script, project, until):
    script(f"mkdir db; setsid sh -c 'until [ -e {project}/go ]; do sleep 0.01; done; echo late > {temp}/db/a' &")
    (project / "go").touch()
    until(lambda: not (temp / "db").is_symlink())
    assert (temp / "db/a").read_text() == "late\n"


def test_the_sockets_of_others_stay_out_of_reach(temp, script, monkeypatch):
    monkeypatch.chdir(temp)
    with socket.socket(socket.AF_UNIX) as theirs:
        theirs.bind("theirs")
        theirs.listen()
        connect = "python -c 'from socket import *; {}; socket(AF_UNIX).connect(\"{}\")'"
        assert "not permitted" in script(connect.format("0", "theirs")).text
        assert not script(connect.format('s = socket(AF_UNIX); s.bind("ours"); s.listen()', "ours")).is_error


def test_denies_hold_by_every_way_in(either_way, temp, script, configure):
    script("mkdir ours; echo sample-secret > ours/key")
    (temp / "folder").mkdir()
    for name in ("key", "folder/key"):
        (temp / name).write_text("sample-secret")
    (temp / "folder/open").write_text("plain")
    configure(deny=[f"Read(/{temp}/**/key)", f"Edit(/{temp}/barred)"])
    said = script("cat folder/open {.,reins-*/own,reins-*/others}/{key,folder/key,ours/key}; echo x > barred").text
    assert "plain" in said and "sample-secret" not in said and "barred.blocked" in said
    assert names(temp) == ["barred.blocked", "folder", "key", "ours"]


def test_a_project_and_a_home_there_keep_their_paths(
    bash, tmp_path, monkeypatch, project, home, write, runner, workspace
):
    monkeypatch.setattr(shared_temp, "FOLDER", str(tmp_path))
    write("../home/.netrc")
    said = bash(f"pwd -P; realpath ~; touch made ~/made; cat {tmp_path}/reins-*/others/home/.netrc ~/.netrc").text
    assert f"{project}\n{home}\n" in said and "sample-secret" not in said
    assert (project / "made").exists() and not (home / "made").exists()
    assert f"  {project}\n" in runner.run(workspace.shell.sandbox.describe())


def test_a_folder_of_the_sessions_can_become_a_working_directory(either_way, temp, bash, workspace):
    bash(f"mkdir {temp}/clone; touch {temp}/clone/.envrc")
    workspace.policy.directories.append(Path(os.path.realpath(temp / "clone")))
    for _ in range(2):
        assert not bash(f"touch {temp}/clone/a").is_error and bash(f"echo x > {temp}/clone/.envrc").is_error


def test_a_crowded_and_busy_folder_costs_a_command_no_mount(temp, script):
    def mounts():
        return script("echo x >> ours && wc -l < /proc/self/mountinfo").text

    def come_and_go():
        chance = random.Random(1)
        while not done.wait(0.0005):
            path = temp / f"fleeting{chance.randrange(8)}"
            path.rmdir() if path.exists() else path.mkdir()

    at_first, done = int(mounts()), threading.Event()
    for number in range(1000):
        (temp / f"file{number}").write_text("theirs")
    (other := threading.Thread(target=come_and_go)).start()
    try:
        assert [mounts() for _ in range(8)] == [str(at_first)] * 8
    finally:
        done.set()
        other.join()
    assert (temp / "ours").read_text() == "x\n" * 9 and script("cat file* | wc -c").text == "6000"


def test_after_the_session_all_is_in_tmp_and_nothing_of_ours(bubblewrap, api, reins):
    """This one uses the real folder."""
    start = f"/tmp/test-{os.getpid()}-{time.time_ns()}"
    many = call("Bash", command=f"for n in $(seq 40); do echo $n > {start}-$n; done")
    serve = call("Bash", command=f"mkdir {start}; echo log > {start}/a; chmod 555 {start}; sleep 60 &")
    where = call("Bash", command="grep -o ' /tmp/reins-[^/]*/others ' /proc/self/mountinfo")
    api.script(many, serve, where, "done")
    try:
        reins("--permission-mode", "auto", "-p", "go")
        made = [Path(f"{start}-{number}") for number in range(1, 41)]
        assert [int(path.read_text()) for path in made] == [*range(1, 41)]
        assert Path(start, "a").read_text() == "log\n" and not any(map(os.path.islink, [start, *made]))
        assert not os.path.exists(os.path.dirname(api.result(where).text.strip()))
    finally:
        subprocess.run(["sh", "-c", f"chmod u+w {start}; rm -rf {start} {start}-*"])


@pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify")
@pytest.mark.parametrize("seed", range(8))
def test_whatever_both_sides_do_they_agree_and_nothing_is_lost(seed, temp, runner):
    chance, made, alive = random.Random(seed), SessionFiles({}), set()
    ours = private_temp.PrivateTemp(made, lambda text: None)

    def content(path):
        return (path / "a" if path.is_dir() else path).read_text()

    def remove(path):
        if os.path.lexists(path) and not path.is_symlink():
            alive.remove(content(path))
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        path.unlink(missing_ok=True)

    def stir(side, text):
        one, other = (side / name for name in chance.sample("abcd", 2))
        remove(one)
        if (step := chance.choice(["remove", "file", "folder", "rename"])) == "rename":
            if os.path.lexists(other) and not other.is_symlink():
                other.rename(one)
        elif step != "remove":
            alive.add(text)
            (file := one / "a" if step == "folder" else one).parent.mkdir(exist_ok=True)
            file.write_text(text)

    async def play():
        await ours.start()
        own = Path(made.private_temp)
        for command in range(25):
            ours.open(mounts := Mounts([], {}), [], [])
            ours.arguments(launch := Launch("", [], {}, temp), mounts)
            for step in range(chance.randint(1, 6)):
                stir(chance.choice([own, temp]), f"{command}.{step}")
                await asyncio.sleep(chance.choice([0, 0.001]))
            os.close(launch.descriptors[0])
            await ours.settle(mounts)
            assert names(own) == names(temp) and {content(own / name) for name in names(own)} == alive
            stir(temp, f"{command}")
        ours.close()

    runner.run(play())
    assert sorted(map(content, temp.iterdir())) == sorted(alive) and not any(map(os.path.islink, temp.iterdir()))


@pytest.mark.parametrize("most", [2, 1])
def test_on_a_mac_entries_of_others_are_guarded_by_name(most, temp, monkeypatch):
    monkeypatch.setattr(shared_temp, "MOST_GUARDED", most)
    (temp / "theirs").touch()
    (temp / "link").symlink_to("theirs")
    mounts = Mounts([], {})
    shared_temp.GuardedTemp(SessionFiles({})).open(mounts, [], [f"{temp}/new/a", f"{temp}/theirs"])
    levels = [mounts.level_of(f"{temp}/{name}") for name in ("theirs", "link", "new/a", "unnamed")]
    assert levels == [READ_ONLY, READ_ONLY, WRITABLE, WRITABLE if most == 2 else READ_ONLY]


def test_an_archive_holds_the_entry_and_not_a_link(temp, bash, project):
    (temp / "site").mkdir()
    (temp / "site/a").write_text("theirs")
    assert "site/a" in bash(f"tar cf out.tar -C {temp} site && tar tf out.tar").text


def test_a_write_deep_in_a_folder_of_others_is_explained(temp, bash, project):
    (temp / "site").mkdir()
    (project / "go").write_text(f"echo x > {temp}/site/a")
    assert all("session did not make" in bash(command).text for command in (f"echo x > {temp}/site/a", "sh go"))


def test_a_clone_there_can_be_copied_to_and_removed_unasked(bubblewrap, api, reins, write, project):
    write("site/.git/HEAD", "site/.envrc")
    folder = f"/tmp/test-{os.getpid()}-{time.time_ns()}"
    calls = [call("Bash", command=text) for text in (f"cp -r site {folder}", f"rm -r {folder}", "cp -r site copy")]
    api.script(*calls, "done")
    reins("--permission-mode", "auto", "-p", "go")
    assert [bool(api.result(one).is_error) for one in calls] == [False, False, True] and not os.path.exists(folder)


KILLED = """
import asyncio, os, sys
from tools.sandbox import private_temp, shared_temp, made, mounts
from tools.shell.runner import Launch

async def main():
    shared_temp.FOLDER = temp = sys.argv[1]
    ours = private_temp.PrivateTemp(files := made.SessionFiles({}), print)
    await ours.start()
    ours.open(view := mounts.Mounts([], {}), [], [f"{temp}/named"])
    ours.arguments(Launch("", [], {}, temp), view)
    os.system(f"cd {files.private_temp}; mkdir made; echo ours | tee made/a log; ln -s log latest")
    await asyncio.sleep(0.05)
    print("ready", flush=True)
    await asyncio.sleep(60)

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify")
def test_the_next_session_moves_out_what_a_killed_one_left(temp, runner):
    async def session():
        await (ours := private_temp.PrivateTemp(SessionFiles({}), print)).start()
        ours.close()

    for name in ("named", "unnamed"):
        (temp / name).write_text("theirs")
    (temp / "link").symlink_to("named")
    with subprocess.Popen([sys.executable, "-c", KILLED, temp], stdout=subprocess.PIPE) as child:
        assert b"ready\n" in child.stdout
        runner.run(session())
        is_left_alone = (temp / "made").is_symlink()
        child.kill()
    runner.run(session())
    assert is_left_alone and sorted(os.listdir(temp)) == ["latest", "link", "log", "made", "named", "unnamed"]
    assert {path.name for path in temp.iterdir() if path.is_symlink()} == {"latest", "link"}
    assert [(temp / name).read_text() for name in ("made/a", "latest", "link")] == ["ours\n", "ours\n", "theirs"]


def test_a_folder_that_only_looks_abandoned_moves_nothing_of_the_users(temp, bash, home):
    (home / "notes").write_text("the user's")
    (fake := temp / "reins-fake").mkdir()
    (fake / "lock").touch()
    (fake / "own").symlink_to(home)
    (temp / "notes").symlink_to(fake / "own/notes")
    assert not bash("true").is_error and (home / "notes").exists() and (temp / "notes").is_symlink()
