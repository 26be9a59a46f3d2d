"""Beside other agents, through `-p` unless the row says REPL."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.calls import TOOLS, long_turn, one_answer, round_trips
from benchmarks.rig.clock import in_turns
from benchmarks.rig.fronts import LAST_WORD, Headless, PromptedRepl, Repl
from benchmarks.rig.programs import PEERS, REINS, ClaudeCode
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target
from tests.support.replies import Reply

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "reins-bench")

ROUND_TRIP_TARGETS = {"Bash": 0.4, "Read": 0.3, "Edit": 0.75}
"""An edit is given more, because Reins waits until its bytes are on disk."""

STEP = """### Step {n}

The function below is **not** called yet, so `main` has to change before any of this takes effect.

1. Add it
2. Call it

```python
def step_{n}(items):
    return items[{n}:]
```

"""


def measure(options):
    programs = [REINS, *find(options)]

    def row(what, figures, unit, times, of=None):
        """The target is a share of one peer's figure: the best, unless `of` names another."""
        beside = {peer.name: [figure] for peer, figure in zip(programs[1:], figures[1:], strict=True)}
        of = of or min(beside, key=beside.get, default=None)
        return Row(what, figures[:1], unit, beside, Target(times=times, of=of) if of in beside else None)

    with ExitStack() as stack:
        homes = {program: stack.enter_context(Scratch()) for program in programs}

        def race(rounds, front, job, *arguments):
            return in_turns(rounds, lambda one: job(front(homes[one], program=one), *arguments), programs)

        times, peaks, contexts = race(9, Headless, one_answer)
        yield row("A whole run with one answer", times, "ms", 0.55, ClaudeCode.name)
        yield row("Peak memory for that", peaks, "MB", 0.25)
        yield row("Opening context", contexts, "KB", 0.2, ClaudeCode.name)
        times, _, _ = race(5, PromptedRepl, one_answer)
        yield row("REPL, launch to a first answer", times, "ms", 0.6, ClaudeCode.name)
        yield row("REPL, CPU to show a streamed answer of 11 KB", race(1, Repl, streaming_cpu), "ms", 0.75)
        for tool, times in zip(TOOLS, race(3, Headless, round_trips), strict=True):
            yield row(f"{tool} round trip", times, "ms", ROUND_TRIP_TARGETS[tool])
        times, peaks = race(1, Headless, long_turn, 400)
        yield row("Read round trip after 400 calls", times, "ms", 0.2)
        yield row("Peak memory for that", peaks, "MB", 0.25)


def streaming_cpu(run):
    answer = "".join(STEP.format(n=number) for number in range(60))
    with run:
        run.first_key()
        time.sleep(2)  # What is left of starting up does not count.
        before = run.cpu_ms
        run.press("\r")
        run.next_request()
        run.say(Reply(f"{answer}{LAST_WORD}\n", piece=16, pace=0.005))
        run.output.wait(LAST_WORD)
        return run.cpu_ms - before


def find(options):
    """The peers that a flag names or the cache holds."""
    paths = {peer: getattr(options, peer.flag) or _cached(peer) for peer in PEERS}
    return [peer(path) for peer, path in paths.items() if path]


def versions(options):
    """A sentence for each peer."""
    if options.names and not {"peers", "bill"} & set(options.names):
        return
    found = {type(peer): peer for peer in find(options)}
    with Scratch() as scratch:
        for peer in PEERS:
            if peer not in found:
                yield f"Without {peer.name}: give --{peer.flag} or --install-peers."
                continue
            asked = subprocess.run([found[peer].path, "--version"], env=scratch.env, capture_output=True, text=True)
            if asked.returncode:
                sys.exit(f"{peer.name} does not start (pi needs Node 22 or later):\n{asked.stderr[-600:]}")
            yield f"{peer.name} {next(word for word in asked.stdout.split() if word[0].isdigit())}."


def install():
    command = ["npm", "install", "--prefix", CACHE, "--ignore-scripts", "--no-audit", "--no-fund"]
    try:
        subprocess.run([*command, *(f"{peer.package}@latest" for peer in PEERS)], stdout=sys.stderr, check=True)
    except FileNotFoundError:
        sys.exit("--install-peers needs npm, with Node 22 or later.")
    except subprocess.CalledProcessError:
        sys.exit("npm could not install the peers, for the reason above.")


def _cached(peer):
    return min(CACHE.glob(f"node_modules/{peer.installed_at}"), default=None)
