"""The shell and its sandbox, as round trips."""

import json
import os

from benchmarks.rig.clock import in_turns
from benchmarks.rig.fronts import every_front
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target

# A sandbox that cannot start fails the benchmark, rather than leaving it to time an ordinary command.
SANDBOX = {"sandbox": {"enabled": True, "failIfUnavailable": True}, "permissions": {"deny": ["Read(.env)"]}}


def measure(options):
    for count in options.sizes(200):
        with Scratch() as scratch:
            functions = "".join(f"function_{number}() {{ {'echo a b c; ' * 40}}}\n" for number in range(count))
            scratch.write(scratch.home / ".bashrc", functions)
            with every_front(scratch) as runs:
                yield Row(f"`echo`, with {count:,} functions in `.bashrc`", in_turns(40, echo, runs))
    for count in options.sizes(200):
        with Scratch() as scratch:
            for name in [".env", *(f"{number % 50}/{number}/module.py" for number in range(count))]:
                scratch.write(name, "")
            with every_front(scratch, "--settings", json.dumps(SANDBOX)) as inside, every_front(scratch) as outside:
                figures = in_turns(40, lambda run: (echo(run), touch(run)), [*inside, *outside])
                commands = ["`echo`", f"`touch`, with {len(os.listdir('/tmp'))} entries in `/tmp`"]
        for command, times in zip(commands, figures, strict=True):
            what, beside = f"In the sandbox, {count:,} folders: {command}", {"outside": times[len(inside) :]}
            yield Row(what, times[: len(inside)], beside=beside, target=Target(15, of="outside"))


def echo(run):
    return run.trip(REINS.bash("echo hi"), expect="hi")


def touch(run):
    """A command that may write also waits for the guards on what others keep in /tmp."""
    return run.trip(REINS.bash("touch made"))
