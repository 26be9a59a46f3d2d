"""Calls as coding models write them: those that must not prompt, and other spellings that a limit must still catch.

The verdicts in everyday.txt are model-labelled. A line is a command, or a tool's name and its input as JSON.
"""

import json
import re
from pathlib import Path

import pytest

from tests.permissions.scene import table

CASES = table(Path(__file__).with_name("everyday.txt").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("rules", "call", "verdict"), CASES, ids=[call for _, call, _ in CASES])
def test_verdict(scene, rules, call, verdict):
    tool = re.fullmatch(r"([A-Z]\w+|mcp__\w+) (\{.*\})", call)
    assert scene.decide(rules, (tool[1], json.loads(tool[2])) if tool else call) == verdict


@pytest.mark.parametrize(
    ("rules", "known", "verdict"),
    [
        ("", {"harmless": True}, "allow"),
        ("?Skill", {"harmless": True}, "ask"),
        ("", {"harmless": True, "hook": "ask"}, "ask"),
        ("+Skill , @bypassPermissions", {"must_ask": "it is special"}, "ask"),
        ("+Skill , @dontAsk", {"must_ask": "it is special"}, "deny"),
        ("-Skill(ship)", {"must_ask": "it is special"}, "deny"),
    ],
)
def test_what_a_tool_knows_about_its_call_counts_below_the_limits(scene, rules, known, verdict):
    assert scene.decide(rules, ("Skill", {"skill": "ship"}), **known) == verdict
