"""Seeded damage to what our own parsers read: event streams, stream-json input, session files and front matter."""

import copy
import json
import random
import subprocess
from contextlib import suppress

import pytest

from agent import UserError
from agent.core.inbox import Prompt
from agent.definitions.front_matter import Document
from agent.headless.channel import parse_line
from agent.headless.client import message_from
from agent.model.body import EventParser
from agent.text import to_json
from tests.support.events import events, sse
from tests.support.replies import Reply, Response, call, citation, search_result, server_call, text, thinking

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(900)]

NO_RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "0"}
ODD = [
    None,
    True,
    -1,
    2**70,
    1.5,
    float("inf"),
    "",
    " ",
    "x",
    "\ud83d",
    "tool_use",
    "tool_result",
    [],
    [1],
    [{}],
    {},
    {"type": "text"},
]
JUNK = [
    b"\xff",
    b"\0",
    b"\n",
    b"\r\n",
    b'"',
    b"{",
    b"]",
    b"\\",
    b"\\ud83d",
    b":",
    b"\xef\xbb\xbf",
    b"[" * 3000,
    b"9" * 5000,
]


def with_odd_value(chance, value):
    """A copy in which one value, anywhere, is missing or of another kind."""
    value, places = copy.deepcopy(value), []
    pending = [value]
    for holder in pending:
        keys = holder if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        pending += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
    holder, key = chance.choice(places)
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD)
    return value


def with_odd_bytes(chance, data):
    at = chance.randrange(len(data))
    return data[:at] + chance.choice([b"", *JUNK]) + data[at + chance.choice([0, 1, 1, 20]) :]


def damaged(chance, values, encode):
    """The values in a row, with one of them changed, lost, repeated or moved."""
    parts, at, other = [encode(value) for value in values], chance.randrange(len(values)), chance.randrange(len(values))
    match chance.choice(["value", "value", "value", "bytes", "lost", "repeated", "moved"]):
        case "value":
            parts[at] = encode(with_odd_value(chance, values[at]))
        case "bytes":
            parts[at] = with_odd_bytes(chance, parts[at])
        case "lost":
            del parts[at]
        case "repeated":
            parts.insert(other, parts[at])
        case "moved":
            parts.insert(other, parts.pop(at))
    return b"".join(parts)


def line(value):
    return json.dumps(value).encode() + b"\n"


def rich_stream():
    search = server_call("web_search", query="q")
    content = [
        thinking("Hm."),
        search,
        search_result(search, "https://example.com"),
        text("é🙂", [citation("https://example.com")]),
    ]
    usage = {"server_tool_use": {"web_search_requests": 1}, "iterations": [{"type": "message", "input_tokens": 5}]}
    reply = Reply(*content, call("Read", file_path="a.txt"), usage=usage, container="container_1", piece=100)
    return events(reply, {"model": "claude-sonnet-5-6", "messages": []})


def test_a_stream_reads_the_same_wherever_it_is_cut(full):
    chance, sent = random.Random(1), rich_stream()
    for _ in range(5000 if full else 100):
        data, parser = b"".join(map(sse, sent)).replace(b"\n", chance.choice([b"\n", b"\r\n"])), EventParser()
        cuts = sorted(chance.sample(range(len(data)), chance.choice([1, 10, 300])))
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert [event for piece in pieces for event in parser.feed(piece)] == sent


async def test_a_damaged_stream_gives_an_answer_or_an_api_error(api, session_of, full):
    chance, sent = random.Random(2), [{"type": "ping"} | event for event in rich_stream()]
    api.rules, api.responder = None, lambda request: Reply("Fine.", llama=True)
    for _ in range(40 if full else 3):
        async with session_of(persist=False, env=NO_RETRIES) as session:
            for _ in range(50):
                data = damaged(chance, sent, lambda event: b"data: " + line(event) + b"\n")
                api.script(Response(data, headers={"content-type": "text/event-stream"}))
                report = await session.ask("go")
                assert report.ending in ("completed", "api_error"), (report.text, data)
        del api.requests[:], api.traffic[:]


