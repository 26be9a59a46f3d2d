import re
from pathlib import Path

import pytest

from permissions import Policy, Source, parse_rule, paths
from tests.permissions.scene import table

MAIN = {"Grep": "path", "Glob": "pattern", "WebFetch": "url", "Skill": "skill", "Agent": "subagent_type"}
MAIN |= {"Monitor": "command", "PowerShell": "command", "RemoteTrigger": "action", "NotebookEdit": "notebook_path"}

CALLS = r"""
[-Read(./.env) , -Read(src/deep/util.py) , -Read(*.pem) , -Read(cache/) , ?Read(/db/**)]
deny  Read conf/.env
deny  Read hop
deny  Write .env
deny  Read a/b/c.pem
deny  Read src/cache/a
allow Read src/cache
allow Read other/src/deep/util.py
allow Read .env.example
ask   Read db/migrations/1.sql
allow Read src/db/a
ask   Read <outside>/.env
deny  Artifact .env
[+Edit(./a.txt) , +Edit(*.md) , +Edit(/<outside>/sub/**) , +Write(/out/**) , +Grep(~/private) , +Edit(b\*)]
allow Write a.txt
ask   Write src/a.txt
allow Edit src/a.md
allow Read <outside>/sub/a.txt
ask   Write src/out/a.txt
allow Write out/a
ask   Edit out/a
allow Grep ~/private
ask   Read ~/private/a.txt
allow Write b*
ask   Write bc
[-Grep(secrets) , -NotebookEdit(*.lock) , -Write , -Read(/*) , -Read(!/src) , -Read(!/secrets)]
allow Read src/app.py
deny  Read README.md
deny  Write src/a
ask   Edit src/a
deny  Edit src/a.lock
[-Read(<outside>/**) , -Read(/**/key.txt)]
deny  Read src/out/a.txt
deny  Glob <outside>/*.txt
deny  Glob ../outside/*
ask   Read ~/key.txt
[-Read]
deny  Grep src
[@acceptEdits]
allow NotebookEdit a.ipynb
allow Write .claude/worktrees/a/b.py
ask   Write .claude/worktrees/a/.git
ask   Write src/.config/git/config
ask   Write src/.yarnrc.yml
ask   Write .Husky/pre-commit
ask   Write dangling
ask   Write ../project2/a
[+Edit]
ask   Write ~/.zshrc
ask   Write ~/.reins/a
[@bypassPermissions , ?Edit(*.md)]
allow Write .git/config
ask   Write a.md
ask   Write ~/.claude/settings.json
deny  Read ~/.reins/api-key
allow RemoteTrigger list
ask   RemoteTrigger run
[@dontAsk , ?Read(*.md)]
deny  Read README.md
allow TodoWrite -
[+WebFetch(domain:api.*.com) , -WebFetch(domain:127.0.0.1) , ?WebFetch(domain:go.dev) , -WebFetch(domain:bücher.de)]
allow WebFetch https://api.a.com/
ask   WebFetch https://api.a.b.com/
allow WebFetch https://docs.python.org/3/
ask   WebFetch https://go.dev/
ask   WebFetch https://evil.test\@api.a.com/
deny  WebFetch http://2130706433/
deny  WebFetch https://xn--bcher-kva.de/
[@auto]
allow WebFetch https://a.test/
ask   WebSearch -
[+mcp__a , +mcp__b__* , +mcp__c__t , -*__drop* , -Task(general-purpose) , +Skill(a) , -Web*]
allow mcp__a__t -
allow mcp__b__t -
allow mcp__c__t -
ask   mcp__c__t2 -
deny  mcp__a__drop_all -
deny  Task general-purpose
allow Agent Explore
allow Skill a
ask   Skill ab
deny  WebSearch -
ask   Unheard -
[+Bash(make *) , -Bash(rm *) , +PowerShell(Get-ChildItem *) , -PowerShell(Remove-Item *)]
allow Monitor make watch
deny  Monitor make; rm a
allow PowerShell get-childitem src
allow PowerShell dir
deny  PowerShell dir; DEL a
deny  PowerShell dir (ri a)
ask   PowerShell dir $(a)
ask   PowerShell make
"""


