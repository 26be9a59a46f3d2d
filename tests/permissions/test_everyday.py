"""Calls as coding models write them: those that must not prompt, and other spellings that a limit must still catch.

The verdicts in everyday.txt are model-labelled. A line is a command, or a tool's name and its input as JSON.
"""

import json
import re
from pathlib import Path

import pytest

from permissions import MODES, weakest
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


def test_thousands_of_commands_are_judged_and_far_more_are_refused(scene):
    assert scene.decide("-Bash(halt)", ":;" * 2000 + "halt") == "deny"
    verdict = scene.policy("+Bash , -Bash(halt)").decide("Bash", {"command": ":;" * 100_000})
    assert (verdict.decision, "more than 20,000 commands" in verdict.reason) == ("ask", True)


def test_the_weakest_mode_lets_the_least_run():
    assert [weakest(mode, "default") for mode in MODES] == [
        "default",
        "default",
        "plan",
        "dontAsk",
        "default",
        "default",
    ]