async def test_a_damaged_session_file_still_resumes(api, session_of, project, full):
    (project / "a.txt").write_text("old")
    reads = [call("Read", file_path="a.txt"), call("ToolSearch", query="select:TaskStop")]
    api.script("One.", "Summary.", reads, "Two.")
    async with session_of(name="title") as session:
        await session.ask("one"), await session.compact(), await session.ask("two")
        session.history.drop()
        session.inbox.submit(Prompt("waiting"))
    path, chance = session.file.path, random.Random(3)
    header, *records = map(json.loads, path.read_text().splitlines())
    api.rules, api.responder = None, lambda request: Reply("Resumed.", llama=True)
    for _ in range(1500 if full else 100):
        path.write_bytes(line(header).replace(b": ", b":") + damaged(chance, records, line))
        async with session_of(resume=path.stem, env=NO_RETRIES) as session:
            assert (await session.ask("more")).text == "Resumed."
        del api.requests[:], api.traffic[:]


USER = {
    "type": "user",
    "uuid": "u",
    "message": {
        "role": "user",
        "content": [text("hi"), {"type": "image", "source": {"type": "base64", "data": "AAAA"}}],
    },
}
REQUESTS = [
    {
        "subtype": "initialize",
        "hooks": {"SessionEnd": [{"matcher": "never", "hookCallbackIds": ["a"], "timeout": 1}]},
        "skills": ["a"],
        "agents": {"a": {"description": "d", "prompt": "p"}},
    },
    {"subtype": "set_permission_mode", "mode": "plan"},
    {"subtype": "set_model", "model": "opus"},
    {"subtype": "rewind_files", "user_message_id": "u"},
    {"subtype": "stop_task", "task_id": "t"},
    {"subtype": "mcp_toggle", "serverName": "s", "enabled": True},
    {"subtype": "get_context_usage"},
]


def test_a_damaged_user_line_gives_a_prompt_or_a_clear_refusal(full):
    chance, taken = random.Random(4), 0
    for _ in range(20_000 if full else 500):
        with suppress(UserError):
            prompt = Prompt(message_from(parse_line(damaged(chance, [USER], line), 1)).message.content)
            taken += bool(to_json([prompt, prompt.text]))
    assert taken


def test_every_damaged_control_request_is_answered_and_the_run_goes_on(api, start, full):
    chance, count = random.Random(5), 3000 if full else 150
    requests = [with_odd_value(chance, chance.choice(REQUESTS)) for _ in range(count)]
    lines = [{"type": "control_request", "request_id": n, "request": request} for n, request in enumerate(requests)]
    lines += [{"type": "control_response", "response": odd} for odd in ODD]
    lines += [
        {"type": "control_request", "request_id": count, "request": REQUESTS[2]},
        USER | {"message": {"content": "hi"}},
    ]
    api.script("Still here.")
    process = start("reins", "--input-format=stream-json", "--output-format=stream-json", stdin=subprocess.PIPE)
    out, err = process.communicate(b"".join(map(line, lines)).decode())
    said = [json.loads(each) for each in out.splitlines()]
    assert sorted(each["response"]["request_id"] for each in said if each["type"] == "control_response") == [
        *range(count + 1)
    ]
    assert [each.get("result", each) for each in said if each["type"] == "result"] == [
        "Still here."
    ] and "Traceback" not in err, err[-900:]


FRONT_MATTER = b"""---
name: "deploy"
description: >-
  Use when: it's time # to go
tools: [Read, "Bash(git *, x)"]
paths:
  - 'a''b'
turns: 3
on: yes
hooks:
  Stop: &a
    - {hooks: [{type: command, when: 2027-01-04, n: !!int 0x1f}]}
  Other: *a
---
Body
"""


def test_damaged_front_matter_gives_values_or_a_clear_refusal(full):
    chance, bodies = random.Random(6), 0
    for _ in range(10_000 if full else 100):
        data = FRONT_MATTER
        for _ in range(chance.randint(1, 3)):
            data = with_odd_bytes(chance, data)
        with suppress(UserError):
            document = Document(data.decode(errors="replace"))
            bodies += document.body == "Body\n"
            for key in document.keys():  # noqa: SIM118
                for read in (document.text, document.items, document.flag, document.number):
                    with suppress(UserError):
                        read(key)
            document.value("hooks", dict)
    assert bodies
