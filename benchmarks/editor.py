"""Typing in the REPL."""

import time
from statistics import median

from benchmarks.rig.clock import in_turns
from benchmarks.rig.fronts import LAST_WORD, Repl
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row
from tests.support.replies import Reply

CLEAR = "\x15"


def measure(options):
    with Scratch() as scratch:
        first_key, ready = in_turns(7, starting, [scratch])
        yield Row("Launch to the first key drawn", first_key)
        yield Row("Launch to the whole editor and an open session", ready)
        with Repl(scratch) as run:
            run.ready()
            yield Row("A key to its echo, at rest", [typing(run)])
            for kilobytes in options.sizes(10):
                yield Row(f"A key, while a {kilobytes} KB code block streams", [during_code(run, kilobytes)])
            count = options.sizes(100)[-1]
            yield Row(f"A key, after {count:,} calls", [after_calls(run, count)])
    for count in options.sizes(10_000):
        yield from mentioning(count)


def starting(scratch, *flags):
    with Repl(scratch, *flags) as run:
        return run.first_key(), run.ready()


def typing(run):
    """Each letter is new, so that a redrawn draft is not taken for its echo."""
    times = []
    for letter in map(chr, range(0x430, 0x450)):
        times.append(run.press(letter, until=letter))
        time.sleep(0.02)
    run.press(CLEAR)
    return median(times)


def during_code(run, kilobytes):
    run.prompt()
    code = source(kilobytes * 50)
    run.say(Reply(f"```python\n{code}```\n\n{LAST_WORD}", piece=len(code) // 500, pace=0.005))
    run.output.wait(f"value_{kilobytes * 10:06}")
    took = typing(run)
    run.output.wait(LAST_WORD)
    time.sleep(0.2)
    return took


def after_calls(run, count):
    path = run.scratch.write("module.py", source(10))
    run.prompt()
    for _ in range(count):
        run.trip(REINS.read(path))
    run.finish()
    time.sleep(0.5)
    return typing(run)


def mentioning(count):
    def find(run, package):
        run.press(CLEAR)
        time.sleep(0.1)
        return run.press(f"@module_{package}_7.", until=f"package_{package}")

    with Scratch() as scratch:
        for number in range(count):
            scratch.write(f"package_{number // 100}/module_{number // 100}_{number % 100}.py", "")
        with Repl(scratch) as run:
            run.ready()
            first, *later = [find(run, package) for package in range(11, 99, 11)]
    yield Row(f"`@name` to its matches among {count:,} files, the first time", [first])
    yield Row("The same, later", [median(later)])
