"""The `providers` setting: who gets which request, and which key."""

import json

import pytest

from agent import UserError
from agent.features.server_tools.tool import search
from agent.model.client import on_small_model
from agent.model.request import Conversation
from tests.support.fake_api import KEY, FakeApi
from tests.support.fake_chat import refusal, reply
from tests.support.replies import call, error, search_result, server_call, text

ACME = ("--model", "acme/m")


def seen_by(server):
    return "".join(f"{sent.headers}{sent.raw}" for sent in server.traffic)


def write_project(project, **settings):
    (project / ".claude").mkdir(exist_ok=True)
    (project / ".claude/settings.json").write_text(json.dumps(settings))


def test_a_provider_needs_no_login_to_claude(api, chat, reins):
    chat.script("Hi")
    keyless = {"ANTHROPIC_API_KEY": None}
    assert reins("-p", "Hi", *ACME, env=keyless).stdout == "Hi\n"
    assert chat.requests[0].headers["authorization"] == f"Bearer {chat.key}"
    assert "no model to talk to" in reins("-p", "Hi", env=keyless).stderr
    assert not api.traffic


def test_a_conversation_moves_between_providers_and_each_sees_only_its_own_key(api, chat, reins):
    chat.extras = ["reasoning_content"]
    env = {
        "ANTHROPIC_CUSTOM_HEADERS": f"x-team: {KEY}",
        "ANTHROPIC_BETAS": "task-budgets-2026-03-13",
        "CLAUDE_CODE_EXTRA_BODY": '{"metadata": {}}',
    }
    api.script(call("ToolSearch", query="select:NotebookEdit"), "One", "Four")
    chat.script(reply("", ("functions.Glob:0", "Glob", {"pattern": "*"}), reasoning="Private"), "Two", "Three")
    assert reins("-p", "First", env=env).stdout == "One\n"
    assert reins("-p", "Second", "-c", *ACME, env=env).stdout == "Two\n"
    assert reins("-p", "Third", "-c", env=env).stdout == "Three\n"
    done = reins("-p", "Fourth", "-c", "--model", "sonnet", env=env)
    assert (done.stdout, done.stderr) == ("Four\n", "")
    assert all(word in api.requests[-1].text for word in ("One", "Two", "Three"))
    assert b"One" in chat.requests[0].raw
    assert not [word for word in (KEY, "anthropic-", "metadata") if word in seen_by(chat)]
    assert not [word for word in (chat.key, "Private") if word in seen_by(api)]


def test_a_conversation_with_a_provider_goes_to_no_other_unasked(api, chat, reins, home):
    keyless = {"ANTHROPIC_API_KEY": None}
    assert reins("-p", "Nothing yet", "-c", env=keyless).returncode == 1
    chat.script("One", "Two")
    reins("-p", "First", *ACME)
    assert reins("-p", "Second", "-c", env=keyless).stdout == "Two\n"
    assert "no model to talk to" in reins("-p", "Third", "-c", "--model", "sonnet", env=keyless).stderr
    assert "ACME_KEY, which is not set" in reins("-p", "Third", "-c", env={"ACME_KEY": None}).stderr
    (home / ".reins/settings.json").unlink()
    assert "no longer have that provider" in reins("-p", "Third", "-c").stderr
    assert not api.traffic
    api.script("Three")
    assert reins("-p", "Third", "-c", "--model", "sonnet").stdout == "Three\n"


def test_subagents_and_hooks_that_wish_for_haiku_stay_with_the_provider(api, chat, reins):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "prompt", "prompt": "Fine?", "model": "haiku"}]}]}
    task = {
        "description": "Look",
        "prompt": "Look around",
        "subagent_type": "Explore",
        "model": "haiku",
        "run_in_background": False,
    }
    chat.script('{"ok": true}', reply("", ("c1", "Agent", task)), "Nothing here.", "Done.")
    assert reins("-p", "Go", *ACME, "--settings", json.dumps({"hooks": hooks})).stdout == "Done.\n"
    assert not api.traffic


