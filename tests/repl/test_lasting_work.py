"""What outlasts a turn, as the user sees it: background commands and the model's notes."""

import re

from tests.support.replies import call


def test_a_background_command_has_no_limit_but_its_own_which_is_named(api, start):
    server = call("Bash", command="sleep 60", run_in_background=True)
    limited = call("Bash", command="sleep 61", run_in_background=True, timeout=300)
    api.script([server, limited], "Started.")
    api.responder = lambda request: "Heard."
    terminal = start("--dangerously-skip-permissions")
    terminal.send("go")
    terminal.wait("Started.")
    terminal.wait("timed out after 0.3 s")
    assert "until it ends or is stopped" in api.result(server).text


def test_a_note_is_shown_and_asks_nothing(api, start):
    def remember(request):
        path = re.search(r"memory of this project is (\S+)", request.raw.decode())[1]
        return call("Write", file_path=path, content="Use pnpm.\n")

    api.script(remember, "Noted.")
    terminal = start()
    terminal.send("remember pnpm")
    terminal.wait_idle("Noted.")
    assert terminal.shows("Memory updated (/memory edits it):")
