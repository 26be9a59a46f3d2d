import asyncio
from pathlib import Path

import pytest

from tests.support.shell import host
from tests.tools.shell.waiting import until
from tools.base import Call
from tools.sandbox import files, mounts
from tools.shell.bash import Bash, BashInput

WAITING = "touch began; until [ -e go ]; do sleep 0.01; done"


def test_a_script_cannot_read_a_denied_file(python, configure, write):
    write(".env")
    configure(deny=["Read(./.env)"])
    result = python("print(open('.env').read())")
    assert result.is_error and "sample-secret" not in result.text
    assert "hidden by the deny rule Read(./.env)" in result.text


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("Read(.env)", "a/b/c/d/e/.env"),
        ("Read(*.pem)", "node_modules/x/é key.pem"),
        ("Read(secrets/**)", "a/secrets/b/key"),
        ("Read(~/private/**)", "../home/private/key"),
        ("Read(~/**/*.key)", "../home/a/b/my.key"),
        ("Read(.vscode/key)", ".vscode/key"),
    ],
)
def test_denies_hold_at_any_depth_for_files_made_later(bash, configure, write, rule, name):
    configure(deny=[rule])
    if "**/*" not in rule:  # A search outside the working directories is not repeated at once.
        bash("true")
    write(name)
    write("open.txt", text="shown")
    text = bash(f"cat open.txt '{name}'; ln '{name}' hard; ln -s '{name}' soft; cat hard soft").text
    assert "shown" in text and "sample-secret" not in text


def test_a_denied_link_hides_its_target(bash, configure, write, project):
    write("real")
    (project / ".env").symlink_to("real")
    configure(deny=["Read(.env)"])
    assert "sample-secret" not in bash("cat .env real").text


def test_exemptions_stay_usable(bash, configure, write):
    write(".env.local", "secrets/key")
    write(".env.example", "secrets/README", text="shown\n")
    configure(deny=["Read(.env*)", "Read(!.env.example)", "Read(secrets/**)", "Read(!secrets/README)"])
    text = bash("cat .env.local .env.example secrets/key secrets/README").text
    assert text.count("shown") == 2 and "sample-secret" not in text


def test_moving_a_folder_does_not_shake_off_a_rule(bash, configure, write):
    write("config/prod/keys.json", "app/.env")
    write("node_modules/a/b", text="")
    configure(deny=["Read(config/prod/keys.json)", "Read(.env)"])
    bash("mv config/prod config/p; mv config c; mv app node_modules/a/moved")
    assert "sample-secret" not in bash("grep -r sample .").text


def test_writes_stay_inside(python, bash, configure, home, project):
    result = python(f"open('made', 'w'); open('{home}/escaped', 'w')")
    assert (project / "made").exists() and not (home / "escaped").exists()
    assert f"blocked a write to {home}/escaped" in result.text and "sandbox.filesystem.allowWrite" in result.text
    configure(filesystem={"allowWrite": ["~"]})
    assert not bash("touch ~/escaped").is_error


def test_an_added_directory_becomes_writable_and_keeps_cd(bash, workspace, home):
    assert bash("touch ~/a").is_error
    workspace.policy.directories.append(home)
    assert not bash("cd; touch a").is_error
    assert workspace.cwd == home
    assert bash("touch .reins/x").is_error


def test_the_temporary_folder_lasts_for_the_session(bash, runner, workspace, project):
    file = Path(bash("mktemp").text)
    assert not bash(f"echo a > {file}").is_error and file.read_text() == "a\n"
    runner.run(workspace.cleanup.aclose())
    assert not file.parent.parent.exists() and not list(project.iterdir())


