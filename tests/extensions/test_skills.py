"""Skills, custom commands and output styles."""

import json
import subprocess

import pytest

from tests.support.replies import call


@pytest.fixture
def skill(home, put):
    def skill(name, body="Do it.", front="", under=None):
        return put((under or home) / f".claude/skills/{name}/SKILL.md", f"---\n{front}\n---\n{body}\n")

    return skill


def test_only_descriptions_are_sent_until_a_skill_is_used(api, reins, skill, put):
    path = skill("deploy", "Ship $0 from ${CLAUDE_SKILL_DIR}.", "description: Use when: shipping\nwhen_to_use: Fridays")
    put(path.with_name("steps.md"), "step-one")
    use, read = call("Skill", skill="/deploy", args="prod"), call("Read", file_path=str(path.with_name("steps.md")))
    api.script(use, read, "Done.")
    reins("-p", "go")
    assert "- deploy: Use when: shipping Fridays" in api.requests[0].text and "Ship " not in api.requests[0].text
    assert f"Ship prod from {path.parent}." in api.requests[1].last_text
    assert "step-one" in api.result(read).text


def test_without_skills_nothing_is_said_of_them(api, reins):
    api.script("Done.")
    reins("-p", "go")
    assert "Skill" not in api.requests[0].tools and "Skills." not in api.requests[0].text


def test_a_command_takes_arguments_and_files(api, reins, put, home, project):
    put(project / "notes.txt", "from-the-file")
    put(home / ".claude/commands/git/Fix.MD", "\ufeff# Fix an issue\r\n\r\nFix #$ARGUMENTS using @notes.txt\r\n")
    api.script("Done.")
    reins("-p", "/git:Fix 12 now")
    sent = api.requests[0].text
    assert "- git:Fix: Fix an issue\n" in sent and "Fix #12 now using" in sent and "from-the-file" in sent


def test_who_wins_a_name(api, reins, skill, put, home, project):
    skill("a", "personal-skill")
    skill("a", "project-skill", under=project)
    skill("b", "project-skill", under=project)
    put(home / ".claude/commands/b.md", "personal-command")
    api.script("1", "2", "3")
    reins("-p", "go")
    reins("-p", "go", "--trust")
    assert "- a: personal-skill" in api.requests[0].text and "- b: personal-command" in api.requests[0].text
    assert "- a: personal-skill\n- b: project-skill" in api.requests[1].text


def test_who_may_start_a_skill(api, reins, skill):
    skill("users", "users-body", "disable-model-invocation: true")
    skill("models", "models-body", "user-invocable: false\ndescription: x")
    refused, unknown = call("Skill", skill="users"), call("Skill", skill="nope")
    api.script([refused, unknown], "Done.")
    init = json.loads(reins("-p", "/models", "--output-format", "stream-json").stdout.splitlines()[0])
    assert "users" in init["slash_commands"] and "models" not in init["slash_commands"]
    assert "-body" not in api.requests[-1].text
    assert "Only the user" in api.result(refused).text and "Choose from: models." in api.result(unknown).text


@pytest.mark.parametrize(
    ("front", "flags", "loads"),
    [
        ("", ["--permission-mode", "dontAsk"], True),
        ("", ["--disallowedTools", "Skill(ship *)"], False),
        ("", ["--settings", '{"permissions": {"ask": ["Skill"]}}'], False),
        ("allowed-tools: Write", [], False),
        ("allowed-tools: Write", ["--allowedTools", "Skill(ship)"], True),
    ],
)
def test_the_skill_tool_asks_only_for_a_skill_that_grants(api, reins, skill, front, flags, loads):
    skill("ship", "the-body", f"description: x\n{front}")
    api.script(call("Skill", skill="ship", args="now"), "Done.")
    reins("-p", "go", *flags)
    assert ("the-body" in api.requests[-1].text) == loads


@pytest.mark.anyio
async def test_tools_and_model_apply_for_one_turn(api, opened, skill):
    skill(
        "s",
        front="allowedTools:\n  - Write\ndisallowed-tools: Glob NotebookEdit\nmodel: claude-sonnet-4-6\neffort: low",
    )
    globs = [call("Glob", pattern="*") for _ in "12"]
    for name, glob in zip("ab", globs, strict=True):
        api.script([call("Write", file_path=name, content="x"), glob], "Done.")
    async with opened(model="claude-opus-4-6") as app:
        await app.session.ask("/s")
        await app.session.ask("again")
    assert [approval.input["file_path"] for approval in app.session.host.approvals] == ["b"]
    assert [api.result(glob).is_error for glob in globs] == [True, False]
    assert "Glob" in api.requests[-1].tools and "NotebookEdit" in api.requests[-1].text
    used = [(sent.body["model"], sent.body.get("output_config", {}).get("effort") == "low") for sent in api.requests]
    assert used == [("claude-sonnet-4-6", True)] * 2 + [("claude-opus-4-6", False)] * 2


