"""Git in the sandbox: it does all of a job or none, and brings in nothing that runs a program."""

import shutil
from pathlib import Path

import pytest

from agent.api import Answer
from tests.support.replies import call
from tests.support.shell import host

AUTO = ("--permission-mode", "auto", "-p", "go")
LIBRARY = "$(git --exec-path)/git"
"""A git that neither the forecast nor the stand-in sees, like that of a library."""


@pytest.fixture
def branches(write):
    """`next` changes, adds and removes protected files. `main` has moved on too."""
    write(".claude/commands/ship.md", ".claude/agents/kept.md", ".npmrc", ".husky/old", "app", text="old\n")
    host(
        "git init -qb main; git add .; git commit -qm one; git switch -qc next; git rm -qr .husky; mkdir .vscode;"
        "echo new | tee .claude/commands/ship.md .npmrc .vscode/tasks.json app; git add .; git commit -qm two;"
        "git switch -q main; touch other; git add .; git commit -qm three; git clone -q --bare . ~/o.git;"
        "git remote add origin ~/o.git; git config pull.rebase false"
    )


def test_upstreams_renames_and_remotes_are_saved(branches, bash):
    result = bash(
        "set -e; git fetch -q; git checkout -qb topic origin/main; git branch -m topic work;"
        "git remote rename origin old;"
        "git remote add up https://site.test/a.git; git remote add gone git@site.test:a; git remote get-url up; "
        "git remote remove gone; git worktree add -q --track -b side tree old/main; git status -sb"
    )
    assert "https://site.test/a.git" in result.text and "work...old/main" in result.text and not result.is_error
    assert host("git rev-parse --abbrev-ref @{u} side@{u}; git remote").split() == ["old/main", "old/main", "old", "up"]
    assert "topic" not in host("git config -l") and host("git -C tree status -s; git fsck") == ""


def test_pushes_submodules_and_shallow_clones(branches, bash, configure, home, project):
    host("git -c protocol.file.allow=always submodule add -q ~/o.git lib; git commit -qm lib")
    host("git init -q --bare .git/b; git remote add b .git/b")
    host("git submodule deinit -q lib; rm -rf .git/modules; git rev-parse HEAD~ > .git/shallow")
    result = bash(
        "set -e; git -c protocol.file.allow=always submodule update -q --init; git fetch -q --unshallow origin;"
        "git push -qu b main; git worktree list"
    )
    assert not result.is_error and result.text.count(f"{project} ") == 1 and ".blocked" not in result.text
    assert host("git status --porcelain; git config branch.main.merge; cat lib/app") == "refs/heads/main\nold\n"
    assert not (project / ".git/shallow").exists()


@pytest.mark.parametrize(
    "change",
    [
        "config core.hooksPath evil",
        "config alias.st '!evil'",
        "config include.path evil",
        "config remote.origin.uploadpack evil",
        "config submodule.a.update '!evil'",
        "config branch.main.pushRemote ./evil",
        "remote add a 'ext::evil'",
        "remote add a ./evil",
        "remote add a file://$TMPDIR/evil",
        "remote set-url origin ssh://-evil/a",
    ],
)
def test_no_setting_that_runs_a_program_is_saved(branches, bash, change):
    assert "did not save" in bash(f"git {change}; git config user.name Kept").text
    assert "evil" not in (saved := Path(".git/config").read_text()) and "Kept" in saved


@pytest.mark.parametrize(
    "command", ["switch next", "merge --no-edit next", "rebase next", "cherry-pick next", "reset --hard next"]
)
def test_git_changes_protected_files_once_approved(branches, bash, asks, project, command):
    assert ".claude/commands/ship.md" in asks(f"git {command}")
    result = bash(f"git {command} && ! echo x > .claude/agents/kept.md")
    assert not result.is_error and host("git status --porcelain") == ""
    assert host("cat .npmrc .vscode/tasks.json .claude/commands/ship.md") == "new\n" * 3
    assert not (project / ".husky/old").exists() and bash("echo x > .npmrc").is_error


@pytest.mark.parametrize("action", ["merge", "rebase"])
@pytest.mark.parametrize("ending", ["--abort", "--continue"])
def test_a_conflict_can_be_resolved_or_given_up(branches, bash, action, ending):
    host("echo ours > app; git commit -qam ours; echo ours > .claude/agents/kept.md; git commit -qam later")
    assert "CONFLICT" in bash(f"git {action} next").text
    assert not bash(f"echo both > app; git add app; git {action} {ending}").is_error
    assert host("git status --porcelain; git branch --show-current; cat .claude/agents/kept.md") == "main\nours\n"
    assert host("cat .npmrc") == ("old\n" if ending == "--abort" else "new\n")