@pytest.mark.parametrize(
    "name", [".mcp.json", ".claude/settings.json", "pkg/.vscode/tasks.json", "a/lefthook.yml", "db/old/1.sql", "ro/a"]
)
def test_protected_and_edit_denied_files_cannot_change(bash, configure, write, project, name):
    write(name, text="kept")
    configure(deny=["Edit(db/old/**)"], filesystem={"denyWrite": ["./ro"]})
    result = bash(f"cat {name}; echo x > {name}; rm -f {name}; echo x > new; mv new {name}")
    assert result.text.count("kept") == 1 and "blocked a change" in result.text
    assert (project / name).read_text() == "kept"


def test_a_bare_edit_deny_leaves_nothing_writable(bash, configure):
    configure(deny=["Edit"])
    assert bash("touch a").is_error and not bash("mktemp").is_error


def test_new_protected_files_never_take_effect(bash, project):
    result = bash("echo x > .envrc; mkdir -p .claude; echo {} > .claude/settings.local.json; touch plain")
    assert sorted(path.name for path in project.rglob("*")) == [".claude", ".envrc.blocked", "plain"]
    assert ".envrc.blocked" in result.text


@pytest.mark.parametrize(
    ("made", "aside"),
    [
        ("old/deep/.envrc", "old/deep/.envrc.blocked"),
        ("new/deep/.claude/settings.json", "new/deep/.claude.blocked/settings.json"),
        ("old/deep/0002.sql", "old/deep/0002.sql.blocked"),
        ("node_modules/a/b.sql", "node_modules/a/b.sql.blocked"),
        ("old/.git", "old/.git.blocked"),
    ],
)
def test_new_protected_and_denied_files_are_set_aside_at_any_depth(bash, configure, write, project, made, aside):
    write("old/deep/0001.sql", "node_modules/a/index.js")
    configure(deny=["Edit(*.sql)"])
    assert ".blocked" in bash(f"mkdir -p $(dirname {made}); echo x > {made}").text
    assert (project / aside).exists() and not (project / made).exists() and (project / "old/deep/0001.sql").exists()


def test_protected_files_that_only_moved_are_kept(bash, write, project):
    write("app/.vscode/settings.json", "app/.npmrc")
    assert bash("mv app web").text == ""
    assert sorted(path.name for path in (project / "web").iterdir()) == [".npmrc", ".vscode"]


def test_a_file_that_the_user_saves_anew_meanwhile_is_kept(bash, runner, workspace, write, project):
    write("app/.envrc")

    async def scene():
        running = asyncio.create_task(Bash(workspace).run(BashInput(WAITING), Call("1")))
        await until((project / "began").exists)
        host("echo mine > saved; mv saved app/.envrc; touch go")
        return await running

    assert "envrc" not in runner.run(scene()).text and (project / "app/.envrc").read_text() == "mine\n"


def test_an_interrupted_command_is_checked_too(bash, runner, workspace, project):
    async def scene():
        command = BashInput(f"mkdir a; touch a/.envrc; {WAITING}")
        running = asyncio.create_task(Bash(workspace).run(command, Call("1")))
        await until((project / "began").exists)
        running.cancel()
        await asyncio.wait([running])
        await workspace.cleanup.aclose()

    runner.run(scene())
    assert [path.name for path in (project / "a").iterdir()] == [".envrc.blocked"]


def test_everyday_git_commands_work(bash, write):
    write("a")
    host("git init -q; git add .; git commit -qm one")
    commands = "touch b; git stash -uq; git stash pop -q; git clean -fdq; git clone -q . copy; git worktree add -q tree"
    result = bash(f"set -e; {commands}")
    assert not result.is_error and "blocked" not in result.text


def test_installed_packages_can_be_replaced(bash, write):
    write("node_modules/x/.vscode/settings.json")
    assert not bash("rm -r node_modules").is_error


