"""Nothing is paid for twice: whatever happens in a conversation, each request extends the one before it."""

import json
import re
import subprocess
from itertools import pairwise

import pytest

from tests.support.replies import call

CLIENT = ("--input-format=stream-json", "--output-format=stream-json", "--allowedTools=Bash,Write,Skill")
MODES = ("plan", "acceptEdits", "default")
DEFERRED = ("NotebookEdit", "TaskStop", "WebFetch", "CronList")


def moves(turn):
    """The calls with which the model answers a turn's prompt."""
    return [
        [call("Read", file_path="sub/a.txt"), call("Grep", pattern="words")],
        [call("Bash", command=f"echo 'Rule {turn}.' >> CLAUDE.md")],
        [call("Skill", skill="tidy")],
        [call("Agent", description="Look", prompt="subagent-task", run_in_background=False)],
        [call("ToolSearch", query=f"select:{DEFERRED[turn // 7 % 4]}")],
        [call("Write", file_path=f"{turn}.txt", content="words")],
        [],
    ][turn % 7]


def model(sent):
    if found := re.search(r"turn-(\d+)", sent.last_text):
        return moves(int(found[1])) or "No tool needed."
    return call("Glob", pattern="*") if "subagent-task" in sent.last_text else "Done."


def converse(process, turns):
    for turn in turns:
        if turn % 4 == 3:
            request = {"subtype": "set_permission_mode", "mode": MODES[turn // 4 % 3]}
            print(json.dumps({"type": "control_request", "request_id": turn, "request": request}), file=process.stdin)
        words = f"/tidy turn-{turn}" if turn % 10 == 6 else f"turn-{turn}, see @sub/a.txt"
        print(json.dumps({"type": "user", "message": {"content": words}}), file=process.stdin, flush=True)
        result = next(said for said in map(json.loads, process.stdout) if said["type"] == "result")
        assert not result["is_error"], result
    process.communicate()


def cached_part(sent):
    """What the cache is keyed on, block by block. Deferred tools are no part of it."""
    tools = [tool for tool in sent.body["tools"] if not tool.get("defer_loading")]
    blocks = [(said["role"], block | {"cache_control": None}) for said in sent.messages for block in said["content"]]
    return [sent.body["model"], sent.body["thinking"], tools, sent.body["system"], *blocks]


@pytest.mark.timeout(600)
def test_each_request_extends_the_one_before(api, start, project, full):
    files = {
        "sub/a.txt": "words",
        "sub/CLAUDE.md": "Nested-rule.",
        ".claude/skills/tidy/SKILL.md": "---\ndescription: Tidy up.\n---\nSkill-body.",
    }
    for name, content in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content)
    turns, api.responder = 100 if full else 22, model
    converse(start("reins", *CLIENT, stdin=subprocess.PIPE), range(turns // 2))
    converse(start("reins", *CLIENT, "--continue", stdin=subprocess.PIPE), range(turns // 2, turns))

    main = [sent for sent in api.requests if "turn-0" in sent.text]
    for before, after in pairwise(map(cached_part, main)):
        assert after[: len(before)] == before and len(after) > len(before)
    assert all(words in main[-1].text for words in ("Plan mode is on", "Plan mode is off", "Skill-body", "Nested-rule"))
    assert len(main) < len(api.requests), "subagents ran"
    print(f"{turns} turns; {len(main)} of {len(api.requests)} requests; the first has {len(main[0].raw)} bytes")