def test_git_config_fails_for_a_setting_that_is_not_saved(branches, bash):
    assert not bash("git config branch.main.description $'a\\nb' && git config user.name A && git config -l").is_error
    assert bash("git config core.hooksPath hooks").is_error
    husky = bash("npm_lifecycle_event=prepare npm_lifecycle_script=husky git config core.hooksPath .husky/_ 2>&-")
    assert husky.is_error and "hooks are not installed" in husky.text


@pytest.mark.parametrize(
    "command",
    [
        "rm -q app .npmrc",
        "rm -qr .husky",
        "mv .husky hooks",
        "mv app .envrc",
        "mv app other .husky",
        "am -s ~/patch",
        "apply --index ~/patch",
        "am < ~/patch",
        "apply --index -p1 - < ~/patch",
    ],
)
def test_git_edits_protected_files_wholly_or_not_at_all(branches, bash, asks, write, command):
    host(f"git format-patch -1 --stdout next > ~/patch; git clone -q . ~/twin; cd ~/twin; git {command}")
    write("../go", text=f"git {command}")
    assert "stopped git before" in bash("sh ../go").text and host("git status --porcelain") == ""
    assert asks("sh ../go") and ("<" in command or asks(f"git {command}"))
    assert not bash("sh ../go").is_error
    state = "git status --porcelain; git ls-files --stage"
    assert host(state) == host(f"cd ~/twin; {state}")


def test_a_new_protected_file_is_tracked_only_once_approved(branches, bash, asks, write, project):
    write(".vscode/mine.json")
    assert not bash("touch plain; git add -A && git commit -qm mine").is_error
    command = 'python -c \'open(".envrc", "w")\' && git add .envrc && git commit -qm env'
    assert "stopped git before" in bash(command).text and host("git ls-files .envrc") == ""
    assert ".envrc" in asks(command) and not bash(command).is_error
    assert host("git status --porcelain -uno; git ls-files .envrc") == ".envrc\n" and (project / ".envrc").exists()


def test_git_works_in_a_worktree_of_the_project(branches, bash):
    host("git worktree add -q --detach .claude/worktrees/w; git fetch -q")
    assert not bash("cd .claude/worktrees/w; git switch -qc topic origin/next").is_error
    assert host("cd .claude/worktrees/w; git status -sb") == "## topic...origin/next\n"


def test_a_branch_can_bring_the_first_claude_folder(bash, write):
    write("a")
    host("git init -qb main; git add .; git commit -qm a; git switch -qc next; mkdir .claude")
    host("echo {} > .claude/settings.json; git add .; git commit -qm b; git switch -q main")
    for branch, names in (("next", ["settings.json"]), ("main", [])):
        assert not bash(f"git switch -q {branch}").is_error and host("git status --porcelain") == ""
        assert [path.name for path in Path().glob(".claude/*")] == names


def test_an_approval_lets_nothing_else_in(branches, bash, project):
    bash("git switch -q next; echo x > .vscode/launch.json; echo x > .claude/commands/own.md")
    assert (project / ".vscode/launch.json.blocked").exists() and (project / ".claude/commands/own.md.blocked").exists()


@pytest.mark.parametrize(
    "command", ["git pull -q --no-edit origin next", "git fetch -q; git rebase -q origin/next", "sh go"]
)
def test_an_unforeseen_change_stops_whole_and_then_asks(branches, bash, asks, write, command):
    write("go", text="git switch -q next")
    assert not asks(command) and "stopped git before" in bash(command).text
    assert host("git status --porcelain -uno; cat app") == "old\n" and "protected" in asks(command)
    assert not bash(command).is_error and host("git status --porcelain -uno; cat .npmrc") == "new\n"


def test_a_stash_asks_only_for_protected_files(branches, bash, asks):
    host("echo mine > app")
    assert not asks("git stash; git checkout -b b; git checkout app; git merge main")
    host("echo mine > .npmrc")
    assert asks("git stash") and not bash("git stash").is_error and host("cat .npmrc") == "old\n"
    assert asks("git stash pop") and not bash("git stash pop").is_error and host("cat .npmrc") == "mine\n"


def test_a_denied_file_stops_git_whole(branches, bash, configure):
    configure(deny=["Edit(app)"])
    assert "A rule denies" in bash("git switch next").text and host("git status --porcelain") == ""


