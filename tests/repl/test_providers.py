"""Other providers in the REPL."""

import json

import pytest

from tests.repl.terminal import DOWN, ENTER
from tests.repl.test_preferences import saved, talk, write
from tests.support.fake_chat import FakeChat, refusal, reply


@pytest.fixture
def chat():
    with FakeChat() as chat:
        chat.settings = json.dumps({"providers": {"acme": {"url": chat.url, "models": ["big"]}}})
        yield chat


def test_the_provider_changes_in_the_middle_of_a_conversation(api, chat, start, home):
    write(home / ".reins/settings.json", chat.settings)
    api.script("From Claude.", "A side answer.", "Claude again.")
    chat.script(reply("From Acme.", reasoning="Hm."))
    terminal = start("--model", "fable")
    talk(terminal, "one", "From Claude.")
    terminal.send("/model")
    terminal.answer("acme/big", [DOWN, ENTER])
    terminal.wait_idle("now acme/big")
    assert saved(home)["model"] == "acme/big"
    talk(terminal, "two", "From Acme.")
    talk(terminal, "/model sonnet", "now claude-sonnet")
    talk(terminal, "/btw what was that?", "A side answer.")
    talk(terminal, "three", "Claude again.")
    assert "From Acme." in api.requests[-1].text


def test_a_providers_refusal_asks_for_no_key_to_claude(chat, start, home):
    write(home / ".reins/settings.json", chat.settings)
    chat.script(refusal("Incorrect API key", 401), "Hello.")
    terminal = start("--model", "acme/big", env={"ANTHROPIC_API_KEY": None})
    talk(terminal, "one", "Incorrect API key")
    talk(terminal, "two", "Hello.")
    terminal.send("/login")
    terminal.answer("Key: ", ["sk-ant-typed", ENTER])
    terminal.wait_idle("The key is stored.")
    talk(terminal, "/model sonnet", "now claude-sonnet")


def test_a_projects_provider_is_saved_for_that_project(chat, start, project):
    write(project / ".claude/settings.json", chat.settings)
    talk(start("--trust"), "/model acme/big", "Saved in")
    assert json.loads((project / ".claude/settings.local.json").read_text())["model"] == "acme/big"


def test_the_list_leaves_out_the_models_that_the_settings_rule_out(chat, start, home):
    write(home / ".reins/settings.json", chat.settings)
    terminal = start("--model", "haiku", "--settings", '{"zeroDataRetention": true}')
    terminal.send("/model")
    terminal.answer("acme/big", [DOWN, ENTER])
    terminal.wait_idle("now acme/big")
