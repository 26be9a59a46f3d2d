"""The events around a conversation: of folders, files, settings, models and the display. Also the Stop hook's cap."""

# ruff: noqa: F811

import asyncio
import json

import pytest

from agent import UserError
from agent.core.events import HookRan, Streamed
from tests.extensions.test_hooks import hooks, lines, says, sh, specific  # noqa: F401
from tests.support.replies import call

LOG = 'cat >> "$CLAUDE_PROJECT_DIR/log"'
FREELY = ("-p", "go", "--dangerously-skip-permissions")


def logged(project, *keys):
    return [tuple(json.loads(line).get(key) for key in keys) for line in lines(project / "log")]


def bash(command):
    return call("Bash", command=command)


def test_hooks_get_the_effort_in_force(api, reins, hooks, project):
    hooks(Stop=[sh(LOG)])
    api.script(*["Ok."] * 4)
    for flags in (["sonnet-5-6"], ["opus-5"], ["opus-5", "--effort", "low"], ["haiku-4-5"]):
        reins("-p", "go", "--model", f"claude-{flags[0]}", *flags[1:])
    assert logged(project, "effort") == [({"level": "medium"},), ({"level": "high"},), ({"level": "low"},), (None,)]


def test_a_call_resets_the_cap_on_stop_hooks(api, reins, hooks, project):
    hooks(Stop=[sh(f"{LOG}; exit 2")])
    api.script(*["No."] * 5, call("Glob", pattern="*"), *["No."] * 9)
    assert "still objects" in reins("-p", "go").stderr
    assert logged(project, "stop_hook_active") == [(False,)] + [(True,)] * 13
    api.script(*["No."] * 3)
    reins("-p", "go", env={"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"})
    assert len(lines(project / "log")) == 17


def test_the_environment_follows_the_folder_and_its_files(api, reins, hooks, project, put):
    put(project / "svc/.envrc", "export STAGE=first\n")
    load = sh(f'{LOG}; cat .envrc > "$CLAUDE_ENV_FILE" 2>/dev/null; true', ".envrc|.env")
    hooks(CwdChanged=[load], FileChanged=[load])
    inside, changed, outside = (bash("echo is-$STAGE.") for _ in range(3))
    api.script(
        bash("cd svc"), inside, bash("echo export STAGE=second > .envrc"), changed, bash("cd .."), outside, "Ok."
    )
    reins(*FREELY)
    assert [api.result(one).text.strip() for one in (inside, changed, outside)] == ["is-first.", "is-second.", "is-."]
    assert logged(project, "new_cwd", "file_path", "event") == [
        (str(project / "svc"), None, None),
        (None, str(project / "svc/.envrc"), "change"),
        (str(project), None, None),
    ]


def test_a_command_that_overwrites_its_exports_takes_earlier_ones_away(api, reins, hooks, project, put):
    put(project / ".envrc", "export A=top B=top")
    put(project / "svc/.envrc", "export B=svc C=svc")
    load = sh('cat .envrc > "$CLAUDE_ENV_FILE"')
    keep = sh('grep -q SessionStart && echo export KEPT=yes >> "$CLAUDE_ENV_FILE"; true')
    hooks(SessionStart=[load, keep], CwdChanged=[load, keep], FileChanged=[load | {"matcher": ".envrc"}])
    looks = [bash("echo $A/$B/$C/$KEPT") for _ in range(4)]
    api.script(looks[0], bash("cd svc"), looks[1], bash("echo export B=new > .envrc"), looks[2])
    api.script(bash("cd .."), looks[3], "Ok.")
    reins(*FREELY)
    seen = [api.result(look).text.strip() for look in looks]
    assert seen == ["top/top//yes", "/svc/svc/yes", "/new//yes", "top/top//yes"]


@pytest.mark.anyio
async def test_watch_paths_are_followed_between_turns(api, opened, hooks, project):
    path = project / "far/away.txt"
    hooks(SessionStart=[sh(says(specific("SessionStart", watchPaths=[str(path), 7])))], FileChanged=[sh(LOG)])
    async with opened() as app, asyncio.timeout(20):
        await app.hooks.before_turn()
        path.parent.mkdir()
        for count, change in enumerate((path.touch, path.unlink), 1):
            change()
            while len(lines(project / "log")) < count:
                await asyncio.sleep(0.05)
    assert logged(project, "event") == [("add",), ("unlink",)]


@pytest.mark.anyio
@pytest.mark.parametrize("status", [0, 2])
async def test_a_hook_reviews_changed_settings_and_skills(api, opened, hooks, home, project, put, status):
    hooks({"permissions": {"deny": ["Glob"]}}, ConfigChange=[sh(f"{LOG}; exit {status}")])
    async with opened() as app:
        await app.hooks.before_turn()
        put(home / ".claude/skills/new/SKILL.md", "---\ndescription: New\n---\nHello")
        put(home / ".claude/settings.json", {})
        app.config.refresh()
        assert app.config.policy.rules, "nothing counts before its review"
        api.script("Ok.")
        await app.session.ask("go")
        assert sorted(logged(project, "source")) == [("skills",), ("user_settings",)]
        assert bool(app.config.policy.rules) == ("new" not in app.skills.library.all) == bool(status)
        saved = {"type": "addRules", "behavior": "allow", "rules": [{"toolName": "Edit"}]}
        app.session.gate.apply([saved | {"destination": "userSettings"}])
        assert len(app.config.policy.rules) == 1 + bool(status)


