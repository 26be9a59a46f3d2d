"""A running program, through one of three front ends, with the benchmark in the model's seat.

with Headless(scratch) as run:
    run.prompt()
    milliseconds = run.trip(call("Bash", command="echo hi"), expect="hi")
    run.finish()
"""

import json
import os
import pty
import select
import signal
import subprocess
import termios
import time
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty

from benchmarks.rig.clock import PATIENCE, cpu_ms, ms_since, peak_mb
from benchmarks.rig.model import Model
from benchmarks.rig.output import Output
from benchmarks.rig.programs import PROMPT, REINS
from tests.support.conversation import blocks, of_type
from tests.support.replies import Reply

LAST_WORD = "Ω"


class Run:
    def __init__(self, scratch, *flags, program=REINS):
        self.scratch, self.flags, self.program = scratch, flags, program
        self.request = None
        """The latest of the main conversation."""
        self._peak = 0

    def __enter__(self):
        with ExitStack() as cleanup:
            self.model = Model()
            cleanup.callback(self.model.stop)
            self._start()
            cleanup.callback(self._stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    @property
    def cpu_ms(self):
        return cpu_ms(self.process.pid)

    @property
    def peak_mb(self):
        self._sample_memory()
        assert self._peak, f"{self.program.name} ended before its memory was measured"
        return self._peak

    def prompt(self):
        """Begin a turn. Gives the milliseconds from the launch to its first request."""
        self._send_prompt()
        return (self.next_request().time - self.launched) * 1000

    def next_request(self):
        for _ in range(PATIENCE):
            with suppress(Empty):
                self.request = self.model.requests.get(timeout=1)
                return self.request
            if self.process.poll() is not None:
                break
        raise AssertionError(f"{self.program.name} sent no request: {self.output.tail}")

    def say(self, reply):
        self.output.forget()
        self.model.replies.put(reply)

    def trip(self, *calls, expect=""):
        """Milliseconds from a reply with these calls to the request with their results, which must hold `expect`."""
        self.say(reply := Reply(*calls, piece=200))
        request = self.next_request()
        results = _results(request.body, [call["id"] for call in calls])
        assert len(results) == len(calls), f"{self.program.name} left a call unanswered"
        for result in results:
            assert not result.get("is_error") and expect in json.dumps(result), f"Expected {expect!r} in {result}"
        return (request.time - reply.left) * 1000

    def warm_up(self):
        """Begin a turn, and get past what a session does once: its first shell and its first snapshot."""
        self.prompt()
        self.trip(self.program.bash("touch warm"))

    def finish(self):
        """Let the model end the turn, and wait until the user has the answer."""
        self._sample_memory()  # A quick exit would leave nothing to measure.
        self.say(Reply(LAST_WORD))
        self._await_answer()

    def _sample_memory(self):
        """The peak goes with the process, so it is noted while that lives. Says whether it still does."""
        now = peak_mb(self.process.pid) if self.process.returncode is None else 0
        self._peak = max(self._peak, now)
        return now > 0

    def _launch(self, argv, **streams):
        env = self.scratch.env | {"ANTHROPIC_BASE_URL": self.model.url}
        self.launched = time.monotonic()
        self.process = subprocess.Popen([*argv, *self.flags], cwd=self.scratch.project, env=env, **streams)

    def _launch_on_pipes(self, argv, stdin):
        ours, theirs = os.pipe()
        self._launch(argv, stdin=stdin, stdout=theirs, stderr=theirs, bufsize=0, start_new_session=True)
        os.close(theirs)
        self.output = Output(ours)

    def _stop(self):
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.output.close()


class Headless(Run):
    """`-p`, which is one turn."""

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        self._await_exit()

    def _start(self):
        self._launch_on_pipes(self.program.headless_command(self.scratch, self.model.url), subprocess.DEVNULL)

    def _send_prompt(self):
        """It was on the command line."""

    def _await_answer(self):
        assert self._await_exit() == 0, self.output.tail

    def _await_exit(self):
        deadline = time.monotonic() + PATIENCE
        with open(os.pidfd_open(self.process.pid)) as ended:
            while self._sample_memory() and not select.select([ended], [], [], 0.002)[0]:
                assert time.monotonic() < deadline, f"{self.program.name} did not exit"
            select.select([ended], [], [], PATIENCE)
        return self.process.wait()


class Repl(Run):
    """On a pseudo-terminal of 120 by 40. No emulator reads it, since that would be slower than the program."""

    _is_ready = False

    def press(self, keys, until=None, forget=True):
        """Gives the milliseconds to the drawing of `until`."""
        if forget:
            self.output.forget()
        began = time.monotonic()
        os.write(self._terminal, keys.encode())
        if until:
            self.output.wait(until)
        return ms_since(began)

    def first_key(self):
        """Milliseconds from the launch until the program itself, and not the terminal, draws a typed key."""
        while not self.output.shows("ж", 0.004):
            assert ms_since(self.launched) < PATIENCE * 1000, self.output.tail
            if not termios.tcgetattr(self._terminal)[3] & termios.ECHO:
                os.write(self._terminal, "ж".encode())  # Again and again, since a program may drop early keys.
        return ms_since(self.launched)

    def ready(self):
        """Milliseconds from the launch until Reins has its whole editor and an open session."""
        self.output.wait("% context")
        self._is_ready = True
        return ms_since(self.launched)

    def interrupt(self):
        self.press("\x1b", until="Interrupted")

    def _start(self):
        self._terminal, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        argv = ["setsid", "--ctty", *self.program.command(self.scratch, self.model.url)]
        self._launch(argv, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.output = Output(self._terminal)

    def _send_prompt(self):
        if not self._is_ready:
            self.ready()
        self.press(f"{PROMPT}\r")

    def _await_answer(self):
        self.output.wait(LAST_WORD)


class PromptedRepl(Repl):
    """The REPL with its first prompt on the command line, which every program takes without a key being pressed."""

    def __init__(self, scratch, *flags, program=REINS):
        super().__init__(scratch, *flags, PROMPT, program=program)

    def _send_prompt(self):
        """It was on the command line."""


class Protocol(Run):
    """stream-json both ways, as the official client drives it."""

    def interrupt(self):
        self._control("interrupt")
        self._await_answer()

    def _start(self):
        formats = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        self._launch_on_pipes([*self.program.command(self.scratch, self.model.url), *formats], subprocess.PIPE)
        self._control("initialize")

    def _send_prompt(self):
        self._send(type="user", message={"role": "user", "content": PROMPT})

    def _await_answer(self):
        self.output.wait('"type":"result"')

    def _control(self, subtype):
        self._send(type="control_request", request_id=subtype, request={"subtype": subtype})

    def _send(self, **message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")


FRONTS = [Headless, Repl, Protocol]


@contextmanager
def every_front(scratch, *flags):
    """One run through each front end, all warm and waiting for the model."""
    with ExitStack() as stack:
        runs = [stack.enter_context(front(scratch, *flags)) for front in FRONTS]
        for run in runs:
            run.warm_up()
        yield runs


def _results(body, ids):
    if "input" in body:
        return [item for item in body["input"] if "output" in item and item.get("call_id") in ids]
    latest = [block for message in body["messages"][-len(ids) - 2 :] for block in blocks(message["content"])]
    return [result for result in of_type(latest, "tool_result") if result["tool_use_id"] in ids]
