"""Input past each limit, in a process whose memory and processor time are capped."""

import gzip
import json
import sys
from pathlib import Path

import pytest

from tests.support.replies import Reply, Response, call, search_result, server_call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")

CAPS = "ulimit -d 300000; ulimit -t 30"
"""300 MB and 30 s."""
GIGABYTE = 2**30


@pytest.fixture
def capped(start):
    def run(flags="-p go", feed="true"):
        process = start("sh", "-c", f"{CAPS}; {feed} | reins {flags}")
        out, err = process.communicate(timeout=90)
        assert "Traceback" not in err and "MemoryError" not in out + err, err
        return process.returncode, out + err

    return run


@pytest.fixture
def results(api, capped):
    """What the model is told of its calls."""

    def run(*calls, flags="--allowedTools=Bash,Edit"):
        api.script(Reply(*calls, piece=100_000), "Done.")
        assert capped(f"{flags} -p go")[0] == 0
        return [api.result(each).text for each in calls]

    return run


def huge(name, head=b""):
    with open(name, "wb") as file:
        file.write(head)
        file.truncate(GIGABYTE)
    return name


@pytest.mark.parametrize(
    ("flags", "feed", "limit"),
    [
        ("-p go", "yes", "10 MB"),
        ("--input-format=stream-json --output-format=stream-json", "cat /dev/zero", "32 MB"),
        ("--settings huge.json -p go", "true", "2 MB"),
    ],
)
def test_endless_input_is_refused(api, capped, flags, feed, limit):
    huge("huge.json")
    status, said = capped(flags, feed)
    assert status == 1 and limit in said and not api.requests


def test_a_prompt_just_under_the_limit_is_sent_whole(api, capped):
    api.rules = None
    api.script("Done.")
    assert capped("-p", "yes 123456789 | head -n 1000000") == (0, "Done.\n")
    assert api.requests[0].text.count("123456789") == 1_000_000


def test_huge_files_are_refused_but_text_is_paged(results):
    log = huge("big.log", b"a line of the log\n" * 20_000)
    edit = call("Edit", file_path=log, old_string="a", new_string="b")
    page, *refusals = results(
        call("Read", file_path=log), edit, *(call("Read", file_path=huge(n)) for n in ("a.png", "a.pdf", "a.ipynb"))
    )
    assert "PARTIAL view" in page and all("64 MB" in refusal for refusal in refusals)


def test_a_commands_saved_output_is_cut(results, home, full):
    (said,) = results(call("Bash", command=f"yes | head -c {GIGABYTE if full else 270_000_000}"))
    saved = max(home.rglob("*"), key=lambda path: path.stat().st_size)
    size = saved.stat().st_size
    saved.unlink()
    assert "256 MB" in said and len(said) < 30_000 and size <= 257 * 2**20


def test_grep_output_is_cut(results):
    Path("wide.txt").write_text(f"found {'x' * 20_000_000}\n" + "found it\n" * 2_000_000)
    (said,) = results(call("Grep", pattern="found", output_mode="content", head_limit=0))
    assert "30,000 characters" in said and len(said) < 31_000


def test_a_page_that_swells_or_redirects_for_ever_is_given_up(api, results):
    swelling = gzip.compress(bytes(2**24)) * 64
    api.route("GET", "/swells", lambda sent: Response(swelling, headers={"content-encoding": "gzip"}))
    api.route("GET", "/round", lambda sent: Response(status=302, headers={"location": "/round"}))
    calls = [call("WebFetch", url=f"{api.url}/{path}", prompt="Well?") for path in ("swells", "round")]
    swells, rounds = results(*calls, flags="'--allowedTools=WebFetch(domain:127.0.0.1)'")
    assert "10 MB" in swells and "10 redirects" in rounds


def test_a_page_that_never_comes_is_given_up(api, results, full):
    if not full:
        pytest.skip("takes a minute")
    api.route("GET", "/slow", lambda sent: Response(b"a start", headers={"content-length": "99"}))
    (said,) = results(
        call("WebFetch", url=f"{api.url}/slow", prompt="Well?"), flags="'--allowedTools=WebFetch(domain:127.0.0.1)'"
    )
    assert "60 seconds" in said


def test_a_command_too_big_to_analyse_is_not_allowed(results):
    long, deep = "echo a; " * 40_000, "echo " + "$(echo " * 5000 + ")" * 5000
    too_long, too_deep = results(
        call("Bash", command=long), call("Bash", command=deep), flags="'--allowedTools=Bash(echo *)'"
    )
    assert "256 KB" in too_long[:2000] and "64" in too_deep[:2000]


def test_endless_pauses_end_the_turn(api, capped):
    api.responder = lambda sent: Reply(
        used := server_call("web_search", query="q"), search_result(used), stop_reason="pause_turn"
    )
    status, said = capped(f"--settings '{json.dumps({'serverTools': {'web_search': {}}})}' -p go")
    assert status == 1 and "25 times" in said and len(api.requests) == 26
