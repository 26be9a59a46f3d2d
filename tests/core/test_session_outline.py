import json
import random

import pytest

from agent.core.session_outline import git_branch_of, title_of
from agent.core.transcript import lines_from_end

pytestmark = pytest.mark.anyio


def said(role, content, **more):
    return {"type": role, "message": {"content": content}, **more}


def summary(leaf):
    return {"type": "summary", "summary": "A summary", "leafUuid": leaf}


FIX = said("user", "Fix\n the  bug", uuid="one")
REVIEW = (
    "<command-message>review</command-message>\n<command-name>/review</command-name><command-args>12</command-args>"
)


@pytest.mark.parametrize(
    ("lines", "title"),
    [
        ([said("user", "Go on!"), said("user", "notes", isMeta=True), FIX, said("user", "later")], "Fix the bug"),
        ([said("user", "go on"), said("assistant", "The tests pass now.")], "The tests pass now."),
        ([said("user", "/init"), said("assistant", "Written.")], "/init"),
        ([said("user", "<local-command-stdout>x"), said("user", REVIEW)], "/review 12"),
        ([said("user", "修复登录")], "修复登录"),
        ([summary("one"), FIX], "A summary"),
        ([summary("of another file"), FIX], "Fix the bug"),
        ([summary("one"), FIX, {"type": "ai-title", "aiTitle": "Made"}], "Made"),
        ([FIX, {"type": "custom-title", "customTitle": "Given"}, {"type": "ai-title", "aiTitle": "Made"}], "Given"),
        ([FIX, said("user", [], toolUseResult={"customTitle": "A page", "summary": "Its text"})], "Fix the bug"),
        ([[], {"type": "user", "message": 3}, said("user", "aside", isSidechain=True)], ""),
    ],
)
def test_titles(tmp_path, lines, title):
    path = tmp_path / "session.jsonl"
    path.write_text("\n".join(json.dumps(line, separators=(",", ":")) for line in lines))
    assert title_of(path) == title


def test_the_branch_is_that_of_the_last_message_however_long(tmp_path):
    path = tmp_path / "session.jsonl"
    last = said("user", "x" * 50_000, gitBranch="later", toolUseResult={"gitBranch": "a result's own"})
    lines = [FIX | {"gitBranch": "first"}, last, {"type": "last-prompt", "lastPrompt": "x"}]
    path.write_text("\n".join(map(json.dumps, lines)))
    assert git_branch_of(path) == "later"


def test_lines_come_back_whole_from_the_end(tmp_path):
    chance, path = random.Random(17), tmp_path / "lines"
    for _ in range(40):
        lines = [chance.randbytes(chance.choice([0, 3, 32_767, 32_768, 100_000])).hex().encode() for _ in range(5)]
        path.write_bytes(b"\n".join(lines))
        assert list(lines_from_end(path)) == lines[::-1]


async def test_a_session_without_a_stored_model_goes_on_with_that_of_its_last_reply(api, session_of):
    api.script("One.", "Two.")
    async with session_of(model="opus") as session:
        await session.ask("Think")
    path = session.file.path
    path.write_text("".join(line for line in path.read_text().splitlines(True) if '"kind":"model"' not in line))
    async with session_of(continue_latest=True) as session:
        await session.ask("More")
    assert api.requests[1].body["model"] == api.requests[0].body["model"]


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("opus", {"env": {"ANTHROPIC_MODEL": "haiku"}}, "haiku"),
        ("opus", {"settings": '{"model": "haiku"}'}, "opus"),
        ("opus", {"settings": '{"availableModels": ["sonnet"]}'}, "sonnet"),
        ("opusplan", {"permission_mode": "plan"}, "opus"),
        ("house-model", {}, "house-model"),
        ("house-model", {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}, "sonnet"),
        ("house-model", {"max_budget_usd": 1}, "sonnet"),
    ],
)
async def test_which_model_a_resume_has(api, session_of, first, later, expected):
    api.script("One.")
    async with session_of(model=first) as session:
        await session.ask("Think")
    async with session_of(continue_latest=True, **later) as session:
        assert expected in session.model.info.id
