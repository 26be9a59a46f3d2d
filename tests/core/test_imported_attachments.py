"""Resuming a conversation of Claude Code's keeps what it stored beside the messages."""

import json
import re

import pytest

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def attached(kind, **fields):
    return {"type": "attachment", "attachment": {"type": kind, **fields}}


def said(role, content, **fields):
    return {"type": role, "message": {"role": role, "content": content, **fields}}


def test_files_hook_context_and_queued_prompts_are_sent_again(api, reins, project):
    call = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": "x"}}
    lines = [
        (None, attached("hook_success", hookEvent="SessionStart", content="KEPT_start")),
        (0, said("user", "KEPT_prompt")),
        (1, attached("file", filename="a", content={"type": "text", "file": {"content": "KEPT_file"}})),
        (2, attached("file", filename="i", content={"type": "image", "file": {"base64": PIXEL, "type": "image/png"}})),
        (3, attached("skill_listing", content="LOST_their_skills") | {"rendered": [{"content": "LOST_too"}]}),
        (4, said("assistant", [call], id="m1")),
        (5, attached("hook_success", hookEvent="PreToolUse", content="LOST_plain", toolUseID="toolu_1")),
        (6, attached("hook_additional_context", content=["KEPT_side_branch"], toolUseID="toolu_1")),
        (5, said("user", [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "x"}])),
        (8, attached("hook_system_message", content="LOST_for_the_user", toolUseID="toolu_1")),
        (9, attached("hook_blocking_error", blockingError={"blockingError": "KEPT_block"}, toolUseID="toolu_1")),
        (10, attached("queued_command", prompt="KEPT_queued", commandMode="prompt")),
        (11, attached("file", filename="p", content={"type": "pdf", "file": {"base64": ""}})),
        (12, said("assistant", "Done.", id="m2")),
        (13, said("user", "LOST_rewound")),
        (14, attached("hook_additional_context", content=["LOST_rewound_context"], toolUseID="hook-1")),
        (13, said("user", "KEPT_last")),
        (16, attached("directory", path="sub", content="KEPT_trailing")),
    ]
    ids = {None: None} | {at: f"00000000-0000-4000-8000-{at:012}" for at in range(len(lines))}
    stored = "".join(
        json.dumps(line | {"uuid": ids[at], "parentUuid": ids[parent]}) + "\n"
        for at, (parent, line) in enumerate(lines)
    )
    (project / "theirs.jsonl").write_text(stored)
    api.script("Again.")
    assert reins("-p", "go on", "--resume", "theirs.jsonl").stdout == "Again.\n"
    sent = json.dumps(api.requests[-1].messages)
    assert re.findall(r"(?:KEPT|LOST)_\w+", sent) == re.findall(r"KEPT_\w+", stored)
    assert PIXEL in sent
    assert "application/pdf" not in sent


@pytest.mark.parametrize("goes_on_from", [None, "summary", "answer"])
@pytest.mark.parametrize(
    "kept",
    [
        {"preservedMessages": {"anchorUuid": "summary", "uuids": ["call", "result", "answer", "never stored"]}},
        {"preservedSegment": {"anchorUuid": "summary", "headUuid": "call", "tailUuid": "answer"}},
    ],
)
def test_the_messages_that_a_compaction_kept_follow_its_summary(api, reins, project, kept, goes_on_from):
    call = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": "M_call"}}
    lines = [
        ("prompt", None, said("user", "M_summarised")),
        ("call", "prompt", said("assistant", [call], id="m1")),
        ("result", "call", said("user", [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "M_result"}])),
        ("answer", "result", said("assistant", "M_answer", id="m2")),
        ("boundary", None, {"type": "system", "subtype": "compact_boundary", "compactMetadata": kept}),
        ("summary", "boundary", said("user", "M_summary")),
    ]
    expected = ["M_summary", "M_call", "M_result", "M_answer"]
    if goes_on_from:
        lines.append(("later", goes_on_from, said("user", "M_later")))
        expected.append("M_later")
    stored = (json.dumps(line | {"uuid": uuid, "parentUuid": parent}) + "\n" for uuid, parent, line in lines)
    (project / "theirs.jsonl").write_text("".join(stored))
    api.script("Again.")
    assert reins("-p", "go on", "--resume", "theirs.jsonl").stdout == "Again.\n"
    assert re.findall(r"M_[a-z]+", json.dumps(api.requests[-1].messages)) == expected