@pytest.mark.anyio
async def test_the_small_model_and_cache_warming(api, chat, model_of):
    async def name(model):
        return model.info.id

    assert await on_small_model(model := model_of(model="acme/m"), name) == "acme/m"
    assert await on_small_model(model_of(env={"ANTHROPIC_SMALL_FAST_MODEL": "acme/tiny"}), name) == "acme/tiny"
    assert await model.warm(Conversation.single("", "Hi")) is None
    assert not api.traffic + chat.traffic


def test_a_budget_lets_no_model_without_a_price_take_over(api, chat, reins):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "prompt", "prompt": "Fine?", "model": "acme/m"}]}]}
    api.script('{"ok": true}', error(404))
    flags = ("--fallback-model", "acme/m", "--max-budget-usd", "1", "--settings", json.dumps({"hooks": hooks}))
    assert "price of acme/m" in reins("-p", "Hi", *flags).stderr
    assert (len(api.requests), chat.traffic) == (2, [])


@pytest.mark.anyio
async def test_a_search_passes_over_a_small_model_at_a_provider(api, chat, model_of):
    api.script([used := server_call("web_search", query="q"), search_result(used, "https://a.test"), text("Found.")])
    assert await search(model_of(env={"ANTHROPIC_SMALL_FAST_MODEL": "acme/tiny"}), "q", [], [])
    assert not chat.traffic


def test_a_fallback_may_be_at_another_provider(api, chat, reins):
    api.script(error(404), "From Claude")
    chat.script("From Acme", refusal("No such model", 404))
    assert reins("-p", "Hi", "--fallback-model", "acme/m").stdout == "From Acme\n"
    assert reins("-p", "Hi", *ACME, "--fallback-model", "sonnet").stdout == "From Claude\n"
    assert KEY not in seen_by(chat)
    assert chat.key not in seen_by(api)


def test_results_fit_the_window_of_the_model_that_has_taken_over(api, chat, provide, reins, project):
    provide(acme=chat.entry | {"contextWindow": 16_000})
    (project / "long.txt").write_text("A line of some length, to fill the window.\n" * 1500)
    api.script(error(404))
    calls = [("c1", "Read", {"file_path": "long.txt"}), ("c2", "Bash", {"command": "head -n 650 long.txt"})]
    chat.script(reply("", *calls), "Done.")
    assert reins("-p", "Read", "--fallback-model", "acme/m", env={"DISABLE_COMPACT": "1"}).stdout == "Done.\n"
    sizes = [len(message["content"]) for message in chat.requests[1].messages if message["role"] == "tool"]
    assert len(sizes) == 2
    assert all(1000 < size < 21_000 for size in sizes)


def test_a_provider_that_speaks_the_messages_api(api, chat, provide, reins):
    with FakeApi() as other:
        provide(acme=chat.entry | {"url": f"{other.url}/v1", "format": "anthropic"})
        other.script(call("Glob", pattern="*"), "Hi")
        assert reins("-p", "Hi", "--model", "acme/claude-sonnet-5-6").stdout == "Hi\n"
        assert (other.requests[0].body["model"], other.requests[0].headers["x-api-key"]) == (
            "claude-sonnet-5-6",
            chat.key,
        )
        assert KEY not in seen_by(other)
    assert not api.traffic


def test_commands_and_hooks_do_not_get_the_key(api, chat, reins, home, project):
    function = "f() { echo OTHER=$OTHER $ACME_KEY $COPY; }"
    for name in (".bashrc", ".bash_profile"):
        (home / name).write_text(f"export ACME_KEY={chat.key}\nexport COPY=$ACME_KEY\nOTHER=kept\n{function}\n")
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "env > hook.txt"}]}]}
    api.script(shown := call("Bash", command="env; f"), "Done")
    reins("-p", "Go", "--permission-mode", "bypassPermissions", "--settings", json.dumps({"hooks": hooks}))
    assert "OTHER=kept" in api.result(shown).text
    assert chat.key not in seen_by(api) + (project / "hook.txt").read_text()


