"""With skills, hooks that never match, and 5 MCP servers."""

import sys
from pathlib import Path

from benchmarks.calls import one_answer
from benchmarks.rig.clock import in_turns
from benchmarks.rig.fronts import Headless, PromptedRepl, every_front
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row, Target
from tests.support.replies import call

SERVERS = [f"server{number}" for number in range(5)]
SERVER = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "tests/features/mcp/demo_server.py")]}
SKILL = "---\nname: {name}\ndescription: Use when: {when}\nallowed-tools: Read, Grep\n---\n{steps}"
READY, UNCHANGED = Target(times=1.2, of="bare"), Target(times=1.1, of="bare")


def measure(options):
    for skills in options.sizes(100):
        hooks, is_usual = skills // 5, skills == 100
        with Scratch() as bare, Scratch() as furnished:
            furnish(furnished, skills, hooks)
            for what, ours, without, target in [*starts(furnished, bare), *trips(furnished, bare)]:
                what = f"{skills:,} skills, {hooks} hooks: {what}"
                yield Row(what, ours, beside={"bare": without}, target=target if is_usual else None)


def furnish(scratch, skills, hooks):
    for name in (f"skill-{number}" for number in range(skills)):
        skill = SKILL.format(name=name, when="the task calls for it, " * 8, steps="One step of many.\n" * 200)
        scratch.write(scratch.home / f".claude/skills/{name}/SKILL.md", skill)
    groups = [
        {"matcher": matcher, "hooks": [{"type": "command", "command": f"exit 2 # {number}", **condition}]}
        for number in range(hooks // 4)
        for matcher, condition in [
            (f"Write|Tool{number}", {}),
            (f"mcp__other{number}__.*", {}),
            ("WebFetch", {}),
            ("Bash", {"if": f"Bash(deploy{number} *)"}),
        ]
    ]
    settings = {
        "hooks": {"PreToolUse": groups[: hooks // 2], "PostToolUse": groups[hooks // 2 :]},
        "permissions": {"allow": [f"mcp__{name}" for name in SERVERS]},
    }
    scratch.write(scratch.home / ".claude/settings.json", settings)
    scratch.write(scratch.home / ".claude.json", {"mcpServers": dict.fromkeys(SERVERS, SERVER)})


def starts(furnished, bare):
    def first_request(scratch):
        with Headless(scratch, "--strict-mcp-config") as run:  # `-p` would wait for the servers, and time them.
            return run.prompt()

    answer, _, _ = in_turns(7, lambda scratch: one_answer(PromptedRepl(scratch)), [furnished, bare])
    request = in_turns(7, first_request, [furnished, bare])
    yield "REPL, launch to a first answer", answer[:1], answer[1:], READY
    yield "`-p` without the servers, launch to the first request", request[:1], request[1:], None


def trips(furnished, bare):
    def both(run):
        return run.trip(REINS.read("module.py")), run.trip(REINS.bash("echo hi"), expect="hi")

    for scratch in (furnished, bare):
        scratch.write("module.py", source(40))
    with every_front(furnished) as ours, every_front(bare) as without:
        for run in ours:
            assert b"skill-0" in run.request.raw, "The skills were not offered"
            run.trip(*(call(f"mcp__{name}__add", a=1, b=2) for name in SERVERS), expect="sum=3")
        for tool, times in zip(["Read", "Bash"], in_turns(60, both, [*ours, *without]), strict=True):
            yield f"{tool} round trip", times[: len(ours)], times[len(ours) :], UNCHANGED
