import json
import os
import subprocess
import threading

import pytest

from agent import UserError
from tests.support.replies import Drop, Reply, citation, error, search_result, server_call, text, thinking

PROMPTS = ["one", "two", "three"]
ANSWERS = ["Re: one", "Re: two", "Re: three"]


def results(answers):
    return [answer["result"] for answer in answers]


def test_each_line_gets_its_result_in_order(api, batch, capsys):
    own_format = {"custom_id": "c", "params": {"max_tokens": 9, "messages": [{"role": "user", "content": "three"}]}}
    lines = ["one", {"id": 7, "prompt": "two", "model": "haiku", "system": "Own"}, own_format]
    status, answers = batch(lines, "--system-prompt", "Shared")
    assert (status, results(answers)) == (0, ANSWERS)
    assert [(answer["line"], answer["custom_id"]) for answer in answers] == [(1, None), (2, 7), (3, "c")]
    assert [sent.system for sent in api.requests] == ["Shared", "Own", "Shared"]
    assert (api.requests[1].body["model"], api.requests[2].body["max_tokens"]) == ("claude-haiku-5-5", 9)
    assert answers[0]["cost_usd"] == pytest.approx(0.0002)
    assert "0 of 3 done, 3 being processed" in capsys.readouterr().err


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(batch, codec):
    _, answers = batch('"één\u2028🙂"\r\n\r\n{"prompt": "half \\ud83d"}'.encode(codec))
    assert [(one["line"], one["result"]) for one in answers] == [(1, "Re: één\u2028🙂"), (3, "Re: half \ufffd")]


def test_a_paused_turn_is_resubmitted_alone(api, batch, batches):
    search = server_call("web_search", query="q")
    paused = Reply(thinking(), search, stop_reason="pause_turn", container="box")
    found = Reply(search_result(search, "https://a.example"), text("Found", [citation("https://a.example")]))
    api.script("Plain", paused, found)
    status, answers = batch(["one", "two"], "--server-tools", "web_search", "--advisor", "opus")
    assert (status, results(answers), [len(made) for made in batches.made]) == (0, ["Plain", "Found"], [2, 1])
    assert api.requests[2].tools == api.requests[1].tools and api.requests[2].body["container"] == "box"
    assert answers[1]["sources"] == [{"title": "A page", "url": "https://a.example"}]
    assert answers[1]["usage"]["output_tokens"] == 40


def test_endless_pauses_are_capped(api, batch, batches):
    batches.looks_to_end = 0
    api.responder = lambda request: Reply(server_call("web_search", query="q"), stop_reason="pause_turn")
    status, (answer,) = batch(["one"], "--server-tools", "web_search")
    assert (status, answer["status"], len(batches.made)) == (1, "paused", 26)


def test_failures_are_reported_and_not_resubmitted(api, batch):
    api.script(error(400, "Bad line"), error(504), Reply("I", stop_reason="refusal"), "Fine")
    for _ in range(2):
        status, answers = batch([*PROMPTS, "four"])
        assert (status, results(answers), len(api.requests)) == (1, ["", "", "", "Fine"], 4)
    assert [answer["status"] for answer in answers] == ["errored", "expired", "succeeded", "succeeded"]
    assert [answer["is_error"] for answer in answers] == [True, True, True, False]
    assert "Bad line" in answers[0]["error"]


@pytest.mark.parametrize(("limit", "value"), [("MOST_REQUESTS", 2), ("MOST_BYTES", 350)])
def test_a_large_file_is_split(batch, batches, monkeypatch, limit, value):
    monkeypatch.setattr(f"agent.batch.run.{limit}", value)
    assert results(batch(PROMPTS)[1]) == ANSWERS
    assert [len(made) for made in batches.made] == [2, 1]


@pytest.mark.parametrize(("arrived", "answer"), [(True, Drop()), (True, error(500)), (False, error(429))])
def test_a_submission_that_fails_is_made_exactly_once(api, batch, batches, arrived, answer):
    def fail(create):
        batches.on_create = lambda create: create()
        batches.add_foreign(3)
        if arrived:
            create()
        for size in (3, 1, 3):
            batches.add_foreign(size)
        return answer

    batches.add_foreign(3)
    batches.on_create = fail
    assert results(batch(PROMPTS)[1]) == ANSWERS
    assert len(api.requests) == 3


@pytest.mark.parametrize("then", ["appears late", "--resubmit", "an hour passes"])
def test_a_submission_in_doubt_is_not_repeated_unasked(api, batch, batches, monkeypatch, then):
    held = []
    batches.on_create = lambda create: held.append(create) or Drop()
    for _ in range(2):
        with pytest.raises(UserError, match="may yet appear"):
            batch(PROMPTS)
    assert len(held) == 1
    batches.on_create = lambda create: create()
    if then == "appears late":
        held[0]()
    elif then == "an hour passes":
        monkeypatch.setattr("agent.batch.run.SECONDS_IN_DOUBT", 0)
    assert results(batch(PROMPTS, *([then] if then == "--resubmit" else []))[1]) == ANSWERS
    assert len(batches.made) == 1


def test_a_record_from_before_submissions_had_a_time_carries_on(api, batch, batches, project):
    batch(PROMPTS)
    record = project / "in.results.jsonl.progress"
    begun = record.read_text().splitlines()[0]
    record.write_text(
        begun + '\n{"type":"Submission","mark":"ab","lines":[1,2,3],"newest_before":null,"batch_id":""}\n'
    )
    assert results(batch(PROMPTS)[1]) == ANSWERS


