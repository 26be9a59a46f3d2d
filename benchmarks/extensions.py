"""What 100 skills and 20 hooks that never match add to a run: `python -m benchmarks.extensions`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.repl import until_written
from tests.repl.terminal import Terminal
from tests.support.fake_api import FakeApi
from tests.support.replies import call

STARTS, TRIPS, CALLS = 40, 16, 40
CALLED = {"Read": {"file_path": "a.txt"}, "Bash": {"command": "true"}}


def furnish(home: Path) -> None:
    for number in range(100):
        path = home / f".claude/skills/skill-{number}/SKILL.md"
        path.parent.mkdir(parents=True)
        front = (
            f"name: skill-{number}\ndescription: Use when: {'the task calls for it, ' * 8}\nallowed-tools: Read, Grep"
        )
        path.write_text(f"---\n{front}\n---\n" + "One step of the instructions.\n" * 150)
    groups = [
        {"matcher": matcher, "hooks": [{"type": "command", "command": f"exit 2 # {number}", "if": rule}]}
        for number in range(5)
        for matcher, rule in [
            (f"Write|Tool{number}", None),
            (f"mcp__server{number}__.*", None),
            ("WebFetch", None),
            ("Bash", f"Bash(deploy{number} *)"),
        ]
    ]
    hooks = {"PreToolUse": groups[:10], "PostToolUse": groups[10:]}
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))


def environment(home: Path, api: FakeApi) -> dict[str, str]:
    return api.env | {"HOME": str(home), "PATH": os.environ["PATH"], "TERM": "xterm-256color", "LANG": "C.UTF-8"}


def headless(tool: str | None, home: Path, project: Path) -> list[float]:
    """The seconds to the first request or, given a tool, between later ones."""
    with FakeApi() as api:
        api.rules = None
        api.script(*(call(tool, **CALLED[tool]) for _ in range(CALLS if tool else 0)), "Done.")
        command = [str(Path(sys.executable).with_name("reins")), "-p", "go", "--allowedTools", "Bash"]
        began = time.monotonic()
        subprocess.run(command, env=environment(home, api), cwd=project, input=b"", capture_output=True, check=True)
        times = [request.time for request in api.requests]
    return [later - earlier for earlier, later in pairwise(times[1:] if tool else [began, *times])]


def repl(home: Path, project: Path) -> list[float]:
    with FakeApi() as api:
        began = time.monotonic()
        with closing(Terminal(env=environment(home, api), cwd=project)) as terminal:
            until_written(terminal, "% context")
            return [time.monotonic() - began]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bare, furnished, project = (Path(scratch, name) for name in ("bare", "furnished", "project"))
        for folder in (bare / ".claude", project):
            folder.mkdir(parents=True)
        (bare / ".claude/settings.json").write_text('{"env": {}}')
        (project / "a.txt").write_text("hello\n")
        furnish(furnished)
        for what, measure, rounds in (
            ("REPL ready", repl, STARTS),
            ("-p, to the first request", partial(headless, None), STARTS),
            *((f"{tool} round trip", partial(headless, tool), TRIPS) for tool in CALLED),
        ):
            times: dict[Path, list[float]] = {bare: [], furnished: []}
            for _ in range(rounds):
                for home, found in times.items():  # In turns, so that a busy machine slows both alike.
                    found += measure(home, project)
            without, with_them = (1000 * median(found) for found in times.values())
            print(f"{what}: {without:.2f} ms without, {with_them:.2f} ms with, ratio {with_them / without:.2f}")


if __name__ == "__main__":
    main()
