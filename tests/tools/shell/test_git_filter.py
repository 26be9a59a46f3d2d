"""Files under a Read deny stay out of what real git prints."""

import subprocess

import pytest

from permissions import parse_rule
from permissions.shell.facts.names import VALUED_FLAGS
from tools.shell.bash import Bash
from tools.shell.git_filter.forms import GENERAL_WITH_VALUE
from tools.shell.git_filter.install import way_around

HISTORY = """
git init -qb main; git config user.name T; git config user.email t@example.com
mkdir -p secrets/deep src 'odd [1]'; echo '* diff' > .gitattributes
seq 20 > moved.txt; echo hush-moved >> moved.txt
for f in secrets/a.yaml secrets/deep/b src/.env 'odd [1]/é "k".pem' gone.pem; do echo "hush-1 $f" > "$f"; done
for f in src/app.py secrets/README; do echo "open-1 $f" > $f; done
change() { for f in $(git grep -l -e "-$1" -- . ':!odd*'); do sed "s/-$1/-$2/" $f > t; mv t $f; done; }
git add .; git commit -qm one
git rm -q gone.pem; git mv moved.txt secrets/; change 1 2; git commit -qam two
git worktree add -q ../tree
change 2 3; git stash -q; change 2 4; git add .; change 4 5
git config alias.d 'diff HEAD'; git config alias.sh '!git diff'
"""
DENIES = ["Read(secrets/**)", "Read(!secrets/README)", "Read(.env)", "Read(*.pem)"]


@pytest.fixture
def bash(workspace, project, use):
    subprocess.run(["bash", "-ec", HISTORY], cwd=project, check=True)
    workspace.policy.set_rules(parse_rule(rule, "deny") for rule in DENIES)
    return lambda command: use(Bash, command=command).text


def test_diffs_show_the_rest(bash):
    for command in [
        "git diff",
        "git diff --cached | cat",
        "git show",
        "git log -p --all --graph --color",
        "git stash show -p",
        "git status -vv",
        "(cd src; git diff --relative)",
        "git -C src log -p --word-diff -- ..",
        "git -C ../tree show",
        "git -C .git show",
        "git diff HEAD~:src HEAD:src",
        "git rev-list HEAD | xargs git show --no-renames",
        "git diff-tree -p HEAD",
        "git grep -e -1 HEAD~",
        "git d",
        "git sh",
        "GIT_EXTERNAL_DIFF='cat $2' git diff",
        "git add -p",
        "git diff --text -- src/app.py",
        "git diff --binary -- secrets/README",
        "git format-patch -1 --stdout -- src/app.py",
        "git archive HEAD src/app.py | tar -xO",
        "git show HEAD:secrets/README",
        "git cat-file -p $(git rev-parse HEAD:src/app.py)",
        "git blame src/app.py",
    ]:
        text = bash(command)
        assert "open-" in text and "hush" not in text, (command, text)


def test_what_cannot_leave_them_out_is_refused(bash, project):
    for command in [
        "git diff --text",
        "git log -pa",
        "git diff --binary",
        "git grep -a hush HEAD~",
        "git format-patch -1 -o out",
        "git archive -o out HEAD",
        "git archive HEAD:secrets",
        "git show HEAD~:gone.pem",
        "git show HEAD~:moved.txt",
        "git -C src show :./.env",
        "git cat-file -p $(git rev-parse HEAD~:gone.pem)",
        "git diff $(git rev-parse HEAD~:secrets HEAD:secrets)",
        "git cat-file --batch-all-objects --batch",
        "git blame HEAD~ -- gone.pem",
        "git log -L1,1:src/.env",
        "git commit --dry-run -v",
        "GIT_EDITOR=cat git commit -av",
        "GIT_EDITOR=cat git commit -v -e -m x",
        "git fast-export HEAD",
    ]:
        text = bash(command)
        assert "Read rule" in text and "hush" not in text, (command, text)
    assert not (project / "out").exists()


def test_an_ask_rule_hides_a_file_until_it_is_asked_for(bash, workspace):
    workspace.policy.set_rules(parse_rule(rule, "ask") for rule in DENIES)
    assert "hush" not in bash("git diff")
    assert workspace.policy.decide("Bash", {"command": "git diff -- src/.env"}, cwd=workspace.cwd).decision == "ask"
    approved = bash("git diff -- src/.env; git show")
    assert "hush-5 src/.env" in approved and "secrets/a.yaml" in approved and "hush-2 secrets" not in approved


def test_commits_merges_and_hooks_see_the_real_files(bash, project):
    hook = project / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\ngit diff --cached > .git/seen\n")
    hook.chmod(0o755)
    config = (project / ".git/config").read_bytes()
    bash("git commit -qam three; git diff; echo last >> secrets/moved.txt; git commit -qvam four")
    assert "+last" in (project / ".git/seen").read_text()
    hook.unlink()
    bash("cd ../tree; (echo first; cat secrets/moved.txt) > t; mv t secrets/moved.txt; git commit -qam side")
    assert "Auto-merging" in bash("git merge --no-edit tree")
    assert (project / "secrets/moved.txt").read_text().split()[::22] == ["first", "last"]
    assert (project / ".git/config").read_bytes() == config and not (project / ".git/info/attributes").exists()


def test_git_behaves_as_usual(bash, workspace):
    line = "git status -s; git stash show; git diff --quiet; echo $?; git show nothing; git log | true; git -C / diff"
    filtered = bash(f"({line}) 2>&1 | grep -v '|\\|changed'")
    workspace.policy.set_rules([])
    assert bash(f"({line}) 2>&1 | grep -v '|\\|changed'") == filtered
    assert "hush" in bash("git diff")


def test_an_env_file_does_not_put_the_real_git_first(bash, workspace, project):
    (project / "env.sh").write_text('export PATH="/usr/bin:$PATH"')
    workspace.shell.env_files.append("env.sh")
    assert "hush" not in bash("git diff")


@pytest.mark.parametrize("start", ["/usr/bin/git", "env -i git", "PATH=/usr/bin:$PATH git", "command -p git"])
def test_going_around_the_wrapper_asks(workspace, start):
    assert not way_around(f"{start} diff", None, workspace)
    workspace.policy.set_rules([parse_rule("Read(.env)", "deny")])
    assert way_around(f"{start} diff", None, workspace)
    assert not way_around(f"{start} commit -m x; git status", None, workspace)
    assert not way_around('export PATH="$PWD/.venv/bin:$PATH"; git diff', None, workspace)


def test_a_shell_that_reads_start_up_files_asks(workspace):
    workspace.policy.set_rules([parse_rule("Read(.env)", "deny")])
    starts = ["bash -lc", "zsh -ic", "bash --login -c", "sh -e -l -c", "bash -c", "sh -ec"]
    assert [start for start in starts if way_around(f"{start} 'git diff'", None, workspace)] == starts[:4]


def test_a_relative_include_still_counts(bash, project):
    (project / "team.gitconfig").write_text("[diff]\nnoprefix = true\n")
    text = bash("git config include.path ../team.gitconfig; git diff")
    assert "--- src/app.py" in text and "hush" not in text


def test_the_filter_and_the_rules_agree_on_which_options_of_git_take_a_value():
    assert list(GENERAL_WITH_VALUE) == VALUED_FLAGS["git"].split()