@pytest.mark.parametrize(("rules", "call", "verdict"), table(CALLS))
def test_verdict(scene, rules, call, verdict):
    tool, value = call.split(None, 1)
    assert scene.decide(rules, (tool, {MAIN.get(tool, "file_path"): value})) == verdict


def test_field_limits(scene):
    rules = "+Bash , -Bash(run_in_background:true) , ?Bash(timeout:6*)"
    inputs = [{}, {"run_in_background": True}, {"run_in_background": False}, {"timeout": 600000}]
    verdicts = [scene.decide(rules, ("Bash", {"command": "ls"} | extra)) for extra in inputs]
    assert verdicts == ["allow", "deny", "allow", "ask"]


def test_a_websocket_asks_each_time(scene):
    call = "Monitor", {"ws": {"url": "wss://a.test/feed"}}
    assert scene.decide("+Monitor , +Bash , +WebFetch(domain:a.test)", call) == "ask"
    assert scene.decide("-WebFetch(domain:a.test)", call) == "deny"


def test_a_hook_allows_no_more_than_a_rule_could(scene):
    commands = ["make", "git push", "rm a", "touch .git/a"]
    verdicts = [scene.decide("?Bash(git push) , -Bash(rm *)", command, hook="allow") for command in commands]
    assert verdicts == ["allow", "ask", "deny", "ask"]
    assert scene.decide("@bypassPermissions", "ls", hook="ask") == "ask"


def test_bad_input_and_engine_errors_never_allow(scene, monkeypatch):
    policy = scene.policy("@bypassPermissions")
    assert policy.decide("Read", {"file_path": 5}).decision == "ask"
    monkeypatch.setattr("permissions.policy.parts_of", lambda *args: 1 / 0)
    assert policy.decide("Bash", {"command": "ls"}).decision == "ask"
    assert scene.policy("-Bash").decide("Bash", {"command": "ls"}).decision == "deny"


def test_the_reason_names_the_part_the_rule_and_its_file(scene):
    rule = parse_rule("Bash(git push *)", "deny", Source("user", Path("/a/settings.json")), "CI pushes")
    verdict = Policy([rule], root=scene.root, home=scene.home).decide("Bash", {"command": "ls && git push"})
    assert (
        verdict.reason
        == "Running `git push`: blocked by the deny rule Bash(git push *) from /a/settings.json (CI pushes)."
    )


def test_anchors_and_exemptions_follow_the_source(scene):
    rules = [parse_rule("Read(/notes/**)", "allow", Source("user")), parse_rule("Read(.env*)", "deny", Source("user"))]
    rules.append(parse_rule("Read(!.env.example)", "deny", Source("project")))
    policy = Policy(rules, root=scene.root, home=scene.home)
    assert policy.decide("Read", {"file_path": "~/.claude/notes/a"}).decision == "allow"
    assert policy.decide("Read", {"file_path": ".env.example"}).decision == "deny"


def test_letter_case_follows_the_file_system(scene, monkeypatch):
    for folds, verdict in ((False, "allow"), (True, "deny")):
        monkeypatch.setattr(paths, "_folds_case", lambda path, folds=folds: folds)
        assert scene.decide("-Read(.env)", ("Read", {"file_path": ".ENV"})) == verdict


def test_the_sessions_own_files_are_free(scene):
    policy = scene.policy("@plan")
    policy.free_reads.append(scene.home / ".reins/output")
    policy.free_writes.append(scene.home / ".reins/plan.md")
    assert policy.decide("Read", {"file_path": "~/.reins/output/a"}).decision == "allow"
    assert policy.decide("Write", {"file_path": "~/.reins/plan.md"}).decision == "allow"
    assert policy.decide("Write", {"file_path": "~/.reins/output/a"}).decision == "deny"


