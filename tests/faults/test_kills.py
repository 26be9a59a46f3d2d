"""kill -9 at random moments of a run that reads, edits and runs commands."""

import random
import re
import signal
import threading
import time
import uuid

import pytest

from tests.support.replies import call

BODY = "".join(f"line {number} of a file that takes a while to write\n" for number in range(40_000))
FLAGS = ("--allowedTools=Bash,Edit", "-p")


class Worker:
    """A model that raises the version of one file for ever, until it is asked to check."""

    def __init__(self):
        self.begun = threading.Event()
        self.results = {}

    def __call__(self, sent):
        if "check-now" in sent.text:
            return "Resumed."
        self.results |= {result.id: result.text for result in sent.results}
        self.begun.set()
        version = sum(result.text.startswith("Edited") for result in sent.results)
        edit = call(
            "Edit", file_path="big.txt", old_string=f"version {version}\n", new_string=f"version {version + 1}\n"
        )
        return [
            call("Read", file_path="big.txt", limit=1),
            call("Glob", pattern="*.txt"),
            edit,
            call("Bash", command="pwd"),
        ]


@pytest.mark.timeout(900)
def test_every_killed_session_resumes_valid_and_no_file_is_half_written(api, start, reins, tmp_path, full):
    chance, early, edits, drafts = random.Random(9), 0, 0, 0
    for number in range(kills := 200 if full else 6):
        (project := tmp_path / str(number)).mkdir()
        (big := project / "big.txt").write_text(f"version 0\n{BODY}")
        worker = api.responder = Worker()
        session = str(uuid.uuid4())
        process = start("reins", "--session-id", session, *FLAGS, "first-words", cwd=project)
        if number % 5 != 4:  # Every fifth may still be starting.
            assert worker.begun.wait(30)
        time.sleep(chance.uniform(0, 0.3))
        process.kill()
        assert process.wait() == -signal.SIGKILL

        head, _, body = big.read_text().partition("\n")
        assert re.fullmatch(r"version \d+", head) and body == BODY
        done = reins("--continue", *FLAGS, "check-now", cwd=project)
        assert (done.returncode, done.stdout) == (0, "Resumed.\n"), done.stderr
        resumed = next(sent for sent in reversed(api.requests) if "check-now" in sent.text)
        assert worker.results.items() <= {result.id: result.text for result in resumed.results}.items()
        assert resumed.text.count("first-words") == 1 or not worker.begun.is_set()
        version, reported = int(head.split()[1]), sum(result.text.startswith("Edited") for result in resumed.results)
        assert version - reported in (0, 1), "only the edit in flight may be unreported"

        early, edits, drafts = (
            early + (not worker.begun.is_set()),
            edits + version,
            drafts + len([*project.glob(".reins-*")]),
        )
        big.unlink()
        del api.requests[:], api.traffic[:]
    print(f"{kills} kills, {early} before the first request; {edits} edits; {drafts} drafts left beside the file")
