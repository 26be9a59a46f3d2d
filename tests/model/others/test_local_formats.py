"""`--local` with either format, and with calls that are written as text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.model.assembly import UNPARSED, Assembly, text_of
from agent.model.others.events import call_started, extended, started, stopped
from agent.model.others.written_calls import _Reply
from tests.support.fake_chat import pieces, refusal, reply
from tests.support.replies import Response

SCHEMAS = {"Read": {"properties": {"file_path": {"type": "string"}, "limit": {"anyOf": [{"type": "integer"}]}}}}
READ = '{"name": "Read", "arguments": {"file_path": "a"}}'
ONE = [("Read", {"file_path": "a"})]
WRITE = json.dumps({"name": "Write", "arguments": {"file_path": "a.txt", "content": "hi"}})


def taken(text, size=3, stop_reason="end_turn", then=()):
    watched, assembly = _Reply(SCHEMAS), Assembly()
    events = [started(0, {"type": "text", "text": ""}), *(extended(0, "text", one) for one in pieces(text, size))]
    for event in [*events, stopped(0), *then, {"type": "message_delta", "delta": {"stop_reason": stop_reason}}]:
        for told in watched.feed(event):
            assembly.feed(told)
    content = assembly.message()["content"]
    return text_of(content), [(block["name"], block["input"]) for block in content[1:]]


@pytest.mark.parametrize("size", [1, 4, 1000])
@pytest.mark.parametrize(
    ("text", "words", "calls"),
    [
        (READ, "", ONE),
        ('{"name": "Read", "arguments": {"all": False}}', "", [("Read", {"all": False})]),
        (f"<tool_call>{json.loads(READ)}</tool_call>", "", ONE),
        (f"\n```json\n{READ}\n```\n", "", ONE),
        (f"[{READ}, {READ}]", "", ONE * 2),
        (f"{READ}\n{READ}", "", ONE * 2),
        (READ.replace("arguments", "parameters"), "", ONE),
        (json.dumps({"type": "function", "function": {"name": "Read", "arguments": '{"file_path": "a"}'}}), "", ONE),
        (f"I will look.\n<tool_call>\n{READ}\n</tool_call>\n<tool_call>{READ}", "I will look.\n", ONE * 2),
        (
            '<tool_call>{"name": "Nope", "arguments": {"a": "</tool_call>\n"}}</tool_call>',
            "",
            [("Nope", {"a": "</tool_call>\n"})],
        ),
        (
            "<tool_call>\n<function=Read>\n<parameter=file_path>\n12\n</parameter>\n<parameter=limit>\n5\n</parameter>\n"
            "</function>\n</tool_call>",
            "",
            [("Read", {"file_path": "12", "limit": 5})],
        ),
    ],
)
def test_what_is_plainly_a_call(text, words, calls, size):
    assert taken(text, size) == (words, calls)


@pytest.mark.parametrize("size", [1, 4, 1000])
@pytest.mark.parametrize(
    "text",
    [
        f"You could send {READ}",
        f"For example:\n```json\n{READ}\n```",
        f"{READ} is how it looks.",
        f"The file says:\n```\n<tool_call>{READ}</tool_call>",
        f"> <tool_call>{READ}</tool_call>",
        f"Write `<tool_call>{READ}</tool_call>`",
        f"<tool_call>{READ}</tool_call> would do it.",
        READ.replace("Read", "left-pad"),
        '{"name": "Read", "description": "Reads", "parameters": {}}',
        '{"name": "Read"}',
        f"[{READ}, 1]",
        "[]",
        "Ends in <tool",
    ],
)
def test_what_stays_text(text, size):
    assert taken(text, size) == (text, [])


@pytest.mark.parametrize(("name", "calls"), [("Edit", [*ONE, ("Edit", {"file_path": "a"})]), ("Read", ONE)])
def test_a_written_call_before_a_proper_one_keeps_its_place_and_runs_once(name, calls):
    proper = [call_started(1, "c", name), extended(1, "partial_json", '{"file_path":"a"}'), stopped(1)]
    assert taken(READ, stop_reason="tool_use", then=proper) == ("", calls)
    assert taken(READ, stop_reason="max_tokens", then=proper) == (READ, calls[-1:])


def test_a_reply_that_was_cut_off_stays_text():
    assert taken(READ, stop_reason="max_tokens") == (READ, [])


@pytest.mark.parametrize("arguments", ['{"file_path": "a"', '"file_path": "a"}', '"file_path": "a"', "}"])
def test_broken_json_in_tags_is_never_guessed_at(arguments):
    _, [(name, given)] = taken(f'<tool_call>{{"name": "Read", "arguments": {arguments}</tool_call>')
    assert (name, list(given)) == ("Read", [UNPARSED])


@given(
    st.lists(st.sampled_from(["<tool_call>", "</tool_call>", "<", "`", "```", "json", "{", "[", "}", " ", "\n", "a"])),
    st.integers(1, 9),
)
def test_no_text_is_lost(parts, size):
    assert taken(text := "".join(parts), size) == (text, [])


@pytest.fixture(params=["anthropic", "openai"])
def server(request, api, chat):
    api.rules = None
    return api if request.param == "anthropic" else chat


@pytest.mark.parametrize(("mode", "is_written"), [("acceptEdits", True), ("default", False)])
def test_a_written_call_runs_under_the_same_rules(server, reins, project, mode, is_written):
    server.script(f"<tool_call>{WRITE}</tool_call>", "Done.")
    done = reins("-p", "Write", "--local", server.url, "--model", "m", "--permission-mode", mode)
    assert done.stdout == "Done.\n", done.stderr
    assert (project / "a.txt").exists() == is_written
    assert b"<tool_call>" not in server.requests[1].raw
    assert not [sent for sent in server.traffic if {"authorization", "x-api-key"} & sent.headers.keys()]


def test_a_hosted_model_is_taken_at_its_word_unless_its_entry_says_otherwise(chat, provide, reins, project):
    flags = ("--model", "acme/m", "--permission-mode", "acceptEdits")
    chat.script(WRITE, WRITE, "Done.")
    assert reins("-p", "Write", *flags).stdout == f"{WRITE}\n"
    provide(acme=chat.entry | {"textCalls": True})
    assert reins("-p", "Write", *flags).stdout == "Done.\n"
    assert (project / "a.txt").read_text() == "hi"


@pytest.mark.parametrize(
    "answer",
    [Response({"detail": "Not Found"}, 404), Response({"error": "Unexpected endpoint or method. (POST /v1/messages)"})],
)
def test_the_format_is_found_out_once(chat, reins, answer):
    chat.route("POST", "/v1/messages", lambda request: answer)
    chat.script(reply("", ("c1", "Glob", {"pattern": "*"})), "Done.")
    assert reins("-p", "List", "--local", chat.url, "--model", "m").stdout == "Done.\n"
    assert [sent.path for sent in chat.traffic].count("/v1/messages") == 1


@pytest.mark.parametrize(("path", "env"), [("/v1/chat/completions", {}), ("", {"REINS_LOCAL_FORMAT": "openai"})])
def test_the_format_can_be_stated(chat, reins, path, env):
    chat.script("Hi")
    assert reins("-p", "Hi", "--local", chat.url + path, "--model", "m", env=env).stdout == "Hi\n"
    assert "/v1/messages" not in [sent.path for sent in chat.traffic]


def test_a_missing_model_is_named_in_either_format(server, reins):
    server.script(refusal("The model `m` does not exist", 404))
    done = reins("-p", "Hi", "--local", server.url, "--model", "m")
    assert "`m` does not exist" in done.stdout + done.stderr


@pytest.mark.parametrize("size", [1, 4, 500])
@pytest.mark.parametrize("form", ["{}", "<tool_call>{}</tool_call>"])
def test_a_call_after_reasoning_in_tags(form, size):
    thought = '<think>Perhaps <tool_call>{"name": "Read", "arguments": {}}</tool_call>?</think>'
    written = form.format('{"name": "Read", "arguments": {"file_path": "a"}}')
    assert taken(f"{thought}{written}", size) == (thought, [("Read", {"file_path": "a"})])
    assert taken(thought, size) == (thought, [])
