"""Choices that are remembered: settings, the model and the key."""

import json

import pytest

from tests.repl.terminal import DOWN, ENTER, ESC, pasted
from tests.support.fake_api import KEY
from tests.support.replies import call, error


def talk(terminal, prompt, answer):
    terminal.send(prompt)
    terminal.wait_idle(answer)


def saved(home):
    return json.loads((home / ".reins/settings.json").read_text())


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_the_model_and_its_effort_are_saved_and_slips_are_refused(api, start, home):
    api.script("Hello.")
    terminal = start()
    talk(terminal, "/model sonet", "There is no model sonet. Did you mean sonnet?")
    talk(terminal, "/model claude-opsu-5-6", "Did you mean opus?")
    talk(terminal, "/model opus 5", "There is no model opus 5.")
    assert not (home / ".reins/settings.json").exists()
    for name in ("team/sonnet-fast", "sonnet-4", "qwen3:8b"):
        talk(terminal, f"/model {name}", f"The model is now {name}.")
    talk(terminal, "/model opus", "now claude-opus")
    talk(terminal, "/effort low", "now low")
    terminal.send("/model")
    terminal.answer("s for this run only", [DOWN, "s"])
    terminal.wait_idle("now claude-sonnet")
    assert saved(home) == {"model": "opus", "effortLevel": "low"}
    talk(start(), "hi", "Hello.")
    body = api.requests[0].body
    assert (body["model"], body["output_config"]["effort"]) == ("claude-opus-5-6", "low")
    assert not (home / ".claude").exists()


def test_without_a_gateway_only_an_alias_or_an_id_is_a_model(start):
    terminal = start(env={"ANTHROPIC_BASE_URL": None})  # Commands alone open no connection.
    talk(terminal, "/model fastest", "There is no model fastest.")
    talk(terminal, "/model claude-next-9", "The model is now claude-next-9.")


def test_config_saves_and_names_what_overrides_it(start, home, project):
    write(home / ".reins/settings.json", '{"permissions": {"deny": ["Bash(rm *)"]}}')
    write(project / ".claude/settings.json", '{"autoCompactEnabled": true}')
    terminal = start(env={"ANTHROPIC_MODEL": "opus"})
    terminal.send("/config")
    terminal.answer("set in the project settings", ["compaction", ENTER])
    terminal.answer("2. false", "2")
    terminal.wait("The project settings override the saved value with true")
    terminal.answer("Esc to close", ESC)
    talk(terminal, "/config permissions.defaultMode=plan", "Permission mode is plan from the next start.")
    talk(terminal, "/config editorMode=nano", "Editor mode is one of normal, vim.")
    talk(terminal, "/config colour=red", "/config cannot set colour.")
    talk(terminal, "/config model=haiku", "ANTHROPIC_MODEL is set, and overrides")
    permissions = {"deny": ["Bash(rm *)"], "defaultMode": "plan"}
    assert saved(home) == {"permissions": permissions, "autoCompactEnabled": False, "model": "haiku"}
    assert "plan mode" in start().screen


def test_verbose_holds_at_once_and_in_later_runs_unless_a_view_mode_is_set(api, start, home):
    api.script(*[step for _ in range(3) for step in (call("Bash", command="seq 100 130"), "Counted.")])
    terminal = start()
    talk(terminal, "/config verbose=on", "Saved in")
    assert saved(home) == {"verbose": True}
    for run, is_whole in ((terminal, True), (start(), True), (start('--settings={"viewMode": "default"}'), False)):
        talk(run, "count", "Counted.")
        assert ("  115\n" in run.text) == is_whole


def test_nothing_is_saved_through_a_link_into_claude_codes_folder(start, home):
    write(theirs := home / ".claude/settings.json", "{}")
    (home / ".reins").mkdir(exist_ok=True)
    (home / ".reins/settings.json").symlink_to(theirs)
    talk(start(), "/vim", "Reins never writes in")
    assert theirs.read_text() == "{}"


def test_an_output_style_holds_at_once_and_a_projects_own_is_saved_for_it_alone(api, start, home, project):
    write(project / ".claude/output-styles/pirate.md", "Say arr.")
    api.script("Taught.", "Arr.")
    terminal = start("--trust")
    talk(terminal, "/output-style explanatory", "Output style is now Explanatory.")
    talk(terminal, "one", "Taught.")
    terminal.send("/output-style")
    terminal.answer("Say arr.", "4")
    terminal.wait_idle("now pirate")
    talk(terminal, "two", "Arr.")
    assert b"Teach as you work" in api.requests[0].raw and b"Say arr." in api.requests[1].raw
    assert saved(home) == {"outputStyle": "Explanatory"}
    assert json.loads((project / ".claude/settings.local.json").read_text()) == {"outputStyle": "pirate"}


