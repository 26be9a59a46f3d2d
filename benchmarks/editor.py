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
TABLE_ROWS, DIFF_LINES = 20_000, 5_000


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
            for name, times in long_output(run):
                yield Row(f"A key, during {name}", [median(times)])
                yield Row("The same, the slowest key", [max(times)])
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


def long_output(run):
    """The time of every key that is typed from the reply's start until the last of it has been drawn."""
    table = "| Item | Count | Note |\n|---|--:|---|\n" + "".join(
        f"| item {number} | {number * 7} | a **few** words |\n" for number in range(TABLE_ROWS)
    )
    for way, pace in (("arriving at once", {"piece": len(table) * 2}), ("streamed", {"piece": 800, "pace": 0.002})):
        run.prompt()
        run.say(Reply(f"{table}\n{LAST_WORD}", **pace))
        yield f"a {TABLE_ROWS:,}-row table, {way}", typing_until(run, LAST_WORD)
    with Repl(run.scratch, "--verbose") as verbose:  # Or else only the diff's first rows are drawn.
        old = source(DIFF_LINES // 2)
        path = run.scratch.write("long.py", old)
        verbose.prompt()
        verbose.trip(REINS.read(path))
        verbose.say(Reply(REINS.edit(path, old, old.replace("value_", "amount_")), piece=1 << 20))
        verbose.model.replies.put(Reply(LAST_WORD))
        yield f"a {DIFF_LINES:,}-line diff", typing_until(verbose, LAST_WORD)


def typing_until(run, last):
    times = []
    for letter in map(chr, range(0x4E00, 0x9FFF)):
        times.append(run.press(f"{CLEAR}{letter}", until=letter, forget=False))
        if run.output.shows(last, 0.02):
            break
    run.press(CLEAR)
    time.sleep(0.2)
    return times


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
