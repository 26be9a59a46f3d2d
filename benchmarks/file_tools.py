"""Time the file and search tools from input to result, without a model: `python benchmarks/file_tools.py`.

Needs about 2 GB in the temporary folder.
"""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from permissions import Policy
from tools.base import Call
from tools.files.edit import Edit
from tools.files.read import Read
from tools.search.glob import Glob
from tools.search.grep import Grep
from tools.workspace import Workspace

SEARCHES = [
    (Grep, {"pattern": "needle"}, "-l needle"),
    (Grep, {"pattern": "needle", "output_mode": "content"}, "-n needle"),
    (Grep, {"pattern": "import"}, "-l import"),
    (Glob, {"pattern": "**/*.rs"}, "--files --no-ignore -g *.rs"),
    (Glob, {"pattern": "**/*.py"}, "--files --no-ignore -g *.py"),
    (Glob, {"pattern": "**/*.py"}, "--files --no-ignore -g *.py --sortr modified"),
]


class Forgetful:
    id = "benchmark"

    def __init__(self, folder):
        self.folder = folder

    def remember(self, kind, value):
        pass

    def recall(self, kind):
        return []


async def timed(workspace, kind, **input):
    tool, start = workspace.shared(kind), time.perf_counter()
    await tool.access(args := tool.parse(input))
    await tool.run(args, Call("id"))
    return (time.perf_counter() - start) * 1000


async def paging(workspace):
    with (workspace.root / "log").open("wb") as file:
        for _ in range(1024):
            file.write((b"x" * 63 + b"\n") * 16384)
    first, last = [await timed(workspace, Read, file_path="log", offset=n, limit=100) for n in (1, 16_777_000)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    print(f"1 GB log: first page {first:.0f} ms, last page {last:.0f} ms, peak memory {peak} MB")
    (workspace.root / "log").unlink()


async def editing(workspace, lines, rounds):
    reads, edits = [], []
    for number in range(rounds):
        path = workspace.root / f"{lines}-{number}"
        path.write_text("".join(f"value_{number:03}_{n:06} = 0\n" for n in range(lines)))
        reads.append(await timed(workspace, Read, file_path=str(path)))
        edits.append(await timed(workspace, Edit, file_path=str(path), old_string=f"{lines // 2:06}", new_string="x"))
    print(f"{path.stat().st_size:,} bytes: Read {median(reads):.2f} ms, Edit with its backup {median(edits):.2f} ms")


async def searching(workspace):
    workspace.cwd = tree = workspace.root / "tree"
    for number in range(2000):
        (folder := tree / f"{number // 50}/{number}").mkdir(parents=True)
        for n in range(50):
            rare = n == number % 20 == 0
            (folder / f"{n}.{'rs' if rare else 'py'}").write_text("import os\n" * 20 + "needle\n" * rare)
    for kind, input, arguments in SEARCHES:
        ours, bare = [], []
        for _ in range(7):
            ours.append(await timed(workspace, kind, **input))
            start = time.perf_counter()
            subprocess.run(["rg", "--hidden", *arguments.split(), "."], cwd=tree, capture_output=True, check=True)
            bare.append((time.perf_counter() - start) * 1000)
        print(f"100,000 files: {kind.name} {median(ours):.0f} ms, rg {arguments} {median(bare):.0f} ms")


async def main(root):
    env = {"PATH": os.environ["PATH"], "HOME": str(root)}
    workspace = Workspace(root, env, Policy(root=root, home=root), Forgetful(root / "session"))
    await paging(workspace)
    await editing(workspace, lines=200, rounds=200)
    await editing(workspace, lines=500_000, rounds=5)
    await searching(workspace)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch).resolve()))
