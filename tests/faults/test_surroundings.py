"""The disk fills, the home is read-only, the folder vanishes, the reader or the terminal goes away."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.replies import Hold, Reply, call

RUN = "reins --allowedTools=Bash,Edit,Write -p"
READ_ONLY_HOME = 'mount --bind "$HOME" "$HOME"; mount -o remount,ro,bind "$HOME"'
LINGERING = call("Bash", command="echo $$ > pid; exec sleep 60")


@pytest.fixture
def with_mounts(start):
    """Runs a script that may mount what it likes, unseen by any other process."""
    if subprocess.run(["sh", "-c", "unshare -rm mount -t tmpfs none ."], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")

    def run(script):
        process = start("unshare", "-rm", "sh", "-ec", script)
        out, err = process.communicate(timeout=60)
        assert process.returncode == 0 and "Traceback" not in err and "fault of its own" not in err, err
        return out, err

    return run


def edit(name):
    return call("Edit", file_path=name, old_string="old", new_string="new")


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def child_of(project):
    return int(eventually(lambda: (project / "pid").exists() and (project / "pid").read_text()))


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return not state.strip() or "Z" in state


@pytest.mark.parametrize("link", ["true", "ln disk/a.txt disk/b.txt"])
def test_a_write_to_a_full_disk_leaves_the_file_as_it_was(api, with_mounts, link):
    write = call("Write", file_path="disk/a.txt", content="x" * 300_000)
    api.script(call("Read", file_path="disk/a.txt"), Reply(write, piece=100_000), "Done.")
    out, _ = with_mounts(
        f"mkdir disk; mount -t tmpfs -o size=64k none disk; echo old > disk/a.txt; {link}\n"
        f"{RUN} go; cat disk/a.txt; ls -A disk | grep -v '[ab].txt' || true"
    )
    assert out == "Done.\nold\n" and "No space left" in api.result(write).text


def test_a_conversation_outlasts_a_home_that_is_full_for_a_while(api, with_mounts):
    fill, free = call("Bash", command="cat /dev/zero > ~/junk"), call("Bash", command="rm ~/junk")
    loud = call("Bash", command="seq 100000")
    api.script(fill, ["while-full " * 2000, loud], free, "Done.", "Resumed.")
    out, err = with_mounts(f'mount -t tmpfs -o size=1m none "$HOME"; {RUN} go; {RUN} more --continue')
    assert out == "Done.\nResumed.\n" and err.count("not being saved") == 1
    assert "while-full" in api.requests[-1].text and "100000" in api.result(loud).text


def test_no_file_is_changed_while_a_full_home_has_no_room_for_its_copy(api, with_mounts, project):
    (project / "a.txt").write_text("old")
    change = edit("a.txt")
    api.script([call("Read", file_path="a.txt"), change], "Done.")
    out, err = with_mounts(f'mount -t tmpfs -o size=4k none "$HOME"; head -c 4096 /dev/zero > ~/junk; {RUN} go')
    assert out == "Done.\n" and "not being saved" in err
    assert (project / "a.txt").read_text() == "old" and "not changed, because no copy" in api.result(change).text


def test_work_goes_on_under_a_read_only_home(api, with_mounts, project):
    (project / "a.txt").write_text("old")
    command = call("Bash", command="echo ran")
    api.script([call("Read", file_path="a.txt"), command, edit("a.txt")], "Done.")
    out, err = with_mounts(f"{READ_ONLY_HOME}; {RUN} go")
    assert out == "Done.\n" and "not being saved" in err
    assert api.result(command).text.strip() == "ran" and (project / "a.txt").read_text() == "new"


def test_a_session_in_a_read_only_home_can_still_be_continued(api, with_mounts):
    api.script("One.", "Two.")
    out, err = with_mounts(f"{RUN} go; {READ_ONLY_HOME}; {RUN} more --continue")
    assert out == "One.\nTwo.\n" and "One." in api.requests[1].text and "Read-only" in err


def test_a_torn_last_line_costs_only_itself(api, reins, home):
    api.script("Kept.", "Torn é.", "Three.", "Four.")
    reins("-p", "one"), reins("-c", "-p", "two")
    (path,) = home.rglob("*.jsonl")
    data = path.read_bytes()
    path.write_bytes(data[: data.index("é".encode()) + 1])
    assert [reins("-c", "-p", words).stdout for words in ("three", "four")] == ["Three.\n", "Four.\n"]
    assert api.requests[-1].text.endswith("one\nKept.\ntwo\nthree\nThree.\nfour")


def test_a_start_in_a_deleted_folder_is_refused(start):
    process = start("sh", "-c", f'rmdir "$PWD"; exec {RUN} go')
    assert "no longer exists" in process.communicate()[1] and process.returncode == 1


def test_a_folder_deleted_under_a_run_fails_calls_and_not_the_run(api, reins, project):
    later = [call("Bash", command="echo ran"), call("Glob", pattern="*"), call("Grep", pattern="x"), edit("a.txt")]
    api.script(call("Bash", command="true"), lambda sent: project.rmdir() or later, "Done.")
    done = reins(*RUN.split()[1:], "go")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert all(api.result(each).is_error and str(project) in api.result(each).text for each in later)


@pytest.mark.parametrize("output", ["text", "stream-json"])
def test_a_closed_pipe_ends_the_run_quietly_and_the_session_resumes(api, start, reins, output):
    hold = Hold()
    api.script(Reply("First answer.", fault=hold), "Resumed.")
    process = start(*RUN.split(), "go", "--output-format", output)
    hold.wait()
    process.stdout.close()
    hold.release()
    assert (process.wait(20), process.stderr.read()) == (128 + signal.SIGPIPE, "")
    assert reins("-c", "-p", "more").stdout == "Resumed.\n" and "First answer." in api.requests[-1].text


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure_that_says_so(api, start):
    api.script("Answer.")
    process = start("sh", "-c", f"exec {RUN} go > /dev/full")
    assert "No space left" in process.communicate()[1] and process.returncode


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_standard_stream_that_was_never_open_harms_no_file(api, start, home, closed):
    api.script(call("Bash", command="echo ran"), "Done.")
    process = start("sh", "-c", f"exec {RUN} go --debug= {closed}")
    out, err = process.communicate()
    assert process.returncode == 0 and out in ("", "Done.\n"), err[-500:]
    (path,) = home.rglob("*.jsonl")
    assert all(json.loads(line) for line in path.read_text().splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, opening a terminal does not make it one's own")
@pytest.mark.parametrize("flags", [["-p"], []], ids=["print", "repl"])
def test_a_hang_up_ends_the_run_and_its_children_and_the_session_resumes(api, start, reins, project, flags):
    api.script(call("Bash", command="echo early-result"), LINGERING, "Resumed.")
    ours, theirs = os.openpty()
    opener = ("sh", "-c", f'exec "$@" <>{os.ttyname(theirs)} >&0 2>&0', "sh")  # Which makes it the run's own terminal.
    process = start(*opener, "reins", "--allowedTools=Bash", *flags, "go")
    child = child_of(project)
    os.close(theirs), os.close(ours)
    assert process.wait(20) in (128 + signal.SIGHUP, 0)
    eventually(lambda: has_ended(child))
    assert reins("-c", "-p", "more").stdout == "Resumed.\n" and "early-result" in api.requests[-1].text