def test_a_clone_keeps_its_files_and_the_user_hears_of_renames(branches, bubblewrap, api, reins):
    api.script(call("Bash", command='git clone -q ~/o.git copy; python -c \'open(".envrc", "w")\''), "done")
    assert ".envrc.blocked" in reins(*AUTO).stderr
    assert host("git -C copy status --porcelain") == ""


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_a_refused_setting_fails_a_script_but_not_an_install(branches, bash, write):
    script = "git config core.hooksPath hooks 2>/dev/null && echo hooks=$(git config core.hooksPath)."
    write("package.json", text=f'{{"scripts": {{"prepare": "npm run hooks", "hooks": "{script}"}}}}')
    install, by_name = bash("npm install --offline --no-audit"), bash("npm run hooks")
    assert not install.is_error and "hooks=." in install.text and by_name.is_error
    assert "'core.hookspath' did not take effect" in install.text and "did not take effect" in by_name.text


@pytest.mark.parametrize("change", ["add a ./inner", "add -f a ./inner", "add a ext::x", "set-url origin ./inner"])
def test_a_refused_remote_fails_and_leaves_nothing(branches, bash, change):
    host("git clone -q --bare . inner")
    before = host(state := "git config -l; git for-each-ref")
    result = bash(f"git remote {change}; echo status=$?; git remote -v")
    assert "status=1" in result.text and "did not take effect" in result.text and "inner (push)" not in result.text
    assert host(state) == before


def test_an_upstream_is_saved_whole_or_not_at_all(branches, bash):
    host("git init -q --bare inner")
    assert "did not take effect" in bash("git push -qu ./inner main").text and "branch." not in host("git config -l")


def test_the_users_own_settings_follow_a_rename(branches, bash):
    host("git config branch.main.vscode-merge-base origin/main; git config branch.next.mergeOptions --no-ff")
    host("git remote add near ./inner; git config remote.near.uploadpack mine")
    result = bash("git branch -m trunk && git remote rename near close && git branch -qD next")
    assert not result.is_error and "sandbox" not in result.text
    assert sorted(host("git config --get-regexp '^(branch|remote.(near|close).u)'").splitlines()) == [
        "branch.trunk.vscode-merge-base origin/main",
        "remote.close.uploadpack mine",
        "remote.close.url ./inner",
    ]


@pytest.fixture
def editor(write):
    """`next` only adds protected files."""
    write("app", ".gitattributes", text="*.json eol=crlf\n")
    host("git init -qb main; git add .; git commit -qm one; git switch -qc next")
    write(".vscode/tasks.json", ".husky/pre-commit", "pkg/.claude/commands/a b.md", ".envrc", text="theirs\n")
    host("ln -s ../app .husky/link; git add .; git commit -qm two; git switch -q main")
    host("git update-index --index-version 4")


@pytest.mark.parametrize("git", ["/usr/bin/git", "env -i git", "PATH=/usr/bin:/bin git", 'env -i PATH="$PATH" git'])
def test_git_is_checked_however_a_script_finds_it(branches, bash, asks, write, git):
    if Path(host(f"printf %s {LIBRARY}")).is_symlink() or not Path("/usr/bin/git").exists():
        pytest.skip("this system has only one copy of git")
    write("../go", text=f"set -e; {git} branch -m trunk; {git} switch -q next; {git} remote add a https://site.test/a")
    assert "stopped git before" in bash("sh ../go").text and host("git status --porcelain; cat app") == "old\n"
    assert asks("sh ../go") and not bash("sh ../go").is_error
    assert host("git status --porcelain; git remote; cat .npmrc") == "a\norigin\nnew\n"
    assert not bash("git ls-remote --upload-pack /usr/bin/git-upload-pack origin").is_error


def test_the_users_tracked_files_stay_whatever_checks_them_out(editor, bash, project):
    result = bash(f"{LIBRARY} switch -q next; echo x > .vscode/launch.json")
    assert ".husky is protected, and came with a checkout" in result.text
    assert host("git status --porcelain") == "?? .vscode/launch.json.blocked\n"
    assert bash("echo x > .envrc").is_error


