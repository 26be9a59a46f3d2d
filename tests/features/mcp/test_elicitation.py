"""A server's questions, answered in the REPL, by a client and by hooks."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agent.features.mcp.elicitation import FrontEnd
from agent.features.mcp.form import Field
from tests.extensions.test_hooks import says, sh, specific
from tests.features.mcp.peers import flag
from tests.repl.terminal import ENTER, ESC, Terminal
from tests.support.replies import call

SCRIPT = str(Path(__file__).with_name("asking_server.py"))
MODERN = {"command": sys.executable, "args": [SCRIPT]}
# Without an answer to the probe, the client falls back to the handshake.
OLDER = {"command": "sh", "args": ["-c", 'read -r probe; exec "$0" "$1"', sys.executable, SCRIPT]}


def test_a_form_and_a_page_in_the_repl(api, project):
    book, pay, cancelled = call("mcp__ask__book"), call("mcp__ask__pay"), call("mcp__ask__book")
    api.script(book, pay, cancelled, "All done.")
    env = os.environ | api.env | {"BROWSER": "sh -c 'echo $0 > opened'"}
    terminal = Terminal("--allowedTools", "mcp__ask", "--mcp-config", flag(ask=MODERN), env=env)
    try:
        terminal.wait("% con")
        terminal.send("go")
        terminal.answer("Which table?", "y")
        terminal.answer("Seats", ["12", ENTER])
        terminal.answer("<= 9", ["4", ENTER])
        terminal.answer("Garden", "2")
        terminal.answer("keeps Ada", ENTER)
        terminal.answer("Send me offers", ENTER)
        terminal.answer("Send this to ask?", "1")
        terminal.answer("wants you to visit pay.test", "1")
        terminal.answer("Go on when", "1")
        terminal.answer("2. Decline", ESC)
        terminal.wait("All done.")
    finally:
        terminal.close()
    assert api.result(book).text == 'accept {"seats": 4, "place": "out", "name": "Ada"}'
    assert (api.result(pay).text, api.result(cancelled).text) == ("accept", "cancel null")
    assert (project / "opened").read_text() == "https://pay.test/1\n"


def test_a_client_answers_an_older_server(api):
    calls = [call(f"mcp__ask__{name}") for name in ("book", "pay", "locked")]
    api.script(*calls, "Done.")
    streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    argv = ["reins", "-p", *streams, "--allowedTools", "mcp__ask", "--mcp-config", flag(ask=OLDER)]
    seen = []
    with subprocess.Popen(argv, env=os.environ | api.env, stdin=-1, stdout=-1, text=True, bufsize=1) as run:
        print(json.dumps({"type": "user", "message": {"content": "go"}}), file=run.stdin)
        while (message := json.loads(run.stdout.readline()))["type"] != "result":
            seen.append(message.get("request", message))
            if message["type"] == "control_request":
                answer = {"action": "accept", "content": {"seats": 2}}
                response = {"subtype": "success", "request_id": message["request_id"], "response": answer}
                print(json.dumps({"type": "control_response", "response": response}), file=run.stdin)
    form, page, _ = (one for one in seen if one.get("subtype") == "elicitation")
    assert (form["mcp_server_name"], form["property_order"]) == ("ask", ["seats", "place", "name", "offers"])
    assert (page["mode"], page["url"], page["elicitation_id"]) == ("url", "https://pay.test/1", "visit-1")
    assert any(one.get("subtype") == "elicitation_complete" for one in seen)
    assert [api.result(one).text for one in calls] == ['accept {"seats": 2}', "accept", "open"]


def test_an_editor_answers(api, project):
    calls = [call("mcp__ask__book"), call("mcp__ask__pay")]
    api.script(*calls, "Done.")
    argv, asked = ["reins", "acp", "--allowedTools", "mcp__ask"], []
    with subprocess.Popen(argv, env=os.environ | api.env, stdin=-1, stdout=-1, text=True, bufsize=1) as run:

        def request(method, **params):
            print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=run.stdin)
            while (message := json.loads(run.stdout.readline())).get("id") != method:
                if message["method"] == "elicitation/create":
                    asked.append(message["params"]["mode"])
                    answer = {"action": "accept", "content": {"seats": 2}}
                    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answer}), file=run.stdin)
            return message["result"]

        request("initialize", protocolVersion=1, clientCapabilities={"elicitation": {"form": {}, "url": {}}})
        opened = request("session/new", cwd=str(project), mcpServers=[MODERN | {"name": "ask", "env": []}])
        request("session/prompt", sessionId=opened["sessionId"], prompt=[{"type": "text", "text": "go"}])
    assert asked == ["form", "url"]
    assert [api.result(one).text for one in calls] == ['accept {"seats": 2}', "accept"]


@pytest.mark.anyio
async def test_hooks_answer_and_overrule_and_a_slow_user_is_waited_for(app_of, home):
    settings = home / ".claude/settings.json"
    settings.parent.mkdir(exist_ok=True)

    async def slowly(question):
        await asyncio.sleep(2)
        return {"action": "accept", "content": {"seats": 1}}

    async def booked(**hooks):
        settings.write_text(json.dumps({"hooks": {event: [sh(command, "ask")] for event, command in hooks.items()}}))
        app.config.reload()
        return (await app.use("mcp__ask__book")).text

    front_end = FrontEnd()
    async with app_of({"ask": MODERN | {"timeout": 1500}}, front_end=front_end) as app:
        assert await booked() == "cancel null"
        filled = says(specific("Elicitation", action="accept", content={"seats": 3}))
        assert await booked(Elicitation=filled) == 'accept {"seats": 3}'
        assert await booked(Elicitation=filled, ElicitationResult="exit 2") == "decline null"
        assert await booked(Elicitation=says(specific("Elicitation", action="perhaps"))) == "cancel null"
        front_end.elicit = slowly
        changed = says(specific("ElicitationResult", content={"seats": 5}))
        assert await booked(ElicitationResult=changed) == 'accept {"seats": 5}'


@pytest.mark.parametrize(
    ("schema", "good", "value", "bad"),
    [
        ({"type": "number", "minimum": 0.5}, "1.5", 1.5, "0.1"),
        ({"type": "number"}, "-2", -2, "nan"),
        ({"type": "integer", "maximum": 2.5}, "2", 2, "two"),
        ({"type": "string", "minLength": 2}, "007", "007", "x"),
        ({"type": "string", "format": "date"}, "2027-02-28", "2027-02-28", "2027-02-30"),
        ({"format": "email"}, "a@b.test", "a@b.test", "a"),
    ],
)
def test_typed_values_are_checked(schema, good, value, bad):
    field = Field("x", schema, True)
    assert field.parse(good) == value
    with pytest.raises(ValueError, match=r"Expected|Invalid"):
        field.parse(bad)
