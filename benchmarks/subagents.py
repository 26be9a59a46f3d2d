"""What subagents cost: `python -m benchmarks.subagents`. The real command runs against a scripted model on loopback."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent.api import Options, open_session
from tests.support.fake_api import FakeApi
from tests.support.replies import call

RUNS = 3
# A child's peak counts the memory that it had before `exec`, so a small process starts the command.
STARTER = """
import os, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(status, usage.ru_maxrss)
"""


def agents(count):
    return [call("Agent", description="A job", prompt="You are a child.") for _ in range(count)]


def workflow(count):
    work = f"await parallel(Array.from({{length: {count}}}, () => () => agent('You are a child.')))"
    return [call("Workflow", script=f"export const meta = {{name: 'many', description: ''}}\n{work}")]


def model(opening, step, seconds):
    def answer(request):
        time.sleep(seconds)
        if request.results:
            return "Done."
        return step() if "You are a child." in request.text else opening

    return answer


def scratch_in(folder, api):
    (project := Path(folder, "project")).mkdir()
    (project / "a.txt").write_text("Some text.\n" * 200)
    return project, {"HOME": folder, "PATH": os.environ["PATH"], **api.env}


def measure(opening, children, seconds):
    """Seconds and peak MB of one run, in which each child reads a file, runs a command and reports."""
    with FakeApi() as api, tempfile.TemporaryDirectory() as folder:
        api.rules = None
        api.responder = model(opening, lambda: [call("Read", file_path="a.txt"), call("Bash", command="ls")], seconds)
        project, env = scratch_in(folder, api)
        command = [Path(sys.executable).with_name("reins"), "-p", "go", "--allowedTools=Workflow"]
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-IS", "-c", STARTER, *command], cwd=project, env=env, input=b"", capture_output=True
        )
        took = time.perf_counter() - began
        status, peak = map(int, done.stdout.split())
        assert status == 0, done.stderr
        assert sum("Some text." in request.text for request in api.requests) == children
    return took, peak / 1024


async def interrupt(count):
    """Milliseconds from Esc to the end of the turn, while each child runs a command."""
    with FakeApi() as api, tempfile.TemporaryDirectory() as folder:
        api.responder = model(agents(count), lambda: call("Bash", command="touch started.$$; sleep 60"), 0)
        project, env = scratch_in(folder, api)
        async with open_session(Options(cwd=project, environ=env, permission_mode="bypassPermissions")) as session:
            turn = asyncio.create_task(session.ask("go"))
            while len(list(project.glob("started.*"))) < count:
                await asyncio.sleep(0.05)
            began = time.perf_counter()
            session.interrupt()
            await turn
            return (time.perf_counter() - began) * 1000


def main():
    alone = None
    for count in (1, 20):
        times, peaks = zip(*(measure(agents(count), count, 1) for _ in range(RUNS)), strict=True)
        took = statistics.median(times)
        alone = alone or took
        print(f"{count:4} at once, 1 s a reply      {took:6.2f} s ({took / alone:.2f} of one), {max(peaks):.0f} MB")
    for count in (100, 1000):
        took, peak = measure(workflow(count), count, 0)
        print(f"{count:4} in a workflow, no delay   {took:6.2f} s, {peak:.0f} MB")
    for count in (1, 20):
        took = statistics.median(asyncio.run(interrupt(count)) for _ in range(RUNS))
        print(f"{count:4} stopped by Esc            {took:6.0f} ms")


if __name__ == "__main__":
    main()