def test_a_grant_never_beats_a_deny(api, reins, skill, project):
    skill("s", front="allowed-tools: Write")
    api.script([call("Write", file_path=name, content="x") for name in ("a", "secret")], "Done.")
    reins("-p", "/s", "--disallowedTools", "Edit(secret)")
    assert [path.name for path in project.iterdir()] == ["a"]


def test_commands_are_replaced_by_their_output(api, reins, skill, put, project):
    put(project / "data", "$0 !`touch from-output`")
    body = 'A: !`cat data`\n```!\necho one\necho two\n```\nB: !`echo "<$0>" $1`\nC: $ARGUMENTS\nNo!`touch no`'
    skill("s", body, "allowed-tools: Bash")
    arguments = "'$(touch a)\"' ';touch b' !`touch c`"
    api.script("Done.")
    reins("-p", f"/s {arguments}")
    expected = f'A: $0 !`touch from-output`\none\ntwo\nB: <$(touch a)"> ;touch b\nC: {arguments}\nNo!`touch no`'
    assert expected in api.requests[0].text
    assert [path.name for path in project.iterdir()] == ["data"]


@pytest.mark.anyio
async def test_a_command_that_is_not_allowed_aborts_without_asking(api, opened, skill, project):
    skill("s", "!`touch allowed` !`mkdir other`", "allowed-tools: Bash(touch *)")
    async with opened() as app:
        report = await app.session.ask("/s")
    assert "`mkdir other` is not allowed" in report.text
    assert [path.name for path in project.iterdir()] == ["allowed"]
    assert not (api.requests or app.session.host.approvals or app.config.policy.rules)


def test_an_untrusted_skill_is_a_plain_prompt(api, reins, skill, project):
    hooks = "hooks:\n  Stop:\n    - hooks:\n        - type: command\n          command: touch hooked"
    skill("grants", "plain-words", f"allowed-tools: Write\n{hooks}", project)
    skill("runs", "!`touch ran`", under=project)
    api.script(call("Write", file_path="written", content="x"), "Done.")
    reins("-p", "/grants")
    assert "not trusted" in reins("-p", "/runs", "--allowedTools", "Bash").stderr.splitlines()[-1]
    assert [path.name for path in project.iterdir()] == [".claude"]
    api.script(call("Write", file_path="written", content="x"), "Done.")
    reins("-p", "/grants", "--trust")
    assert (project / "written").exists() and (project / "hooked").exists()


def test_a_projects_links_leak_no_file(api, reins, put, home, project):
    folder = put(project / ".claude/commands/ok.md", "fine").parent
    (folder / "outside.md").symlink_to(put(home / "diary", "private-words"))
    (folder / "denied.md").symlink_to(put(project / ".env", "private-words"))
    (folder / "loop").symlink_to(folder)
    api.script("Done.")
    done = reins("-p", "go", "--disallowedTools", "Read(.env)")
    assert "private-words" not in api.requests[0].text and "- ok: fine" in api.requests[0].text
    assert "leads out of an untrusted project" in done.stderr and "a Read rule covers" in done.stderr


def test_a_hook_marked_once_runs_once(api, reins, skill, project):
    skill("s", front="hooks:\n  PreToolUse:\n  - hooks:\n    - {type: command, command: echo x >> log, once: true}")
    api.script(call("Glob", pattern="a"), call("Glob", pattern="b"), "Done.")
    reins("-p", "/s")
    assert (project / "log").read_text() == "x\n"


def test_paths_hold_a_skill_back_until_a_file_matches(api, reins, skill, put, project):
    skill("sql", front='paths: ["db/**/*.sql"]')
    reads = [call("Read", file_path=str(put(project / name, "x"))) for name in ("a.sql", "db/v1/a.sql")]
    api.script(*reads, "Done.")
    reins("-p", "go")
    assert ["- sql:" in request.text for request in api.requests] == [False, False, True]


def test_a_resume_tells_only_of_new_skills(api, reins, skill):
    skill("old")
    api.script("1", "2")
    reins("-p", "go")
    skill("new")
    reins("-p", "go", "-c")
    assert "- new:" in api.requests[1].last_text and "- old:" not in api.requests[1].last_text


