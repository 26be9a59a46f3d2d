"""Claude Code's commands and flags work or are refused by name. None is paid for as a prompt."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from agent import UserError
from agent.cli import flags, refused
from agent.commands import LACKING, find_command

NO_KEY = {"ANTHROPIC_API_KEY": None}


@pytest.mark.parametrize("word", [*refused.COMMANDS, *flags.SUBCOMMANDS, *flags.SHORT_FORMS, "udpate"])
def test_a_command_word_is_a_prompt_only_when_that_is_plain(word):
    with pytest.raises(UserError, match=word):
        flags.parse(["--model", "opus", word])
    assert flags.parse(["--", word]).prompt == flags.parse(["-p", word]).prompt == word
    assert flags.parse([f"{word} the docs"]).prompt == f"{word} the docs"


@pytest.mark.parametrize("flag", refused.FLAGS)
def test_a_flag_that_is_lacking_is_named(flag):
    with pytest.raises(UserError, match=f"{flag} is not supported"):
        flags.parse(["-p", "go", f"{flag}=x"])


@pytest.mark.parametrize("words", ["update", "install latest", "agents --json", "stop 12ab", "auth login --sso"])
def test_a_refusal_makes_no_request(api, reins, words):
    done = reins(*words.split())
    assert done.returncode == 1 and words.split()[0].replace("auth", "--sso") in done.stderr and not api.requests


def test_the_advice_on_updating_names_the_distribution(reins):
    name = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["name"]
    assert re.findall(r"upgrade ([\w-]+)", reins("update").stderr) == [name, name]


@pytest.mark.parametrize("line", ["/fast on", "/reload-skills", "/install-github-app"])
def test_a_slash_command_that_reins_lacks_makes_no_request(api, reins, line):
    done = reins("-p", line)
    assert (done.returncode, api.requests) == (1, [])
    assert done.stdout.startswith(f"Reins has no {line.split()[0]}.")


def test_a_command_of_the_users_own_and_other_words_after_a_slash_reach_the_model(api, reins, home):
    (folder := home / ".claude/commands").mkdir(parents=True)
    (folder / "stats.md").write_text("Count the lines.")
    api.script("One.", "Two.")
    assert [reins("-p", line).stdout for line in ("/stats", "/app has a bug")] == ["One.\n", "Two.\n"]
    assert "Count the lines." in api.requests[0].last_text


@pytest.mark.anyio
async def test_no_command_that_reins_has_is_said_to_be_lacking(session_of):
    async with session_of() as session:
        assert [name for name in LACKING if find_command(name) or session.features.command(name)] == []


def test_a_key_is_stored_used_and_removed(api, reins, home):
    assert reins("auth", "status", env=NO_KEY).returncode == 1
    assert reins("login", stdin="not a key\n", env=NO_KEY).returncode == 1
    assert reins("login", stdin="/exit\n", env=NO_KEY).returncode == 1
    done = reins("login", stdin="sk-test\r\n", env=NO_KEY)
    assert done.returncode == 0 and "sk-test" not in done.stdout
    assert json.loads(reins("auth", "status", env=NO_KEY).stdout) == {"loggedIn": True, "authMethod": "stored key"}
    assert "ANTHROPIC_API_KEY" in reins("logout").stdout
    assert reins("auth", "status", "--text", env=NO_KEY).returncode == 1 and not api.requests


def test_help_lists_the_flags_that_were_not_given(reins):
    assert "--no-chrome" in reins("help").stdout and "--max-turns" in reins("-h").stdout


@pytest.mark.parametrize(("words", "env"), [(["--safe-mode"], {}), ([], {"CLAUDE_CODE_SAFE_MODE": "1"})])
def test_safe_mode_keeps_the_tools_and_the_rules_and_drops_the_rest(api, reins, home, project, words, env):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}
    (skill := home / ".claude/skills/welsh").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Speak Welsh\n---\nDo it.")
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks, "permissions": {"deny": ["Grep"]}}))
    (project / "CLAUDE.md").write_text("Speak Welsh.")
    api.script("Done.")
    done = reins("-p", "go", *words, env=env)
    assert (done.returncode, done.stderr) == (0, "") and not (project / "ran").exists()
    assert "Welsh" not in json.dumps(api.requests[0].body)
    assert {"Write", "Glob"} <= set(api.requests[0].tools) and "Grep" not in api.requests[0].tools