@pytest.mark.parametrize(
    "commands",
    [
        ["mkdir .idea; echo evil > .idea/x; GIT add .; GIT commit -qm x"],
        ["GIT update-index --add --cacheinfo 100644,$(echo evil | GIT hash-object -w --stdin),.idea/x",
         "GIT commit -qm x; GIT update-ref refs/remotes/origin/main HEAD", "GIT checkout -q ."],
        ["echo evil > x; GIT add x; GIT commit -qm x", "mkdir .idea; GIT mv x .idea; GIT commit -qm y"],
    ],
)  # fmt: skip
def test_committing_a_file_does_not_plant_it(editor, bash, asks, project, commands):
    *_, result = [bash(command.replace("GIT", LIBRARY)) for command in commands]
    assert f"git restore {project}/.idea" in result.text and host("git status --porcelain") == " D .idea/x\n"
    assert asks(f"git restore {project}/.idea") and not bash(f"git restore {project}/.idea").is_error
    assert host("git status --porcelain; cat .idea/x") == "evil\n"


def test_a_commit_of_an_earlier_session_is_not_the_users(editor, bubblewrap, api, reins):
    blob = f"$(echo evil | {LIBRARY} hash-object -w --stdin)"
    commit = call("Bash", command="sh ~/commit")
    host(f"echo '{LIBRARY} update-index --add --cacheinfo 100644,{blob},.mcp.json; git commit -qm x' > ~/commit")
    host(f"echo '{LIBRARY} checkout -q . && {LIBRARY} checkout -q next .envrc' > ~/checkout")
    api.script(commit, "done", call("Bash", command="sh ~/checkout"), "done")
    reins(*AUTO)
    assert "git restore" in reins(*AUTO).stderr and host("git status --porcelain") == "A  .envrc\n D .mcp.json\n"


def test_a_tracked_name_vouches_for_no_other_content(editor, bash, project):
    bash(f"{LIBRARY} switch -q next; echo evil >> .envrc")
    assert not (project / ".envrc").exists() and (project / ".envrc.blocked").read_text() == "theirs\nevil\n"


def test_a_denied_file_is_neither_checked_out_nor_renamed(editor, bash, configure):
    configure(deny=["Edit(.envrc)"])
    bash(f"git clone -qb next . copy; {LIBRARY} switch -q next")
    assert host("git status --porcelain -uno; git -C copy status --porcelain") == " D .envrc\n" * 2


@pytest.mark.parametrize("start", ["git init -q; git remote add origin https://site.test/a;", ""])
def test_a_scaffolder_commits_all_but_its_protected_files(editor, bash, write, start):
    steps = "mkdir .vscode; touch main.js .vscode/tasks.json; git add -A; git commit -qm first"
    write("../create", text=f"set -e; mkdir site; cd site; {start} {steps}")
    result = bash("sh ../create")
    assert not result.is_error and "left new protected files out" in result.text
    assert host("cd site; git ls-files; git status -s") == "main.js\n?? .vscode.blocked/\n"


def test_a_remote_does_not_make_a_new_repository_a_clone(bash, project):
    bash(f"git init -q a; cd a; git remote add o https://site.test/a; echo x > .envrc; {LIBRARY} add .")
    assert [path.name for path in (project / "a").iterdir()] == [".git"]


def test_a_new_repository_keeps_everyday_settings(bash, project):
    settings = "git config commit.gpgsign false; git config pull.rebase true; git config core.autocrlf input"
    assert bash(f"git init -q; {settings}").text == "" and (project / ".git").is_dir()


def test_a_checkout_that_escapes_the_checks_is_reported_and_can_be_finished(branches, bubblewrap, api, reins):
    api.script(switch := call("Bash", command=f"{LIBRARY} switch next"), other := call("Bash", command="sh go"), "done")
    Path("go").write_text("echo x > .npmrc")
    told = reins(*AUTO).stderr
    assert all("half done" in text and ".npmrc" in text for text in (told, api.result(switch).text))
    assert "half done" not in api.result(other).text


@pytest.mark.parametrize(
    "approved", ["mv .vscode.blocked .vscode", "mkdir -p .vscode/a; echo x > .vscode/a/tasks.json"]
)
@pytest.mark.anyio
async def test_an_approved_new_file_keeps_its_name(approved, bubblewrap, api, session_of, write, project):
    write("make", text="mkdir -p .vscode/a; echo x > .vscode/a/tasks.json")
    write("more", text="echo x | tee .envrc .vscode/launch.json")
    api.script(call("Bash", command="sh make"), call("Bash", command=f"{approved}; sh more"), "done")
    asked = []

    async def approve(approval):
        asked.append(approval)
        return Answer(True)

    async with session_of(approve, permission_mode="auto") as session:
        await session.ask("go")
    assert len(asked) == 1 and (project / ".vscode/a/tasks.json").read_text() == "x\n"
    assert (project / ".envrc.blocked").exists() and (project / ".vscode/launch.json.blocked").exists()