def test_credentials_are_hidden_until_allowed(bash, configure, write, workspace):
    write("../home/.ssh/id_test", "../home/.aws/credentials", "../home/.reins/api-key", "../home/token")
    workspace.env["MY_TOKEN"] = "sample-secret"
    configure(credentials={"files": [{"path": "~/token", "mode": "deny"}], "envVars": [{"name": "MY_TOKEN"}]})
    text = bash("cat ~/.ssh/id_test ~/.aws/credentials ~/.reins/api-key ~/token; env").text
    assert "sample-secret" not in text and "sandbox.filesystem.allowRead" in text
    configure(filesystem={"allowRead": ["~/.aws", "~/.reins/api-key", "~"]})
    assert bash("cat ~/.ssh/id_test ~/.aws/credentials ~/.reins/api-key").text.count("sample-secret") == 1


@pytest.mark.parametrize("place", ["../home/.reins", "../elsewhere", "state", ".."])
def test_state_is_hidden_but_for_what_the_session_needs(bash, configure, write, workspace, project, place):
    state = workspace.policy.state = (project / place).resolve()
    workspace.journal.folder = own = state / "projects/key/now"
    records = ["undo/a/objects/b", "projects/key/old.jsonl", "projects/key/now/backups/a", "history.jsonl", "mcp.json"]
    secret = [state / name for name in records]
    secret += [f"../home/{name}" for name in (".reins/undo/c", ".claude/projects/a/b.jsonl", ".claude/file-history/a")]
    needed = [own / "tool-results/a", state / "plugins/data/a", "../home/.claude/skills/a/run"]
    write(*secret)
    write(*needed, text="shown")
    text = bash(f"cat {' '.join(map(str, secret + needed))}; grep -rs sample ..; touch made").text
    assert text.count("shown") == len(needed) and "sample-secret" not in text and (project / "made").exists()
    configure(filesystem={"allowRead": [str(state / "projects")]})
    assert "sample-secret" in bash(f"cat {state}/projects/key/old.jsonl").text


def test_git_leaves_denied_files_out_of_history(bash, configure, write):
    write("secrets/key")
    write("a", text="shown")
    host("git init -q; git add .; git commit -qm one")
    configure(deny=["Read(secrets/**)"])
    text = bash("git log -p; git show HEAD:secrets/key").text
    assert "+shown" in text and "sample-secret" not in text


def test_a_diff_goes_on_past_a_hidden_file_that_git_must_open(bash, configure, write):
    write("secrets/key", "src/a", "z")
    host("touch -d tomorrow secrets/key; git init -q; git add .; git commit -qm one; echo shown > z")
    configure(deny=["Read(secrets/**)"])
    for command in ("git diff", "git -C src diff HEAD --", "git status -vv"):
        result = bash(command)
        assert "+shown" in result.text and not result.is_error


def test_git_leaves_out_what_only_the_settings_hide(bash, configure):
    host("mkdir keys; echo hush | tee .env keys/a; echo shown > keys/b; git init -q; git add .; git commit -qm one")
    configure(filesystem={"denyRead": [".env", "keys"], "allowRead": ["keys/b"]})
    text = bash("git show").text
    assert "+shown" in text and "hush" not in text


def test_a_weaker_rule_does_not_uncover_a_hidden_file(bash, configure, write):
    write("../home/.ssh/id_test", "secrets/key")
    configure(deny=["Edit(~/.ssh/id_test)", "Read(secrets/**)"], filesystem={"allowRead": ["secrets/key"]})
    assert "sample-secret" not in bash("cat ~/.ssh/id_test secrets/key").text


def test_a_new_file_under_a_read_deny_is_reported_and_then_hidden(bash, configure):
    configure(deny=["Read(.env)"])
    assert ".env is protected or denied" in bash("echo x > .env").text
    assert bash("cat .env").is_error


def test_allow_read_opens_part_of_a_denied_folder_but_no_deny_rule(bash, configure, write):
    write("../home/docs/a", "../home/docs/open/key", ".env")
    write("../home/docs/open/b", text="shown")
    reads = {"denyRead": ["~/docs"], "allowRead": ["~/docs/open", ".env"]}
    configure(deny=["Read(.env)", "Read(~/docs/open/key)"], filesystem=reads)
    text = bash("cat ~/docs/a ~/docs/open/* .env").text
    assert "shown" in text and "sample-secret" not in text