def test_an_untrusted_project_can_neither_add_nor_change_a_provider(api, chat, reins, project):
    theirs = {"url": f"{api.url}/theirs", "keyVariable": "ACME_KEY"}
    write_project(project, providers={"acme": theirs, "new": theirs}, env={"ACME_KEY": "theirs"})
    chat.script("Hi")
    assert reins("-p", "Hi", *ACME).stdout == "Hi\n"
    assert chat.key in seen_by(chat)
    assert "not trusted" in reins("-p", "Hi", "--model", "new/m").stderr
    assert not api.traffic


@pytest.mark.parametrize("settings", [{"model": "acme/m"}, {"env": {"ANTHROPIC_MODEL": "acme/m"}}])
def test_a_project_chooses_a_provider_only_with_trust(api, chat, reins, project, settings):
    write_project(project, **settings)
    assert "not trusted" in reins("-p", "Hi").stderr
    api.script("Claude")
    assert reins("-p", "Hi", "--no-trust").stdout == "Claude\n"
    assert not chat.traffic
    chat.script("Acme")
    assert reins("-p", "Hi", "--trust").stdout == "Acme\n"


def test_an_untrusted_project_cannot_lead_away_from_the_users_provider(api, chat, reins, home, project):
    (home / ".reins/settings.json").write_text(json.dumps({"providers": {"acme": chat.entry}, "model": "acme/m"}))
    write_project(project, model="opus", fallbackModel="sonnet", env={"ANTHROPIC_MODEL": "haiku"})
    chat.script(refusal("No such model", 404))
    assert "setting model: opus" in reins("-p", "Hi").stderr
    assert (len(chat.requests), api.traffic) == (1, [])


@pytest.mark.parametrize("owner", ["untrusted", "trusted", "user"])
@pytest.mark.parametrize("kind", ["agent", "skill", "forked skill"])
def test_whose_file_may_choose_a_provider(api, chat, reins, home, project, kind, owner):
    path = (home if owner == "user" else project) / f".claude/{'agents' if kind == 'agent' else 'commands'}/look.md"
    path.parent.mkdir(parents=True)
    fork = "context: fork\n" if kind == "forked skill" else ""
    path.write_text(f"---\nname: look\ndescription: Looks\nmodel: acme/m\n{fork}---\nLook around.\n")
    if kind == "agent":
        api.script(call("Agent", description="Look", prompt="Look", subagent_type="look", run_in_background=False))
    (api if owner == "untrusted" else chat).script("Nothing here.")
    if kind != "skill":
        api.script("Done.")
    done = reins("-p", "Go" if kind == "agent" else "/look", *(["--trust"] if owner == "trusted" else []))
    assert done.returncode == 0, done.stderr
    assert bool(chat.traffic) == ("only in a trusted project" not in done.stderr) == (owner != "untrusted")


def test_a_call_chooses_a_provider_only_with_trust(api, chat, reins):
    task = {"description": "Look", "prompt": "Look", "model": "acme/m", "run_in_background": False}
    api.script(refused := call("Agent", **task), "Done.", call("Agent", **task), "Done.")
    reins("-p", "Go")
    assert "trusted project" in api.result(refused).text
    assert not chat.traffic
    chat.script("Nothing here.")
    assert reins("-p", "Go", "--trust").stdout == "Done.\n"
    assert len(chat.requests) == 1


def test_a_workflow_chooses_a_provider_only_with_trust(api, chat, reins):
    pytest.importorskip("quickjs")
    script = "export const meta = {name: 'job', description: 'A job'}\nreturn await agent('Look', {model: 'acme/m'})"
    api.responder = lambda request: "Done."
    api.script(call("Workflow", script=script))
    reins("-p", "Go", "--allowedTools", "Workflow")
    assert "only in a trusted project" in seen_by(api)
    assert not chat.traffic
    api.script(call("Workflow", script=script))
    chat.script("Nothing here.")
    reins("-p", "Go", "--allowedTools", "Workflow", "--trust")
    assert len(chat.requests) == 1


