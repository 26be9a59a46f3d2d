"""Resuming."""

import json
from uuid import uuid4

from benchmarks.editor import CLEAR
from benchmarks.rig.clock import in_turns, ms_since
from benchmarks.rig.fronts import FRONTS, LAST_WORD, Headless, Repl
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row, Target

PICKER = "Resume a conversation"
MOST_COPIES = 2000
"""Further sessions are hard links to these, as 20,000 would fill 2 GB."""


def measure(options):
    for count in options.sizes(500):
        yield resuming(count)
    for count in options.sizes(2000):
        yield from picking(count)


def resuming(count):
    def first_request(front, *flags):
        with front(scratch, *flags) as run:
            took = run.prompt()
            assert not flags or len(run.request.messages) > count, "The session did not come back whole"
            return took

    def both(front):
        return first_request(front), first_request(front, "--resume", path.stem)

    with Scratch() as scratch:
        path = stored_session(scratch, count)
        fresh, resumed = in_turns(5, both, FRONTS)
    what = f"Launch to the first request, with {count:,} messages resumed"
    return Row(what, resumed, beside={"fresh": fresh}, target=Target(300, of="fresh"))


def picking(count):
    def by_command():
        with Repl(scratch) as run:
            run.ready()
            run.press("/resume", until="resume")
            return run.press("\r", until=PICKER)

    def by_search():
        with Repl(scratch, "--resume") as run:
            run.output.wait("❯")
            return run.press("nowhere", until="Nothing matches")

    def by_key():
        with Repl(scratch, "--resume") as run:
            run.output.wait("❯")
            return max(run.press(f"{CLEAR}{letter}", until=letter) for letter in map(chr, range(0x430, 0x440)))

    def by_flag():
        with Repl(scratch, "--resume") as run:
            run.output.wait(PICKER)
            return ms_since(run.launched)

    with Scratch() as scratch:
        path = stored_session(scratch, 60)
        content = path.read_text()
        files = [path]
        for number in range(1, count):
            files.append(copy := path.with_stem(str(uuid4())))
            if number < MOST_COPIES:
                copy.write_text(content.replace(path.stem, copy.stem))
            else:
                copy.hardlink_to(files[number % MOST_COPIES])
        command, flag, search, key = in_turns(5, lambda job: job(), [by_command, by_flag, by_search, by_key])
    yield Row(f"REPL, `/resume` to the picker over {count:,} sessions", [command], target=Target(200))
    yield Row("REPL, launch with `--resume` to that picker", [flag])
    yield Row("REPL, a search of all that they say, for a word that none has", [search])
    yield Row("REPL, the slowest key while it searches", [key])


def stored_session(scratch, count):
    """Has Reins save one turn of four messages, and repeats that turn until the file holds `count` of them."""
    module = scratch.write("module.py", source(20))
    with Headless(scratch) as run:
        run.prompt()
        run.trip(read := REINS.read(module))
        run.finish()
    (path,) = scratch.home.glob(".reins/projects/*/*.jsonl")
    lines = path.read_text().splitlines()
    turn = [line for line in lines if json.loads(line)["type"] in ("user", "assistant")]
    parent = json.loads(turn[-1])["uuid"]
    answer = json.dumps("I read `module.py`, and it sets **twenty** values:\n\n- all alike\n- none used")[1:-1]
    with path.open("a") as file:
        for number in range(count // 4 - 1):
            for line in turn:
                record = json.loads(line.replace(read["id"], f"toolu_copy{number}").replace(LAST_WORD, answer))
                record |= {"parentUuid": parent, "uuid": (parent := str(uuid4()))}
                print(json.dumps(record, separators=(",", ":")), file=file)
        print(lines[-1], file=file)  # The summary that the picker shows.
    return path
