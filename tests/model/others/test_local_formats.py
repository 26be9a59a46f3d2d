"""`--local` with either format, and with calls that are written as text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.model.assembly import UNPARSED, Assembly, text_of
from agent.model.others.events import call_started, extended, started, stopped
from agent.model.others.reasoning import TaggedReasoning
from agent.model.others.written_calls import _Reply
from tests.support.fake_chat import pieces, refusal, reply
from tests.support.replies import Reply, Response, call

SCHEMAS = {"Read": {"properties": {"file_path": {"type": "string"}, "limit": {"anyOf": [{"type": "integer"}]}}}}
READ = '{"name": "Read", "arguments": {"file_path": "a"}}'
ONE = [("Read", {"file_path": "a"})]
WRITE = json.dumps({"name": "Write", "arguments": {"file_path": "a.txt", "content": "hi"}})


def filtered(text, size=3, stop_reason="end_turn", then=(), starts_inside=False):
    reasoning, watched, assembly = TaggedReasoning(starts_inside), _Reply(SCHEMAS), Assembly()
    events = [started(0, {"type": "text", "text": ""}), *(extended(0, "text", one) for one in pieces(text, size))]
    for event in [*events, stopped(0), *then, {"type": "message_delta", "delta": {"stop_reason": stop_reason}}]:
        for told in (told for one in reasoning.feed(event) for told in watched.feed(one)):
            assembly.feed(told)
    return assembly.message()["content"]


def taken(*given, **options):
    content = filtered(*given, **options)
    return text_of(content), [(block["name"], block["input"]) for block in content if block["type"] == "tool_use"]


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


@given(st.integers(1, 12), st.sampled_from(["<think>", "\n<think>\n", ""]), st.booleans())
def test_reasoning_in_tags_is_thinking_however_it_is_split(size, opening, starts_inside):
    answer = "<b>Yes</b>, <think> and </think> are tags"
    thought, said = filtered(f"{opening}Hm, a < b</think>\n\n{answer}", size, starts_inside=starts_inside)
    assert (thought.keys(), thought["thinking"]) == ({"type", "thinking", "signature"}, "Hm, a < b")
    assert said == {"type": "text", "text": answer}


@pytest.mark.parametrize("starts_inside", [False, True])
@pytest.mark.parametrize("size", [1, 4, 500])
@pytest.mark.parametrize("opening", ["<think>", ""])
@pytest.mark.parametrize("form", ["{}", "<tool_call>{}</tool_call>"])
def test_a_call_after_reasoning_in_tags(form, opening, size, starts_inside):
    thought = opening + 'Perhaps <tool_call>{"name": "Read", "arguments": {}}</tool_call>?\n</think>\n'
    assert taken(thought + form.format(READ), size, starts_inside=starts_inside) == ("", ONE)
    assert taken(thought, size, starts_inside=starts_inside) == ("", [])
    proper = [call_started(1, "c", "Read"), extended(1, "partial_json", '{"file_path":"a"}'), stopped(1)]
    assert taken(f"{thought}So.", size, "tool_use", proper, starts_inside) == ("So.", ONE)


@pytest.mark.parametrize("starts_inside", [False, True])
@pytest.mark.parametrize("size", [1, 500])
@pytest.mark.parametrize(
    "text",
    ["No tag", "It ends in </think> there", "Use `</think>`", "```\n</think>\n```", "A <think>b</think>c", "</thi"],
)
def test_an_answer_that_is_no_reasoning_stays_whole(text, size, starts_inside):
    assert filtered(text, size, starts_inside=starts_inside) == [{"type": "text", "text": text}]


def test_reasoning_without_an_opening_tag_streams_as_thinking_from_the_second_reply(server, reins, project):
    server.script(f"I should write.\n</think>\n\n{WRITE}", "It worked.\n</think>\n\nDone.")
    flags = ("--permission-mode", "acceptEdits", "--output-format", "stream-json", "--include-partial-messages")
    done = reins("-p", "Write", "--local", server.url, "--model", "m", *flags)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert (lines[-1]["result"], (project / "a.txt").read_text()) == ("Done.", "hi")
    deltas = [line["event"].get("delta", {}) for line in lines if line["type"] == "stream_event"]
    assert "".join(delta.get("thinking", "") for delta in deltas) == "It worked.\n"


@pytest.mark.parametrize("last", ["Two files.", ""])
def test_an_empty_reply_to_a_result_is_asked_for_again_and_then_fails(server, chat, reins, last):
    if server is chat:
        server.script(reply("", ("c1", "Glob", {"pattern": "*"})), reply(""), reply(last))
    else:
        server.script(call("Glob", pattern="*"), Reply(), Reply(last))
    done = reins("-p", "List", "--local", server.url, "--model", "m", "--output-format", "json")
    assert b"last reply was empty" in server.requests[-1].raw
    assert done.returncode == (0 if last else 1)
    assert (last or "empty reply twice") in json.loads(done.stdout)["result"]


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("flags", [(), ("--model", "m")])
def test_a_server_that_wants_a_key_is_answered_with_the_way_to_give_one(api, reins, status, flags):
    for method in ("GET", "POST"):
        api.route(method, ".*", lambda request: Response({"error": "Unauthorized"}, status))
    done = reins("-p", "Hi", "--local", api.url, *flags)
    assert done.returncode == 1
    assert "wants a key" in done.stderr and "keyVariable" in done.stderr