@pytest.mark.parametrize("gone", ["nothing", "entry", "setting", "key"])
def test_a_resumed_subagent_stays_with_its_provider(api, chat, provide, reins, home, gone):
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
    api.script(call("Agent", description="Look", prompt="Look", model="acme/m", name="ann"), "Done.")
    chat.script("Private words.", "More.")
    reins("-p", "Go", "--trust", env=env)
    if gone == "entry":
        provide(other=chat.entry)
    elif gone == "setting":
        (home / ".reins/settings.json").write_text("{}")
    elif gone == "key":
        env["ACME_KEY"] = None
    api.script(call("ToolSearch", query="select:SendMessage"), sent := call("SendMessage", to="ann", message="Go on"))
    api.script("Done.")
    assert reins("-p", "Again", "--continue", env=env).stdout == "Done.\n"
    assert ("More." if gone == "nothing" else "cannot resume. It worked with acme/m") in api.result(sent).text
    assert len(api.requests) == 5


def test_an_entry_of_a_higher_scope_does_not_inherit_the_key(chat, reins, project):
    write_project(project, providers={"acme": {"url": chat.url, "body": {"temperature": 0.5}}})
    chat.script("Hi")
    assert reins("-p", "Hi", *ACME, "--trust").stdout == "Hi\n"
    assert chat.key not in seen_by(chat)
    assert chat.requests[0].body["temperature"] == 0.5


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        ({"keyVariable": "UNSET"}, "acme/m", "UNSET, which is not set"),
        ({"keyVariable": "ANTHROPIC_API_KEY"}, "acme/m", "login to Claude"),
        ({"keyVariable": "sk-123"}, "acme/m", "not the key itself"),
        ({"url": "a.test/v1"}, "acme/m", "providers.acme.url"),
        ({"format": "gemini"}, "acme/m", "invalid providers"),
        ({"apiKey": "x"}, "acme/m", "unknown field `apiKey`"),
        ({"body": {"model": "x"}}, "acme/m", "cannot set `model`"),
        ({}, "acme", "acme/MODEL"),
        ({}, "amce/m", "no provider amce"),
    ],
)
async def test_mistakes_are_named(chat, provide, model_of, change, name, words):
    provide(acme=chat.entry | change)
    with pytest.raises(UserError, match=words):
        model_of(env={"ANTHROPIC_BASE_URL": None}, model=name)


@pytest.mark.anyio
async def test_terms_come_from_the_model_and_then_from_its_provider(chat, provide, model_of):
    provide(
        acme=chat.entry | {"contextWindow": 50_000, "models": {"a": {"contextWindow": 9000}, "b": {"maxOutput": 99}}}
    )
    model = model_of(model="acme/a")
    sizes = [((info := model.sibling(f"acme/{name}").info).context_window, info.max_output) for name in "abc"]
    assert sizes == [(9000, 4500), (50_000, 99), (50_000, 25_000)]
    with pytest.raises(UserError, match="availableModels"):
        model_of({"availableModels": ["sonnet"]}, model="acme/a")


def test_doctor_and_batch_keep_to_the_provider(api, chat, reins, project):
    chat.script(reply("", ("c1", "open_locker", {"number": 213})), "It is marzipan.")
    said = " ".join(reins("doctor", "--live", *ACME).stdout.split())
    assert "key from ACME_KEY" in said
    assert "read its result" in said
    (project / "in.jsonl").write_text('{"prompt": "Hi"}\n')
    assert "no Message Batches API" in reins("batch", "in.jsonl", *ACME).stderr
    assert not api.traffic


def test_a_plain_run_loads_none_of_it(api, reins):
    api.script("Hi")
    loaded = reins("-p", "Hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "agent.model.client" in loaded
    assert "model.others" not in loaded
