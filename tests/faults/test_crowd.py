"""Many runs at once in one project."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.replies import call

CLIENT = ("--input-format=stream-json", "--output-format=stream-json", "--permission-prompt-tool=stdio")


def approve_and_save_a_rule(process, number):
    def send(**message):
        print(json.dumps(message), file=process.stdin, flush=True)

    send(type="user", message={"role": "user", "content": f"run-{number}"})
    for message in map(json.loads, process.stdout):
        if message["type"] == "control_request":
            rule = {"toolName": "Bash", "ruleContent": f"task{number} *"}
            update = {"type": "addRules", "rules": [rule], "behavior": "allow", "destination": "localSettings"}
            answer = {"behavior": "allow", "updatedPermissions": [update]}
            send(
                type="control_response",
                response={"subtype": "success", "request_id": message["request_id"], "response": answer},
            )
        elif message["type"] == "result":
            process.stdin.close()
            return message["result"]
    return process.stderr.read()


def records_of(home):
    return {
        path: [json.loads(line) for line in path.read_text().splitlines()]
        for path in home.glob(".reins/projects/*/*.jsonl")
    }


@pytest.mark.timeout(300)
def test_no_rule_file_or_session_is_lost(api, start, home, project, full):
    runs = 32 if full else 6
    everyone = threading.Barrier(runs)

    def model(sent):
        number = re.search(r"run-(\d+)", sent.text)[1]
        if sent.results:
            return f"done-{number}"
        everyone.wait(120)
        return [
            call("Write", file_path=f"{number}.txt", content=number),
            call("Bash", command=f"git init -q repo{number}"),
        ]

    def run(number):
        if number % 2:
            process = start("reins", "--permission-mode=acceptEdits", *CLIENT, stdin=subprocess.PIPE)
            answer = approve_and_save_a_rule(process, number)
        else:
            process = start("reins", "--allowedTools=Bash,Write", "-p", f"run-{number}")
            answer = process.stdout.read().strip()
        return answer, process.wait()

    api.responder = model
    with ThreadPoolExecutor(runs) as pool:
        assert list(pool.map(run, range(runs))) == [(f"done-{number}", 0) for number in range(runs)]
    saved = json.loads((project / ".claude/settings.local.json").read_text())["permissions"]["allow"]
    assert sorted(saved) == sorted(f"Bash(task{number} *)" for number in range(1, runs, 2))
    assert all((project / f"{n}.txt").read_text() == str(n) and (project / f"repo{n}").is_dir() for n in range(runs))
    answers = [re.findall(r"done-(\d+)", json.dumps(records)) for records in records_of(home).values()]
    assert sorted(answers) == sorted([str(number)] for number in range(runs))


@pytest.mark.timeout(300)
def test_runs_that_all_continue_one_session_never_share_its_file(api, start, reins, home, full):
    runs = 32 if full else 4
    api.responder = lambda sent: "answer to " + re.findall(r"run-\d+|opening", sent.text)[-1]
    reins("-p", "opening")
    processes = [start("reins", "--continue", "-p", f"run-{number}") for number in range(runs)]
    assert [process.communicate()[0] for process in processes] == [f"answer to run-{n}\n" for n in range(runs)]
    assert all("answer to opening" in sent.text for sent in api.requests[1:])
    stored = json.dumps(list(records_of(home).values()))
    assert all(f'"answer to run-{number}"' in stored for number in range(runs))
