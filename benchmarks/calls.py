"""Starting, and calling tools.

The comparison with peers uses these same measurements.
"""

import json
from statistics import median

from benchmarks.rig.clock import in_turns, ms_since
from benchmarks.rig.fronts import FRONTS, every_front
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row, Target
from tests.support.replies import Reply

TOOLS = ["Bash", "Read", "Edit"]


def measure(options):
    with Scratch() as scratch:
        times, peaks, _ = in_turns(5, lambda front: one_answer(front(scratch)), FRONTS)
        yield Row("Launch to a first answer", times)
        yield Row("Peak memory for that", peaks, "MB")
        for tool, times in zip(TOOLS, in_turns(2, lambda front: round_trips(front(scratch)), FRONTS), strict=True):
            yield Row(f"{tool} round trip", times)
        for count in options.sizes(100):
            times, peaks = in_turns(1, lambda front, count=count: long_turn(front(scratch), count), FRONTS)
            yield Row(f"Read round trip after {count:,} calls", times)
            yield Row("Peak memory for that", peaks, "MB")
        with every_front(scratch) as runs:
            one, ten = in_turns(1, lambda run: (slow_reads(run, 1), slow_reads(run, 10)), runs)
        yield Row("Ten reads of 1 s in one reply", ten, beside={"one": one}, target=Target(times=1.1, of="one"))
        with every_front(scratch) as runs:
            times, streams = in_turns(3, streamed_reads, runs)
        yield Row("A read of 1 s, first in a reply that streams for 1.5 s", times, beside={"without it": streams})


def one_answer(run):
    """Milliseconds and peak MB of a turn without calls, and the KB of context that it opens with."""
    with run:
        run.prompt()
        run.finish()
        return ms_since(run.launched), run.peak_mb, _context_kb(run.request.body)


def round_trips(run):
    """The median of 25 for each of TOOLS."""
    paths = [run.scratch.write(f"module_{number}.py", source(120)) for number in range(25)]
    with run:
        run.prompt()
        trips = [_use_each_tool(run, path) for path in paths]
        run.finish()
    return tuple(map(median, zip(*trips, strict=True)))


def long_turn(run, count):
    """The median round trip over the last tenth of `count` reads of 1.2 KB, and the peak MB."""
    paths = [run.scratch.write(f"part_{number}.py", source(40, f"part_{number:04}_value")) for number in range(count)]
    with run:
        run.prompt()
        trips = [run.trip(run.program.read(path), expect="value_000039") for path in paths]
        assert run.request.raw.count(b"value_000039") >= count, f"{run.program.name} did not send its whole history"
        run.finish()
        return median(trips[-count // 10 :]), run.peak_mb


def slow_reads(run, count):
    return run.trip(*(REINS.bash(f"sleep 1; head -1 module_{number}.py") for number in range(count)), expect="value")


def streamed_reads(run):
    """Milliseconds for a paced reply of ten reads whose first takes a second, and for one whose first takes none."""
    times = []
    for seconds in (1, 0):
        calls = [REINS.bash(f"sleep {seconds}; ls"), *(REINS.bash(f"ls module_{number}.py") for number in range(9))]
        run.say(reply := Reply(*calls, piece=8, pace=0.02))
        times.append((run.next_request().time - reply.left) * 1000)
    return tuple(times)


def _use_each_tool(run, path):
    program = run.program
    trips = (
        run.trip(program.bash("echo answer=$((6 * 7))"), expect="answer=42"),
        run.trip(program.read(path), expect="value_000119"),
        run.trip(program.edit(path, "value_000060 = 1234", "edited = True")),
    )
    assert "edited = True" in path.read_text(), f"{program.name} did not make the edit"
    return trips


def _context_kb(body):
    """A deferred tool is sent, but takes no room in the model's context."""
    context = [body[key] for key in ("system", "messages", "instructions", "input") if key in body]
    context += [tool for tool in body["tools"] if not tool.get("defer_loading")]
    return len(json.dumps(context, separators=(",", ":"))) / 1000