def test_instruction_files_are_reported_with_their_cause(api, reins, hooks, project, put):
    put(project / "CLAUDE.md", "See @more.md")
    put(project / "more.md", "More")
    put(project / "sub/CLAUDE.local.md", "Nested")
    put(project / ".claude/rules/py.md", "---\npaths: ['**/*.py']\n---\nRule")
    code = str(put(project / "sub/a.py", "x"))
    hooks(InstructionsLoaded=[sh(LOG)])
    api.script(call("Read", file_path=code), "Ok.")
    reins("-p", "go")
    assert sorted(logged(project, "load_reason", "memory_type", "globs", "trigger_file_path", "parent_file_path")) == [
        ("include", "Project", None, None, str(project / "CLAUDE.md")),
        ("nested_traversal", "Local", None, code, None),
        ("path_glob_match", "Project", ["**/*.py"], code, None),
        ("session_start", "Project", None, None, None),
    ]


def test_setup_runs_only_on_request(api, reins, hooks, project):
    prepare = (
        f'{LOG}; echo export READY=yes > "$CLAUDE_ENV_FILE"; {says(specific("Setup", additionalContext="set-up"))}'
    )
    hooks(Setup=[sh(prepare)], SessionStart=[sh(LOG)])
    done = reins("--init-only", env={"ANTHROPIC_API_KEY": ""})
    assert (done.returncode, done.stdout, api.requests) == (0, "", [])
    api.script("Ok.", look := bash("echo $READY"), "Ok.")
    reins("-p", "go")
    reins(*FREELY, "--maintenance")
    assert logged(project, "trigger") == [("init",), (None,), (None,), ("maintenance",), (None,)]
    assert (api.result(look).text.strip(), "set-up" in api.requests[-1].text) == ("yes", True)


@pytest.mark.anyio
async def test_hooks_guard_and_follow_a_change_of_model(api, opened, hooks, project):
    asks = says(specific("PreModelSwitch", permissionDecision="ask"))
    hooks(
        PreModelSwitch=[sh("echo too-dear >&2; exit 2", ".*opus.*"), sh(asks, ".*haiku.*")],
        PostModelSwitch=[sh(f"{LOG}; echo be-brief")],
    )

    async def agree(question):
        return True

    async with opened(model="sonnet") as app:
        with pytest.raises(UserError, match="too-dear"):
            await app.session.switch_model("opus", "command", agree)
        with pytest.raises(UserError, match="confirmed"):
            await app.session.switch_model("haiku", "sdk")
        await app.session.switch_model("haiku", "picker", agree)
        api.script("Ok.")
        await app.session.ask("go")
    assert logged(project, "requested_model", "source", "to_model") == [
        ("haiku", "picker", api.requests[0].body["model"])
    ]
    assert "be-brief" in api.requests[0].text


HIDE = """python3 -c 'import json, sys
given = json.load(sys.stdin); print(json.dumps(given), file=open("log", "a"))
text = given["delta"].replace("secret", "***")
print(json.dumps({"hookSpecificOutput": {"hookEventName": "MessageDisplay", "displayContent": text}}))'"""


def test_a_script_sees_the_replaced_text_and_the_model_its_own(api, reins, hooks, project):
    hooks(MessageDisplay=[sh(HIDE)])
    api.script("one secret\ntwo", "Ok.")
    out = reins("-p", "go", "--output-format", "stream-json", "--verbose", "--include-partial-messages").stdout
    assert "secret" not in out.replace(str(project.parent), "")
    assert json.loads(out.splitlines()[-1])["result"] == "one ***\ntwo"
    assert logged(project, "index", "final", "delta") == [(0, True, "one secret\ntwo")]
    reins("-p", "more", "-c")
    assert "one secret" in api.requests[-1].text


@pytest.mark.anyio
async def test_a_watcher_gets_whole_lines_in_order(api, opened, hooks, project):
    hooks(MessageDisplay=[sh(HIDE)])
    api.script("a secret\n" * 20 + "the end")
    async with opened() as app:
        app.session.host.watches_output = True
        await app.session.ask("go")
    events = [one.event for one in app.session.host.events if isinstance(one, Streamed)]
    assert "".join(one.get("delta", {}).get("text", "") for one in events) == "a ***\n" * 20 + "the end"
    assert [one["type"] for one in events[-3:]] == ["content_block_stop", "message_delta", "message_stop"]
    *earlier, last = logged(project, "final", "delta")
    assert last[0]
    assert all(not final and delta.endswith("\n") for final, delta in earlier)


@pytest.mark.anyio
async def test_only_harmless_sequences_reach_the_terminal(api, opened, hooks):
    notify = "\x1b]777;notify;Reins;Done\a"
    hooks(Stop=[sh(says({"terminalSequence": text})) for text in (notify, "\x1b]52;c;eA==\a", notify + "\x1b[2J")])
    api.script("Ok.")
    async with opened() as app:
        await app.session.ask("go")
    assert "".join(one.terminal_sequence for one in app.session.host.events if isinstance(one, HookRan)) == notify