def test_a_fork_inherits_later_limits_in_both_trees(scene):
    policy = scene.policy("@acceptEdits")
    child = policy.fork(root=scene.outside)
    assert child.decide("Write", {"file_path": "db/a"}).decision == "allow"
    policy.set_rules(scene.policy("-Edit(/db/**)").rules)
    assert child.decide("Write", {"file_path": "db/a"}).decision == "deny"
    assert child.decide("Write", {"file_path": str(scene.root / "db/a")}).decision == "deny"


def test_a_limit_on_a_project_file_covers_its_copy_in_a_worktree(scene):
    policy = scene.policy("-Read(/<root>/conf/**)")
    policy.copies.append(str(scene.outside))
    policy.move_to(scene.outside)
    assert policy.decide("Read", {"file_path": "conf/a"}).decision == "deny"
    assert policy.decide("Read", {"file_path": "note.txt"}).decision == "allow"


def test_search_filter(scene):
    policy = scene.policy("-Read(.env) , ?Read(db/**)")
    names = [".env", "hop", "db/migrations/1.sql", "../home/.reins/api-key", "README.md"]
    assert [name for name in names if not policy.search_filter()(f"{scene.root}/{name}")] == ["README.md"]
    assert not policy.search_filter(scene.root / "db")(f"{scene.root}/db/migrations/1.sql")
    assert Policy(root=scene.root, home=scene.home).search_filter() is None


def test_questions_about_the_rules(scene):
    policy = scene.policy("-WebSearch , -mcp__a , -Bash(rm *) , +WebFetch(domain:a.test) , +WebFetch(domain:*.b.test)")
    assert [policy.hides(tool) for tool in ("WebSearch", "mcp__a__t", "Bash")] == [True, True, False]
    assert [policy.names_host(host) for host in ("A.test", "x.b.test")] == [True, False]
    assert policy.domains("allow") == ["a.test", "*.b.test"]
    fired = [policy.fires("Bash(git push *)", "Bash", {"command": c}) for c in ("a && git -C b push", "$A", "git log")]
    assert fired == [True, True, False]


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("CI=1 timeout 5 npm run build -- -v | tail", ["Bash(npm run build *)"]),
        ("git -C src add a && git add b && ./scripts/check.sh -v", ["Bash(git add *)", "Bash(./scripts/check.sh *)"]),
        ("for a in 1 2; do pytest -k $a; done", ["Bash(pytest *)"]),
        ("git commit -m \"$(cat <<'E'\na\nE\n)\"", ["Bash(git commit *)"]),
        ("FOO=1 cargo test", ["Bash(FOO=1 cargo test *)"]),
        ("python3 -c 'print(2*3)'", [r"Bash(python3 -c 'print(2\*3)')"]),
        ("rm README.md", ["Bash(rm README.md)"]),
        ("uv run pytest", ["Bash(uv run pytest *)"]),
        ("make > 'a*'", [r"Edit(/<root>/a\*)", "Bash(make)"]),
        *[(command, []) for command in ("ls", "a; b; c; d; e; f", "python3 <<E\na\nE", "python3 -c 'a\nb'", "rm -r ~")],
        *[(command, []) for command in ("curl -H 'Authorization: Bearer abcdef' a", "git push", "touch .git/a", "'")],
    ],
)
def test_rules_to_save(scene, command, saved):
    assert scene.policy("?Bash(git push *)").rules_to_save("Bash", {"command": command}) == list(map(scene.fill, saved))


def test_rules_to_save_for_other_tools(scene):
    policy = scene.policy()
    assert policy.rules_to_save("WebFetch", {"url": "https://A.test:1/b"}) == ["WebFetch(domain:a.test)"]
    assert policy.rules_to_save("mcp__a__t", {}) == ["mcp__a__t"]


def test_the_example_in_the_manual(capsys):
    page = (Path(__file__).parents[2] / "docs/permissions.md").read_text()
    code, output = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == output
