"""Dollars of input for one bug hunt in the REPL, on Opus 5.5.

The work is the same for every program: find a fault in a copy of part of Python's library, mend it in three tries,
wait while the user reviews it, then tidy up. The cache is the tests' model of the API's, in real time.
"""

import shutil
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import peers
from benchmarks.rig.fronts import Repl
from benchmarks.rig.programs import REINS, ClaudeCode, Codex, Pi
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target
from tests.support.cache import PromptCache
from tests.support.replies import Reply

MODEL = "claude-opus-5-5"
CENTS_PER_MILLION = {"uncached": 400, "read": 20, "5m": 500, "1h": 800}
REVIEW_SECONDS = 360
PACKAGES = ("tomllib", "wsgiref")

CHECK = """\
from pathlib import Path

SETTINGS = Path("src/settings.py").read_text()
failed = [name for name in ("retries", "timeout", "workers") if f"{name} = 0" in SETTINGS]
for number in range(200):
    print(f"tests/test_parser.py::test_case[{number}] PASSED")
for name in failed:
    print(f"tests/test_settings.py::test_{name} FAILED")
print(f"{len(failed)} failed, {203 - len(failed)} passed")
"""


def measure(options):
    programs = [REINS, *(peer for peer in peers.find(options) if not isinstance(peer, Codex))]  # It has another API.
    pause = 0 if options.small else REVIEW_SECONDS
    with ThreadPoolExecutor(len(programs)) as pool:
        hunts, wholes = zip(*pool.map(lambda program: session(program, pause), programs), strict=True)

    def row(what, figures, times=None, of=""):
        beside = {peer.name: [figure] for peer, figure in zip(programs[1:], figures[1:], strict=True)}
        return Row(what, figures[:1], "cents", beside, Target(times=times, of=of) if pause and of in beside else None)

    yield row("Up to the review", hunts)
    yield row(f"The whole session, with a review of {pause} s", wholes, 0.5, ClaudeCode.name)
    yield row("The same", wholes, 0.6, Pi.name)


def session(program, pause):
    """Cents up to the review, and in all."""
    with Scratch() as scratch:
        for package in PACKAGES:
            original = Path(sysconfig.get_path("stdlib"), package)
            shutil.copytree(original, scratch.project / "src" / package, ignore=shutil.ignore_patterns("*.pyc"))
        scratch.write("src/settings.py", "retries = 0\ntimeout = 0\nworkers = 0\n")
        scratch.write("check.py", CHECK)
        scratch.commit()
        with BilledRepl(scratch, *([] if isinstance(program, Pi) else ["--model", MODEL]), program=program) as run:
            run.first_key()
            time.sleep(5)  # Until a peer takes a prompt.
            run.turn(hunt)
            before_review = run.cents
            time.sleep(pause)
            run.turn(tidy_up)
            return before_review, run.cents


def hunt(run):
    run.check("3 failed")
    run.shell("grep -rn 'def parse_' src", "parse_value")
    run.read("tomllib/_parser.py", "def parse_inline_table")
    run.read("tomllib/_re.py", "def match_to_number")
    run.read("wsgiref/handlers.py", "class BaseHandler")
    run.read("settings.py", "retries")
    for left, name in [(2, "retries"), (1, "timeout"), (0, "workers")]:
        run.edit("settings.py", f"{name} = 0", f"{name} = 3")
        run.check(f"{left} failed")
    run.edit("tomllib/_parser.py", "class Flags:", "class Flags:  # Per table.")
    run.read("tomllib/_parser.py", "Per table")
    run.shell("git diff", "workers = 3")


def tidy_up(run):
    run.read("wsgiref/headers.py", "class Headers")
    run.read("wsgiref/util.py", "def request_uri")
    run.edit("wsgiref/handlers.py", "class BaseHandler:", "class BaseHandler:  # For all servers.")
    run.read("wsgiref/handlers.py", "For all servers")
    run.read("wsgiref/simple_server.py", "def make_server")
    run.check("0 failed")
    run.shell("git diff --stat", "handlers.py")


class BilledRepl(Repl):
    def __enter__(self):
        super().__enter__()
        self._cache = PromptCache()
        self.model.aside = self._charge
        return self

    @property
    def cents(self):
        return sum(map(_cents, self._cache.usages))

    def turn(self, work):
        self.press("go")
        time.sleep(0.5)  # Or Enter would count as part of a paste.
        self.press("\r")
        self.next_request()
        work(self)
        self.finish()

    def say(self, reply):
        reply.usage |= self.request.usage
        super().say(reply)

    def shell(self, command, expect):
        self.trip(self.program.bash(command), expect=expect)

    def check(self, expect):
        self.shell("python3 check.py", expect)

    def read(self, name, expect):
        self.trip(self.program.read(self.scratch.project / "src" / name), expect=expect)

    def edit(self, name, old, new):
        path = self.scratch.project / "src" / name
        self.trip(self.program.edit(path, old, new))
        assert new in path.read_text()

    def _charge(self, request):
        request.usage = self._cache.usage(request.body)
        return (
            Reply(stop_reason="max_tokens", usage=request.usage | {"output_tokens": 0})
            if request.body["max_tokens"] <= 1
            else None
        )


def _cents(usage):
    tokens = {"uncached": usage["input_tokens"], "read": usage["cache_read_input_tokens"]}
    tokens |= {lifetime: usage["cache_creation"][f"ephemeral_{lifetime}_input_tokens"] for lifetime in ("5m", "1h")}
    return sum(count * CENTS_PER_MILLION[kind] for kind, count in tokens.items()) / 1e6