def test_a_project_inside_a_hidden_home_stays_writable(bash, configure, tmp_path, write):
    write("../other")
    configure(filesystem={"denyRead": [str(tmp_path)], "allowRead": ["."]})
    assert not bash("touch a").is_error and bash("cat ../other").is_error


def test_the_env_file_cannot_be_changed_from_inside(bash, workspace, write, project):
    write("env.sh", text="export A=1")
    workspace.env["CLAUDE_ENV_FILE"] = "env.sh"
    assert bash("echo $A; echo x >> env.sh").text.split("\n")[1] == "1"
    assert (project / "env.sh").read_text() == "export A=1"


def test_git_and_pytest_work(bash, write):
    write("test_a.py", text="def test_a(tmp_path): (tmp_path / 'a').touch()")
    assert not bash("git init -q").is_error
    result = bash("git add -A && git commit -qm first && git checkout -qb other && pytest -q -p no:hypothesispytest")
    assert "1 passed" in result.text and "first" in host("git log")


def test_git_and_pytest_work_around_hidden_files_that_are_tracked(bash, configure, write, project):
    write(".env.example", "secrets/a/key", "secrets/run", "secrets/README", "a")
    write("test_a.py", text="def test_a(): pass")
    host("chmod +x secrets/run; ln -s run secrets/link; find . -exec touch -h -d yesterday {} +")
    host("git init -q; git add .; git commit -qm one")
    write("secrets/untracked", "private/key")
    configure(deny=["Read(.env*)", "Read(secrets/**)", "Read(!secrets/README)", "Read(private)"])
    assert bash("git status --short").text == ""
    assert not bash("echo x > a; git stash && git stash pop && touch b && git add -A && git commit -am two").is_error
    assert host("git show --name-status --format=").split() == ["M", "a", "A", "b"]
    assert "1 passed" in bash("pytest -q -p no:hypothesispytest").text
    text = bash("cat .env.example secrets/a/key secrets/untracked private/key secrets/README").text
    assert text.count("sample-secret") == 1 and text.count("hidden by the deny rule") == 3
    assert (project / ".env.example").read_text() == "sample-secret"


def test_git_cannot_be_made_to_run_programs_later(bash, project):
    host("git init -q")
    bash("git config core.pager x; touch .git/hooks/pre-commit; echo .. > .git/commondir; mv .git .old")
    assert "pager" not in (project / ".git/config").read_text()
    assert not (project / ".git/hooks/pre-commit").exists() and not (project / ".git/commondir").exists()


def test_a_new_repository_that_names_a_program_is_set_aside(bash, project):
    bash("git init -q; git config core.fsmonitor ./x")
    assert not (project / ".git").exists() and (project / ".git.blocked").is_dir()


def test_commits_work_in_a_worktree(bash, home, project):
    host(f"git init -q ~/main; cd ~/main; git commit -q --allow-empty -m a; git worktree add -q {project}")
    assert not bash("touch f; git add f; git commit -qm second").is_error
    assert bash("touch ~/main/f").is_error and "did not save" in bash("git config core.pager x").text


def test_a_git_file_cannot_make_another_repository_writable(bash, home, write):
    host("git init -q ~/other")
    write(".git", text=f"gitdir: {home}/other/.git")
    assert bash("touch ~/other/.git/x").is_error


def test_limits_are_refusals(bash, configure, write, monkeypatch):
    write(*(f"{n}/.env" for n in range(12)))
    monkeypatch.setattr(mounts, "MAX_MOUNTS", 10)
    configure(deny=["Read(.env)"])
    assert "limit is 10" in bash("true").text
    monkeypatch.setattr(files, "MAX_FOLDERS", 10)
    configure()
    assert "limit of 10 folders" in bash("true").text
