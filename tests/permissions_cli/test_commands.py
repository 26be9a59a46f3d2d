import json
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "settings.example.json"


def test_check_names_each_part_with_its_rule_and_file(lab, rules):
    path = rules(deny=["Bash(git push *)"])
    done = lab("check", "Bash(make && git -C x push)", "--allow", "Bash(make)", "--json")
    assert (done.status, done.json["decision"]) == (4, "deny")
    by_rule = {part["rule"]["text"]: part for part in done.json["parts"] if part["rule"]}
    assert by_rule["Bash(make)"]["decision"] == "allow"
    assert by_rule["Bash(git push *)"]["rule"]["file"] == str(path)
    assert "Bash(git push *) from .claude/settings.json" in lab("check", "git push").out


@pytest.mark.parametrize(
    ("argv", "status"),
    [
        (["ls"], 0),
        (["make"], 3),
        (["make", "--permission-mode", "dontAsk"], 4),
        (["Read(.env)", "--settings", '{"permissions": {"deny": ["Read(.env)"]}}'], 4),
        (["Read(.env)", "--ask", "Edit(a),Read(.env)"], 3),
        (["WebFetch(domain:example.com)", "--allow", "WebFetch(domain:example.com)"], 0),
        (['Agent {"model": "opus"}', "--deny", "Agent(model:opus)"], 4),
        (["mcp__db__query", "--allow", "mcp__db"], 0),
        (["--tool", "Write", "--input", '{"file_path": "a"}', "--permission-mode", "acceptEdits"], 0),
    ],
)
def test_check_exits_by_verdict(lab, argv, status):
    assert lab("check", *argv).status == status


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "Give either a call"),
        (["bash(ls)"], "Did you mean Bash?"),
        (["Bash(ls"], "both parentheses"),
        (["--tool", "Bash", "--input", "{oops"], "--input:1:2"),
        (["ls", "--deny", "Bash(oops"], "cannot use the deny rule"),
        (["ls", "--permission-mode", "fast"], "Unknown permission mode"),
        (["ls", "--fast"], "unrecognized arguments"),
    ],
)
def test_bad_input_is_explained(lab, argv, message):
    done = lab("check", "--json", *argv)
    assert done.status == 1
    assert message in done.err
    assert message in done.json["error"]


def test_check_sees_through_the_users_aliases_and_runs_nothing(lab, home, project):
    (home / ".bashrc").write_text("alias gp='git push'\n")
    assert lab("check", "gp", "--deny", "Bash(git push *)").status == 4
    assert lab("check", "touch made", "--allow", "Bash").status == 0
    assert not (project / "made").exists()


def test_text_from_files_and_commands_cannot_drive_the_terminal(lab, rules):
    rules(allow=["Bash(\x1b[2J)"], deny=["Bash(a\x1b]0;x\x07 *)"])
    for argv in (["list"], ["lint"], ["check", "echo \x1b[2J"], ["check", "Read(\udcff\x1b)"]):
        done = lab(*argv)
        assert done.out
        assert "\x1b" not in done.out + done.err


def test_list_shows_what_waits_for_trust_and_trying_trust_stores_nothing(lab, rules):
    rules(allow=["Bash(make *)"], deny=["Read(.env)"])
    assert len(lab("list", "--trust", "--json").json["rules"]) == 2
    listed = lab("list", "--json").json
    assert [(rule["scope"], rule["text"]) for rule in listed["rules"]] == [("project", "Read(.env)")]
    assert listed["held_back"] == ["allow rule Bash(make *)"]
    assert "--trust" in lab("check", "make").err


def test_lint_reads_an_untrusted_project_and_points_at_lines(lab, rules):
    secret = "ghp_" + "a1B2" * 9
    rules(allow=["Bash(make a)", "Bash(oops", "Bash(make a)", f"Bash(tool --key {secret})"], denny=["Bash"])
    done = lab("lint", "--json")
    found = [(finding["line"], finding["kind"]) for finding in done.json["findings"]]
    assert (done.status, found) == (1, [(5, "invalid"), (6, "duplicate"), (7, "secret"), (9, "unknown-key")])
    assert secret not in done.out + lab("lint").out


@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_teams_cases_pass_or_fail_by_line(lab, rules, project, start, newline):
    rules(deny=["Read(.env)"])
    as_json = json.dumps({"tool": "Read", "input": {"file_path": ".env"}, "expect": "not-allow"})
    lines = ["deny Read(.env)", "# a comment", "", "allow acceptEdits Edit(a.py)", as_json, "allow  Edit(a.py)"]
    (project / "cases").write_bytes((start + newline.join(lines)).encode())
    done = lab("test", "cases")
    assert done.status == 1
    assert "cases:6: expected allow, got ask" in done.out
    assert "3 passed, 1 failed" in done.out
    assert lab("test", "cases", "--allow", "Edit(*.py)").status == 0


@pytest.mark.parametrize(("text", "message"), [("# none\n", "has no cases"), ("deny ls\nperhaps ls", "cases:2: ")])
def test_a_case_file_that_checks_nothing_is_an_error(lab, project, text, message):
    (project / "cases").write_text(text)
    done = lab("test", "cases")
    assert done.status == 1
    assert message in done.err


def test_the_example_settings_lint_clean_and_do_what_they_say(lab, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_bytes(EXAMPLE.read_bytes())
    assert lab("lint", "--json").json["findings"] == []
    (project / "cases").write_text("""
        allow git add -A && git commit -m done
        deny  git commit -nm done
        ask   git push --force-with-lease
        deny  git -C . push origin main -f
        deny  cat .env.local
        allow Read(.env.example)
        allow Edit(src/app.py)
    """)
    done = lab("test", "cases", "--trust")
    assert (done.status, done.err) == (0, ""), done.out


def test_the_command_line_reaches_the_lab(reins):
    done = reins("permissions", "check", "Read(.env)", "--deny", "Read(.env)", env={"ANTHROPIC_API_KEY": None})
    assert (done.returncode, done.stdout.split()[:2]) == (4, ["deny", "Read(.env)"])


def test_leaving_the_sandbox_asks_whatever_the_rules_allow(lab):
    call = 'Bash {"command": "tox", "dangerouslyDisableSandbox": true}'
    done = lab("check", call, "--allow", "Bash", "--settings", '{"sandbox": {"enabled": true}}', "--json")
    assert (done.status, done.json["suggested_rules"]) == (3, [])
    assert "outside the sandbox" in done.json["reason"]


def test_a_skill_asks_only_if_it_grants_tools_as_in_a_live_run(lab, project):
    for name, field in (("greet", ""), ("ship", "allowed-tools: Bash\n")):
        (project / ".claude/skills" / name).mkdir(parents=True)
        (project / ".claude/skills" / name / "SKILL.md").write_text(f"---\ndescription: Do it\n{field}---\nGo.\n")
    assert [lab("check", f"Skill({name})", "--trust").status for name in ("greet", "ship", "absent")] == [0, 3, 3]
    assert lab("check", "Skill(greet)", "--deny", "Skill(greet)").status == 4


def test_a_call_without_quotes_gets_a_hint(lab):
    done = lab("check", "git", "push")
    assert (done.status, "goes in quotes" in done.err) == (1, True)
