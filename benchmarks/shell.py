"""What the Bash tool adds to a command: `python benchmarks/shell.py`. Everything happens in a scratch folder."""

import asyncio
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from permissions import Policy, parse_rule
from tools.base import Call
from tools.shell.bash import Bash, BashInput
from tools.workspace import Workspace


def workspace_in(scratch, sandbox=False, functions=0, folders=0):
    home, project = Path(scratch, "home"), Path(scratch, "project")
    for folder in (home, project, *(project / f"{n % 50}/{n}" for n in range(folders))):
        folder.mkdir(parents=True)
    (project / ".env").touch()
    (home / ".bashrc").write_text("".join(f"f{n}() {{ {'echo a b c; ' * 40}}}\n" for n in range(functions)))
    policy = Policy([parse_rule("Read(.env)", "deny")], root=project, home=home, mode="auto" if sandbox else "default")
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    return Workspace(project, env, policy, SimpleNamespace(folder=home / "session"))


async def run(tool, command):
    started, args = time.perf_counter(), BashInput(command)
    assert (await tool.access(args)).sandboxed == (tool.workspace.policy.mode == "auto")
    assert not (await tool.run(args, Call("1"))).is_error
    return (time.perf_counter() - started) * 1000


async def echo(title, **options):
    with tempfile.TemporaryDirectory() as scratch:
        tool = Bash(workspace_in(scratch, **options))
        async with tool.workspace.cleanup:
            first, *rest = [await run(tool, "echo hi") for _ in range(201)]
    print(f"{title:40} {statistics.median(rest):6.1f} ms (first call {first:.0f} ms)")


async def flood():
    with tempfile.TemporaryDirectory() as scratch:
        tool = Bash(workspace_in(scratch))
        async with tool.workspace.cleanup:
            seconds = await run(tool, "yes | head -c 1000000000") / 1000
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{'1 GB of output':40} {seconds:6.1f} s, peak memory {peak:.0f} MB")
            stubborn = asyncio.create_task(run(tool, "trap '' TERM; sleep 60"))
            await asyncio.sleep(0.3)
            started = time.perf_counter()
            stubborn.cancel()
            await asyncio.wait([stubborn])
            print(f"{'cancel, with TERM ignored':40} {(time.perf_counter() - started) * 1000:6.1f} ms")


async def main():
    await flood()
    await echo("echo")
    await echo("echo, 1 MB of shell functions", functions=2000)
    await echo("echo in the sandbox", sandbox=True)
    await echo("echo in the sandbox, 2,000 folders", sandbox=True, folders=2000)


if __name__ == "__main__":
    asyncio.run(main())
