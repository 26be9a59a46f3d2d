import asyncio
import os
import subprocess
import sys

import pytest

from tests.tools.shell.waiting import is_alive, pid_in, until
from tools.shell import process
from tools.shell import process as groups

pytestmark = pytest.mark.anyio


def sh(script, timeout=30, **options):
    return process.run(["bash", "-c", script], env=os.environ, timeout=timeout, **options)


async def test_streams_and_status_are_kept_apart():
    assert await sh("cat; echo oops >&2; exit 3", stdin=b"in") == process.Finished(3, b"in", b"oops\n")


async def test_large_input_and_output_do_not_deadlock():
    data = os.urandom(3_000_000)
    assert (await sh("cat", stdin=data)).stdout == data


async def test_unread_input_is_no_error_and_output_is_capped():
    assert await sh("seq 100000", stdin=bytes(1_000_000), limit=4) == process.Finished(0, b"1\n2\n", b"")


async def test_a_signal_gives_the_status_that_a_shell_would():
    assert (await sh("kill -9 $$")).status == 137


async def test_it_works_on_a_python_built_against_an_old_c_library(monkeypatch):
    monkeypatch.setattr(process, "GROUPS", groups.Groups())
    monkeypatch.delattr(os, "posix_spawn")
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert await sh("echo hi; exit 2") == process.Finished(2, b"hi\n", b"")


async def test_no_descriptor_leaks_even_when_the_program_is_missing():
    await sh("true")
    before = len(os.listdir("/dev/fd"))
    await sh("cat", stdin=b"x")
    with pytest.raises(FileNotFoundError):
        await process.run(["no-such-program"], env=os.environ, stdin=b"x", timeout=5)
    await until(lambda: len(os.listdir("/dev/fd")) <= before)


@pytest.mark.parametrize("child", ["sleep 60", "(trap '' TERM; exec sleep 60)", "set -m; sleep 60"])
async def test_a_cancel_ends_every_child(child, project):
    running = asyncio.create_task(sh(f"{child} & sleep 0.05; echo $! > pid; wait"))
    pid = await pid_in(project / "pid")
    running.cancel()
    await asyncio.wait([running])
    await until(lambda: not is_alive(pid))


async def test_a_child_in_a_group_of_its_own_is_found_without_proc(project, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setattr(groups, "_living_by_proc", groups._living_by_asking)
        monkeypatch.setattr(groups, "_mac_process_ids", lambda: [*map(int, filter(str.isdecimal, os.listdir("/proc")))])
    pid = int((await sh("set -m; sleep 60 & echo $!", owner=project)).stdout)
    assert os.getpgid(pid) == pid
    await process.end_all(project, grace=0.05)
    await until(lambda: not is_alive(pid))


async def test_a_timeout_lets_the_program_clean_up():
    done = await sh("trap 'echo tidy; exit' TERM; echo begun; sleep 60 & wait", timeout=0.5)
    assert (done.status, done.stdout) == (None, b"begun\ntidy\n")


async def test_a_left_child_survives_sweeps_and_ends_with_its_owner(monkeypatch):
    monkeypatch.setattr(groups, "SWEEP_SECONDS", 0.01)
    monkeypatch.setattr(process, "GROUPS", groups.Groups())
    pid = int((await sh("sleep 60 & echo $!", owner=sh)).stdout)
    await process.end_all(object())
    assert is_alive(pid)
    await process.end_all(sh)
    await until(lambda: not is_alive(pid))


async def test_children_do_not_outlive_a_killed_parent(project):
    program = """
import asyncio, os
from tools.shell.process import Process
async def main():
    child = Process(["bash", "-c", "sleep 60 & echo $! > pid; wait"], env=os.environ)
    open("started", "w").close()
    await child.wait()
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        pid = await pid_in(project / "pid")
        await until((project / "started").exists)
        parent.kill()
    await until(lambda: not is_alive(pid))
