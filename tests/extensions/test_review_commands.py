"""The built-in prompts that review code."""

import pytest


@pytest.mark.parametrize(
    ("name", "words"), [("code-review", "`--fix`"), ("security-review", "attacker"), ("simplify", "keep what it does")]
)
def test_it_runs_in_a_script_and_gives_way_to_the_users_own(api, reins, put, home, name, words):
    api.script("1", "2")
    assert reins("-p", f"/{name} src/parser").stdout == "1\n"
    assert words in api.requests[0].text and api.requests[0].text.endswith("\n\nsrc/parser")
    put(home / f".claude/skills/{name}/SKILL.md", "My own way.")
    reins("-p", f"/{name}")
    assert "My own way." in api.requests[1].last_text and words not in api.requests[1].text