@pytest.mark.anyio
async def test_files_are_followed_between_turns(api, opened, skill):
    api.script("1", "2")
    async with opened() as app:
        path = skill("s", "first-text")
        await app.session.ask("/s")
        skill("s", "the-second-text")
        await app.session.ask("/s")
        path.unlink()
        api.script("3")
        await app.session.ask("go")
        assert "s" not in app.session.features.commands
    assert "first-text" in api.requests[0].text and "the-second-text" in api.requests[1].last_text


@pytest.mark.anyio
async def test_a_forked_skill_gives_its_report_and_keeps_no_grant(api, opened, skill):
    def report(request):
        return f"{request.last_text.splitlines()[-1]} with {app.config.policy.rules[0].text}"

    skill("s", "Look at $0", "context: fork\nallowed-tools: Write")
    api.script(use := call("Skill", skill="s", args="x"), report, lambda request: str(len(app.config.policy.rules)))
    async with opened() as app:
        assert (await app.session.ask("go")).text == "0"
    assert "Look at x with Write" in api.result(use).text


def test_faulty_skills_are_named_and_the_rest_load(api, reins, skill, put, home):
    faults = {
        put(home / ".claude/skills/a/SKILL.md", "---\nname: a\nNo end"): "no closing ---",
        skill("b", front="user-invocable: perhaps"): "true or false",
        put(home / ".claude/skills/c/SKILL.md", b"\0\1\2"): "binary",
        skill("d", "x" * 2**20): "MB",
    }
    put(home / ".claude/skills/good/skill.md", "Works.")
    put(home / ".claude/skills/README.md", "Not a skill.")
    api.script("Done.")
    done = reins("-p", "go")
    assert "- good: Works." in api.requests[0].text
    for (path, cause), line in zip(faults.items(), done.stderr.splitlines(), strict=True):
        assert str(path) in line and cause in line


@pytest.mark.parametrize("flags", [["--bare"], ["--setting-sources", ""], ["--tools", "Read"]])
def test_flags_that_leave_skills_out(api, reins, skill, project, flags):
    skill("personal")
    skill("shared", under=project)
    api.script("Done.")
    reins("-p", "go", *flags)
    assert "Do it." not in api.requests[0].text


def test_an_output_style_is_told_when_it_changes(api, reins, put, home):
    put(home / ".claude/output-styles/short.md", "---\nname: Very Terse\n---\nSay little.")
    style = ["--settings", '{"outputStyle": "very terse"}']
    api.script("1", "2", "3")
    for flags in (style, ["-c", *style], ["-c"]):
        reins("-p", "go", *flags)
    assert api.requests[1].text.count("Say little.") == 1
    assert "no longer applies" in api.requests[2].last_text


def test_a_packages_skills_come_with_its_files_and_stay_on_resume(api, reins, skill, put, project):
    skill("stories", "web-layout", "description: x\npaths: src/**", under=project / "apps/web")
    api.script(call("Write", file_path="apps/web/src/a.ts", content=""), "Done.", call("Skill", skill="stories"), "2")
    reins("-p", "go", "--allowedTools", "Write")
    reins("-p", "again", "-c")
    assert "stories" not in api.requests[0].text and "- stories: x" in api.requests[1].last_text
    assert "web-layout" in api.requests[3].last_text


def test_skills_of_other_folders_take_no_name_and_no_trust(api, reins, skill, put, project, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    put(project / ".gitignore", "build/\n")
    launch, inner = project / "apps/web", ("ui", "build/x", "node_modules/x", "clone")
    for folder in (project / "apps", tmp_path / "added", *(launch / name for name in inner)):
        skill("deploy", "!`echo ran`", "description: x", under=folder)
        put(folder / "a.txt", "a")
    subprocess.run(["git", "init", "-q"], cwd=launch / "clone", check=True)
    uses = [call("Skill", skill=f"{name}deploy") for name in ("", "ui:", "clone:", "added:")]
    api.script([call("Read", file_path=f"{name}/a.txt") for name in inner], uses, "Done.")
    reins("-p", "go", "--trust", "--add-dir", str(tmp_path / "added"), cwd=launch)
    assert api.requests[1].text.count("deploy: ") == 4 and "- ui:deploy: (For work in ui.)" in api.requests[1].text
    assert ["not trusted" in api.result(use).text for use in uses] == [False, False, True, True]


def test_a_hint_declares_the_arguments(api, reins, skill):
    skill("move", "Move it to $2 for $5.", "argument-hint: [what] [from] [to]")
    api.script("Done.")
    reins("-p", "/move a b c d e f")
    assert "Move it to c for $5." in api.requests[0].text