def test_a_theme_shows_a_sample_and_is_saved(start, home):
    terminal = start(env={"COLORTERM": "truecolor", "NO_COLOR": None})
    talk(terminal, "/theme light", "Theme is now light.")
    assert terminal.cell('return "Hello').bg == "dffbe3" and saved(home) == {"theme": "light"}


def test_a_status_line_is_given_or_described_and_runs_only_once_approved(api, start, home, project):
    api.script("touch refused", "```sh\necho written-$((6 * 7))\n```")
    terminal = start()
    talk(terminal, "/statusline command echo given-$((1 + 1))", "given-2")
    terminal.send("/statusline a file")
    terminal.answer("touch refused", ENTER)
    terminal.wait_idle()
    terminal.send("/statusline the answer")
    terminal.answer("echo written", "y")
    terminal.wait("written-42")
    assert saved(home)["statusLine"] == {"type": "command", "command": "echo written-$((6 * 7))"}
    talk(terminal, "/statusline off", "The status line is off.")
    terminal.wait_gone("written-42")
    assert not (project / "refused").exists()


@pytest.mark.parametrize("transport", ["direct", "sdk"])
def test_a_rejected_key_asks_again_and_the_prompt_goes_on(api, start, home, transport):
    write(stored := home / ".reins/api-key", "sk-ant-old")
    api.script(error(401), error(401), "Welcome.")
    terminal = start("--settings", json.dumps({"transport": transport}), env={"ANTHROPIC_API_KEY": None})
    terminal.send("my question")
    terminal.answer("The key was rejected", ["sk-ant-wrong", ENTER])
    terminal.until(lambda: len(api.requests) == 2)
    terminal.answer("The key was rejected", [pasted(KEY + "\n"), ENTER])
    terminal.wait_idle("Welcome.")
    assert [request.headers["x-api-key"] for request in api.requests] == ["sk-ant-old", "sk-ant-wrong", KEY]
    assert api.requests[2].raw.count(b"my question") == 1
    assert (stored.read_text(), stored.stat().st_mode & 0o777) == (KEY, 0o600) and b"sk-ant" not in terminal.output


def test_a_key_that_stands_in_for_a_variable_is_not_stored(api, start, home):
    api.script(error(401), "Welcome.")
    terminal = start(env={"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": "old"})
    terminal.send("my question")
    terminal.answer("The key was rejected", ESC)
    terminal.wait_idle("Your prompt stays")
    terminal.send("/login")
    terminal.answer("Log in", ["new", ENTER])
    terminal.wait_idle("To keep it, change ANTHROPIC_AUTH_TOKEN.")
    talk(terminal, "again", "Welcome.")
    assert api.requests[1].headers["authorization"] == "Bearer new" and b"my question" in api.requests[1].raw
    assert not (home / ".reins/api-key").exists()


@pytest.mark.parametrize("damaged", ["", "“sk-ant-old”"])
def test_a_damaged_key_file_asks_again(api, start, home, damaged):
    write(home / ".reins/api-key", damaged)
    api.script("Welcome.")
    terminal = start("hello", env={"ANTHROPIC_API_KEY": None}, ready=False)
    terminal.answer("holds no usable key", [pasted(KEY), ENTER])
    terminal.wait_idle("Welcome.")


def test_after_logout_nothing_is_sent_without_a_new_key(api, start, home):
    write(stored := home / ".reins/api-key", "sk-ant-old")
    api.script("Back.")
    terminal = start(env={"ANTHROPIC_API_KEY": None})
    talk(terminal, "/logout", "Your next prompt asks for a key.")
    terminal.send("hello")
    terminal.answer("Reins needs a key", ESC)
    terminal.until(lambda: terminal.cursor_line == "› hello")
    assert not stored.exists() and not api.requests
    terminal.press(ENTER)
    terminal.answer("Reins needs a key", [KEY, ENTER])
    terminal.wait_idle("Back.")
    assert api.requests[0].headers["x-api-key"] == KEY
