"""Subagents, each of which reads a file, runs a command and reports."""

import time

from benchmarks.rig.clock import in_turns, ms_since
from benchmarks.rig.fronts import FRONTS, Headless
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row, Target
from tests.support.replies import Reply, call

TASK, REPORT = "You are a child.", "The job is done."


def measure(options):
    with Scratch() as scratch:
        scratch.write("module.py", source(100))
        one, _ = in_turns(1, lambda front: side_by_side(front(scratch), 1), FRONTS)
        twenty, peaks = in_turns(1, lambda front: side_by_side(front(scratch), 20), FRONTS)
        what = "20 at once, with a model that takes 1 s a reply"
        yield Row(what, twenty, beside={"one": one}, target=Target(times=1.5, of="one"))
        yield Row("Peak memory for that", peaks, "MB", target=Target(100))
        for count in options.sizes(100):
            took, peak = workflow(scratch, count)
            yield Row(f"`-p`, a workflow of {count:,}, with a model that answers at once", [took])
            yield Row("Peak memory for that", [peak], "MB")


def delegate(count):
    return [call("Agent", description="A job", prompt=TASK) for _ in range(count)]


def serve_children(run, work, seconds=0):
    """Has each child make the calls of `work()` and then report. Gives a list that gathers their results."""
    results = []

    def answer(request):
        if TASK not in str(request.messages[0]):
            return None
        time.sleep(seconds)
        results.extend(request.results)
        return Reply(REPORT) if request.results else Reply(*work())

    run.model.aside = answer
    return results


def side_by_side(run, count):
    with run:
        run.warm_up()
        results = serve_children(run, _look_around, seconds=1)
        took = run.trip(*delegate(count), expect=REPORT)
        _check(results, count)
        return took, run.peak_mb


def workflow(scratch, count):
    script = f"""export const meta = {{name: 'many', description: 'Many jobs'}}
        await parallel(Array.from({{length: {count}}}, () => () => agent('{TASK}')))"""
    with Headless(scratch, "--allowedTools=Workflow") as run:
        run.warm_up()
        results = serve_children(run, _look_around)
        began = time.monotonic()
        run.trip(call("Workflow", script=script))
        run.say(Reply("It is running."))
        run.next_request()  # With the news that it has ended.
        took = ms_since(began)
        _check(results, count)
        return took, run.peak_mb


def _look_around():
    return [REINS.read("module.py"), REINS.bash("ls")]


def _check(results, count):
    assert sum(not result.is_error for result in results) == 2 * count, "Some subagents did not do their work"
