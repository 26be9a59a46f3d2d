"""Large files and large output."""

from benchmarks.rig.clock import in_turns
from benchmarks.rig.fronts import every_front
from benchmarks.rig.programs import REINS
from benchmarks.rig.scratch import Scratch, source
from benchmarks.rig.table import Row, Target
from tests.support.replies import call

LINES_PER_MB = 50_000
MEMORY = Target(80)


def measure(options):
    for megabytes in options.sizes(100):
        yield from paging(megabytes)
        yield from flooding(megabytes)
    for megabytes in options.sizes(1):
        yield editing(megabytes)


def paging(megabytes):
    def pages(run):
        first = run.trip(call("Read", file_path="big.log", limit=100), expect="value_000099")
        last = call("Read", file_path="big.log", offset=megabytes * LINES_PER_MB - 99, limit=100)
        return first, run.trip(last, expect="value_049999"), run.peak_mb

    with Scratch() as scratch:
        with (scratch.project / "big.log").open("w") as log:
            log.writelines([source(LINES_PER_MB)] * megabytes)
        with every_front(scratch, '--settings={"shortenRepeats": false}') as runs:  # Each round checks the page.
            first, last, peaks = in_turns(3, pages, runs)
    yield Row(f"Read the first page of a {megabytes:,} MB log", first)
    yield Row("Read its last page", last)
    yield Row("Peak memory for that", peaks, "MB", target=MEMORY)


def flooding(megabytes):
    def flood(run):
        command = f"yes 'a line of output' | head -c {megabytes}000000"
        return run.trip(REINS.bash(command), expect="a line of output"), run.peak_mb

    with Scratch() as scratch, every_front(scratch) as runs:
        times, peaks = in_turns(1, flood, runs)
    yield Row(f"A command that prints {megabytes:,} MB", times)
    yield Row("Peak memory for that", peaks, "MB", target=MEMORY)


def editing(megabytes):
    """Each edit is a file's first, so it includes the backup."""
    content = source(megabytes * LINES_PER_MB)

    def edit(run):
        path = run.scratch.write(f"big_{run.request.time}.py", content)
        run.trip(call("Read", file_path=str(path), limit=100))
        took = run.trip(REINS.edit(path, "value_025000", "edited"))
        assert "edited" in path.read_text()
        path.unlink()
        return took

    with Scratch() as scratch, every_front(scratch) as runs:
        return Row(f"Edit a {megabytes} MB file", in_turns(5, edit, runs), target=Target(150))
