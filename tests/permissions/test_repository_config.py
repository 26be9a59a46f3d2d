import subprocess

import pytest

from permissions import Policy, parse_rule


@pytest.mark.parametrize(
    ("config", "decision"),
    [
        ("", "allow"),
        ("[core]\n\tfsmonitor = true\n\thooksPath = .husky/_\n\tpager = less", "allow"),
        ('[filter "lfs"]\n\tclean = git-lfs clean -- %f\n\tprocess = git-lfs filter-process', "allow"),
        ("[core]\n\tfsmonitor = ./watch.sh", "ask"),
        ("[core] FSMonitor=./watch.sh\r", "ask"),
        ('[diff "doc"]\n\ttextconv = ./to-text', "ask"),
        ('[filter "x"]\n\tclean = git-lfs clean -- %f; ./more', "ask"),
        ("[include]\n\tpath = ../shared.gitconfig", "ask"),
        ("[core]\n\thooksPath = hooks", "ask"),
    ],
)
def test_git_status_is_free_unless_the_repository_makes_it_run_a_program(project, home, config, decision):
    subprocess.run(["git", "init", "-q"], check=True)
    (project / "hooks").mkdir()
    (project / "hooks/post-index-change").touch()
    with (project / ".git/config").open("a") as file:
        file.write(f"{config}\n")
    assert Policy(root=project, home=home).decide("Bash", {"command": "git status"}).decision == decision


@pytest.mark.parametrize(
    ("init", "index"),
    [("", "--refresh"), ("", "--index-version 4"), ("", "--split-index"), ("--object-format=sha256", "--refresh")],
)
def test_a_submodules_config_counts_too(project, home, init, index):
    script = f"""git init -q {init} && git init -q {init} lib/inner && git -C lib/inner commit -qm a --allow-empty
        touch a lib/{"b" * 200} lib/c z && git add . && git update-index {index}"""
    subprocess.run(script, shell=True, check=True, capture_output=True)
    policy = Policy(root=project, home=home)
    assert policy.decide("Bash", {"command": "git status"}).decision == "allow"
    subprocess.run(["git", "-C", "lib/inner", "config", "core.fsmonitor", "./watch.sh"], check=True)
    assert policy.decide("Bash", {"command": "git status"}).decision == "ask"


@pytest.mark.parametrize(
    ("value", "command", "decision"),
    [
        ("push", "git up --force", "deny"),
        ("push", "git -C . UP origin +main", "deny"),
        ("push", "git up", "allow"),
        ("shove -f", "git up", "deny"),
        ('!f() { git add "a;#b"; git push -f "$@"; }; f', "git up", "deny"),
        ("!git up", "git up", "allow"),
        ("log --format='%h; git push -f'", "git up", "allow"),
    ],
)
@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_limits_see_through_git_aliases(project, home, scope, value, command, decision):
    (home / "aliases").write_text("[alias] shove = push ; a comment\r\n")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "config", scope, "include.path", "~/aliases"], check=True)
    subprocess.run(["git", "config", scope, "alias.up", value], check=True)
    rules = [parse_rule("Bash(git *)", "allow"), parse_rule("Bash(git push --force *)", "deny")]
    assert Policy(rules, root=project, home=home).decide("Bash", {"command": command}).decision == decision
