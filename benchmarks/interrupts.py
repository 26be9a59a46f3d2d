"""Stopping a turn, by SIGINT, Esc or an `interrupt` request."""

import time
from functools import partial

from benchmarks.agents import delegate, serve_children
from benchmarks.rig.clock import PATIENCE, in_turns, ms_since, timed
from benchmarks.rig.fronts import FRONTS
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target
from tests.support.replies import Hold, Reply

ENDLESS = "touch started.$$; sleep 60"


def measure(options):
    cases = {
        "A stalled stream": stall,
        "A command": partial(command, ENDLESS),
        "A command that ignores TERM": partial(command, f"trap '' TERM; {ENDLESS}"),
        **{f"{count} subagents, each in a command": partial(subagents, count) for count in options.sizes(2)},
    }
    for what, occupy in cases.items():
        yield Row(what, in_turns(3, partial(stopping, occupy), FRONTS), target=Target(100))


def stopping(occupy, front):
    with Scratch() as scratch, front(scratch) as run:
        run.warm_up()
        occupy(run)
        time.sleep(0.05)
        return timed(run.interrupt)


def stall(run):
    run.say(Reply("Some words", fault=(hold := Hold(at=4))))
    hold.wait()


def command(text, run):
    run.say(Reply(REINS.bash(text)))
    _await_commands(run, 1)


def subagents(count, run):
    serve_children(run, lambda: [REINS.bash(ENDLESS)])
    run.say(Reply(*delegate(count)))
    _await_commands(run, count)


def _await_commands(run, count):
    while len(list(run.scratch.project.glob("started.*"))) < count:
        assert ms_since(run.launched) < PATIENCE * 1000, run.output.tail
        time.sleep(0.02)
