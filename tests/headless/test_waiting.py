import json
import os
import shutil
import socket
import subprocess
import sys

from tests.support.replies import call
from tools.shell.servers import WATCHERS

CEILING = "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"


def test_a_slow_pipe_is_waited_for_but_a_silent_socket_is_not(api, start, project):
    api.script("Socket.", "Pipe.")
    piped = start("-p", "Explain")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = [shutil.which("reins"), "-p", "go"]
        done = subprocess.run(
            argv, stdin=theirs, env=os.environ | api.env, cwd=project, capture_output=True, timeout=30
        )
    assert done.stdout == b"Socket.\n" and b"ignored" in done.stderr
    assert "waiting for standard input" in piped.stderr.readline()
    assert piped.communicate("late words", 30)[0] == "Pipe.\n"
    assert api.requests[1].last_text.endswith("Explain\nlate words")


def test_a_job_is_waited_for_but_a_server_is_not(api, reins):
    server = call("Bash", command=f"{sys.executable} -m http.server -b 127.0.0.1 0", run_in_background=True)
    api.script(server, call("Bash", command="sleep 6", run_in_background=True), "Started.", "Built.")
    done = reins("-p", "go", "--allowedTools=Bash", env={CEILING: "0"})
    assert (done.returncode, done.stdout) == (0, "Built.\n")
    assert "waiting for background work" in done.stderr and "http.server" in done.stderr.splitlines()[-1]


def test_a_job_that_is_killed_fails_the_run(api, reins):
    api.script(call("Bash", command="sleep 60", description="The build", run_in_background=True), "Started.")
    done = reins("-p", "go", "--allowedTools=Bash", "--output-format=json", env={CEILING: "200"})
    result = json.loads(done.stdout)
    assert done.returncode == 1 and result["is_error"] and result["result"] == "Started."
    assert "killed after 0.2 s" in done.stderr and "The build" in result["errors"][0]


def test_watchers_are_known_by_their_command():
    endless = ["npm run dev", "npx tsc --watch", "tail -n 5 -f a.log", "docker compose -f a.yml up", "yarn test:watch"]
    finite = ["npm run dev-build", "gh pr checks --watch", "tail -f log | grep -m1 ok", "docker compose up -d && make"]
    finite += ["jest --watchAll=false", "rm -f logs", "sleep 600"]
    assert [command for command in endless + finite if WATCHERS.search(command)] == endless