def test_claude_platform_on_aws_has_batches(api, batch, monkeypatch):
    env = {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1", "ANTHROPIC_AWS_BASE_URL": api.url, "ANTHROPIC_AWS_API_KEY": "own"}
    for name, value in (env | {"ANTHROPIC_AWS_WORKSPACE_ID": "wrkspc_1", "AWS_REGION": "us-east-1"}).items():
        monkeypatch.setenv(name, value)
    assert results(batch(PROMPTS)[1]) == ANSWERS
    sent = api.requests[0].headers
    assert (sent["authorization"], sent["anthropic-workspace-id"]) == ("Bearer own", "wrkspc_1")


@pytest.mark.parametrize("arguments", [["."], ["/"], [""], ["in.jsonl", "-o", "."], ["in.jsonl", "-o", "/"]])
def test_a_folder_in_place_of_a_file_is_one_line(api, reins, project, arguments):
    (project / "in.jsonl").write_text('"one"')
    done = reins("batch", *arguments)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1


def test_a_kill_between_a_submit_and_its_answer(api, batch, batches, project):
    arrived, killed = threading.Event(), threading.Event()

    def never_answer(create):
        create()
        arrived.set()
        killed.wait(20)
        return Drop()

    batches.on_create = never_answer
    (project / "in.jsonl").write_text("\n".join(map(json.dumps, PROMPTS)))
    with subprocess.Popen(["reins", "batch", "in.jsonl"]) as process:
        try:
            assert arrived.wait(60)
            with pytest.raises(UserError, match="another run"):
                batch(PROMPTS)
        finally:
            process.kill()
            killed.set()
    assert results(batch(PROMPTS)[1]) == ANSWERS
    assert len(batches.made) == 1


def test_a_kill_at_any_point_of_the_record_submits_nothing_twice(api, batch, batches, project):
    def respond(request):
        if request.messages[-1]["role"] == "assistant":
            return Reply(search_result(request.messages[-1]["content"][0]), "Re: two")
        paused = Reply(server_call("web_search", query="q"), stop_reason="pause_turn")
        return paused if request.last_text == "two" else f"Re: {request.last_text}"

    api.responder, batches.looks_to_end = respond, 1
    batch(PROMPTS, "--server-tools", "web_search")
    record, made = project / "in.results.jsonl.progress", list(batches.made)
    lines = record.read_bytes().splitlines(keepends=True)
    for kept in range(len(lines) + 1):
        begun = sum(b'"batch_id":""' in line for line in lines[:kept])
        answered = sum(b'"batch_id":"msg' in line for line in lines[:kept])
        for arrived in {begun, answered}:
            batches.made = made[:arrived]
            record.write_bytes(b"".join(lines[:kept]) + b"".join(lines[kept : kept + 1])[:-5])
            assert results(batch(PROMPTS, "--server-tools", "web_search", "--resubmit")[1]) == ANSWERS, kept
            assert [len(one) for one in batches.made] == [3, 1], kept


def test_after_a_refusal_the_same_command_carries_on(api, batch, batches):
    batches.on_create = lambda create: error(402, "No credit")
    with pytest.raises(UserError, match=r"No credit.*same command"):
        batch(["a typo"])
    batches.on_create = lambda create: create()
    assert results(batch(PROMPTS)[1]) == ANSWERS


def test_the_cost_is_that_of_the_model_that_answered(batch):
    before = batch(PROMPTS)
    os.environ["ANTHROPIC_MODEL"] = "opus"
    assert batch(PROMPTS) == before


def test_other_prompts_do_not_take_over_a_record(batch, project):
    batch(PROMPTS)
    for lines, flags in ((["other"], []), (PROMPTS, ["--model", "opus"])):
        with pytest.raises(UserError, match="other prompts or options"):
            batch(lines, *flags)
    with pytest.raises(UserError, match="exists already"):
        batch(PROMPTS, "--output", "in.jsonl")


@pytest.mark.parametrize(
    ("written", "flags", "words"),
    [
        (b"\n", [], "no prompts"),
        (b'"one"\nplain words', [], "in.jsonl:2:1: each line must be JSON"),
        (b'"one"\n"caf\xe9"', [], "in.jsonl:2: this is not UTF-8"),
        (b'{"promt": "one"}', [], "in.jsonl:1:.*promt"),
        (b'" "', [], "needs either"),
        (b"[1]", [], "in.jsonl:1"),
        (b'{"params": {"messages": "one"}}', [], "in.jsonl:1"),
        (b'{"prompt": "one", "params": {"tools": []}}', [], "params.tools"),
        (b'"one"', ["--poll", "0"], "--poll"),
        (b'"one"', ["--settings", '{"zeroDataRetention": true}'], "zeroDataRetention"),
        (b'"one"', ["--settings", '{"serverTools": {"web_fetch": {"allowed_domains": ["*.a"]}}}'], "allowed_domains"),
    ],
)
def test_bad_input_is_refused_before_any_request(api, batch, project, written, flags, words):
    with pytest.raises(UserError, match=words):
        batch(written, *flags)
    assert not api.traffic and os.listdir(project) == ["in.jsonl"]


def test_a_cloud_has_no_batches(batch):
    os.environ["CLAUDE_CODE_USE_FOUNDRY"] = "1"
    with pytest.raises(UserError, match="Microsoft Foundry has no Message Batches"):
        batch(PROMPTS)


def test_the_rules_hold_in_a_batch(api, batch, capsys):
    batch(["one"], "--server-tools", "web_search", "--settings", '{"permissions": {"deny": ["WebSearch"]}}')
    assert not api.requests[0].tools and "web_search is off" in capsys.readouterr().err
