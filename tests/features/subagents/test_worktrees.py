import json
import os
import re
import shutil
import subprocess

import pytest

from agent.api import Answer
from tests.features.subagents.stage import agent, git, settle
from tests.support.replies import call

pytestmark = pytest.mark.anyio
BYPASS = {"permission_mode": "bypassPermissions"}


@pytest.fixture
def tree(repository):
    return repository / ".claude/worktrees/w"


def enter(**fields):
    return call("EnterWorktree", **fields or {"name": "w"})


async def agree(approval):
    return Answer(True)


async def test_work_happens_in_the_worktree_and_is_kept(api, stage, session_of, repository, tree):
    found, where = call("Grep", pattern="committed"), call("Bash", command="pwd")
    write, leave = call("Write", file_path="b.txt", content="new"), call("ExitWorktree", action="keep")
    stage.script("main", enter(), write, found, leave, where)
    async with session_of(permission_mode="acceptEdits") as session:
        await session.ask("go")
    assert (tree / "b.txt").read_text() == "new" and git(tree, "branch", "--show-current") == "worktree-w"
    assert "a.txt" in api.result(found).text and api.result(where).text == str(repository)
    assert git(repository, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    "work",
    [
        "echo x >> a.txt",
        "touch new.txt",
        "git config status.showUntrackedFiles no; touch new.txt",
        "git update-index --assume-unchanged a.txt; echo x >> a.txt",
        "git commit -q --allow-empty -m Work",
        "git commit -q --allow-empty -m Work; git switch -qc other main",
        "git switch -q --detach; git commit -q --allow-empty -m Work",
    ],
)
async def test_unsaved_work_goes_only_when_told(api, stage, session_of, repository, tree, work):
    stage.script("main", enter(), call("Bash", command=work), refused := call("ExitWorktree", action="remove"))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
        assert "Nothing was removed. It holds" in api.result(refused).text and session.workspace.root == tree
        stage.script("main", discard := call("ExitWorktree", action="remove", discard_changes=True))
        await session.ask("Throw it away")
    assert "Discarded" in api.result(discard).text and not tree.exists()
    assert not git(repository, "branch", "--list", "worktree-w")


@pytest.mark.parametrize("work", ["true", "git commit -q --allow-empty -m Work; git branch saved"])
async def test_a_worktree_with_nothing_to_lose_is_removed(stage, session_of, tree, work):
    stage.script("main", enter(), call("Bash", command=work), call("ExitWorktree", action="remove"))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    assert "Removed" in stage.requests["main"][-1].last_text and not tree.exists()


async def test_a_worktree_is_not_removed_under_a_running_task(api, stage, session_of, tree):
    remove = call("ExitWorktree", action="remove", discard_changes=True)
    out_and_in = [call("ExitWorktree", action="keep"), enter()]
    stage.script("main", enter(), call("Bash", command="sleep 60", run_in_background=True), out_and_in, remove)
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    assert "still run" in api.result(remove).text and tree.exists()


async def test_a_worktree_is_not_removed_under_another_session(api, stage, session_of, tree):
    refused, later = (call("ExitWorktree", action="remove", discard_changes=True) for _ in range(2))
    async with session_of(worktree="w") as session:
        async with session_of(worktree="w"):
            stage.script("main", refused)
            await session.ask("go")
        assert "Another agent or session" in api.result(refused).text and tree.exists()
        stage.script("main", later)
        await session.ask("It has gone")
    assert not tree.exists()


async def test_discarded_work_can_be_had_back_from_a_commit(api, stage, session_of, repository, tree):
    work = call("Bash", command="git commit -q --allow-empty -m Precious; echo new > b.txt; echo changed > a.txt")
    stage.script("main", enter(), work, discard := call("ExitWorktree", action="remove", discard_changes=True))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    commit = re.search("[0-9a-f]{40}", api.result(discard).text)[0]
    assert [git(repository, "show", f"{commit}:{name}.txt") for name in "ab"] == ["changed", "new"]
    assert git(repository, "log", "-1", "--format=%s", f"{commit}^") == "Precious" and not tree.exists()


async def test_one_that_the_user_made_under_that_name_is_not_removed(api, stage, session_of, repository, tree):
    git(repository, "worktree", "add", "-q", "-b", "mine", tree)
    stage.script("main", entry := enter(), remove := call("ExitWorktree", action="remove", discard_changes=True))
    async with session_of() as session:
        await session.ask("go")
    assert "branch mine" in api.result(entry).text and api.result(remove).is_error and tree.exists()


@pytest.mark.parametrize("spelling", ["./config/secret.txt", "/config/**", "/{project}/config/secret.txt"])
@pytest.mark.parametrize("launch", [".", "config"])
async def test_deny_rules_cover_the_copies(api, stage, session_of, repository, tree, put, spelling, launch):
    rule = "./secret.txt" if launch == "config" and spelling[0] == "." else spelling.format(project=repository)
    put(".claude/settings.json", {"permissions": {"deny": [f"Read({rule})"]}})

    def attempts(root):
        secret = root / "config/secret.txt"
        search = call("Grep", pattern="hunter", path=str(root), output_mode="content")
        return [call("Read", file_path=str(secret)), call("Bash", command=f"cat {secret}"), search]

    inside = attempts(tree)
    stage.script("main", enter(), inside, attempts(repository), call("ExitWorktree", action="keep"), attempts(tree))
    async with session_of(cwd=repository / launch, **BYPASS) as session:
        await session.ask("go")
    stage.script("main", attempts(tree))
    async with session_of(cwd=repository / launch, continue_latest=True, **BYPASS) as session:
        await session.ask("In a later run")
    assert "Permission denied" in api.result(inside[0]).text and "hunter2" not in stage.requests["main"][-1].text


async def test_the_mode_stays_one_inside_a_worktree(stage, session_of, tree):
    async def approve(approval):
        return Answer(True, updates=[{"type": "setMode", "mode": "acceptEdits", "destination": "session"}])

    stage.script("main", enter(), call("EnterPlanMode"), call("ExitPlanMode", plan="Do it."))
    async with session_of(approve) as session:
        await session.ask("go")
        assert (session.workspace.root, session.workspace.policy.mode) == (tree, "acceptEdits")


async def test_a_path_must_be_a_worktree_and_asks_when_it_is_elsewhere(api, stage, session_of, repository, tmp_path):
    git(repository, "worktree", "add", "-q", other := tmp_path / "other")
    asked = []

    async def approve(approval):
        asked.append(approval.input["path"])
        return Answer(True)

    refused = [enter(path=".claude/worktrees/none"), enter(name="../up"), call("ExitWorktree", action="keep")]
    inside = [enter(), call("ExitWorktree", action="remove", discard_changes=True)]
    stage.script("main", refused, enter(path=str(other)), inside)
    async with session_of(approve, **BYPASS) as session:
        await session.ask("go")
        assert session.workspace.root == other and asked == [str(other)]
    assert all(api.result(one).is_error for one in refused + inside) and other.exists()


@pytest.mark.parametrize(("setting", "subject"), [("fresh", "First"), ("head", "Local")])
async def test_the_base_is_the_default_branch_or_head(stage, session_of, repository, tree, setting, subject):
    git(repository, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(repository, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    git(repository, "commit", "-q", "--allow-empty", "-m", "Local")
    async with session_of(worktree="w", settings=json.dumps({"worktree": {"baseRef": setting}})):
        assert git(tree, "log", "-1", "--format=%s") == subject


def test_the_flag_starts_in_one_and_a_resume_comes_back(api, stage, reins, repository, tree):
    places = [call("Bash", command="pwd") for _ in range(4)]
    for where, flags in zip(places, (["-w", "w"], ["-c"], ["-c"], ["-w", "w"]), strict=True):
        if where is places[2]:
            git(tree, "commit", "-q", "--allow-empty", "-m", "Precious")
            shutil.rmtree(tree)
        stage.script("main", where)
        done = reins("-p", "go", *flags)
        assert ("is gone" in done.stderr) == (where is places[2])
    assert [api.result(where).text for where in places] == list(map(str, (tree, tree, repository, tree)))
    assert git(tree, "log", "-1", "--format=%s") == "Precious"


def test_clear_stays_in_the_worktree(stage, reins, repository):
    lines = [
        json.dumps({"type": "user", "message": {"role": "user", "content": text}}) for text in ("a", "/clear", "b")
    ]
    reins("-p", "--input-format=stream-json", "--output-format=stream-json", "-w", stdin="\n".join(lines) + "\n")
    (tree,) = (repository / ".claude/worktrees").glob("work-*")
    assert [f"Working directory: {tree}" in request.text for request in stage.requests["main"]] == [True, True]


def test_the_flag_needs_a_repository(reins):
    done = reins("-p", "go", "-w", "w")
    assert done.returncode == 1 and "needs a git repository" in done.stderr


async def test_no_program_of_an_untrusted_project_runs(api, stage, session_of, repository, put):
    put(".git/hooks/post-checkout", f"#!/bin/sh\ntouch {repository}/ran\n").chmod(0o755)
    put(".git/info/attributes", "* filter=mark\n")
    stage.script("main", plain := enter(), call("ExitWorktree", action="keep"), "Done.", filtered := enter(name="x"))
    async with session_of() as session:
        await session.ask("go")
        git(repository, "config", "filter.mark.smudge", f"touch {repository}/ran; cat")
        await session.ask("again")
    assert not api.result(plain).is_error and "--trust" in api.result(filtered).text
    assert not (repository / "ran").exists()


async def test_hooks_make_and_remove_it_without_git(api, stage, session_of, put, home, tmp_path):
    made = tmp_path / "made"
    commands = {"WorktreeCreate": f"mkdir {made}; echo {made}", "WorktreeRemove": f"grep -q {made} && rmdir {made}"}
    put(".claude/settings.json", {"hooks": {event: [{"command": text}] for event, text in commands.items()}}, home)
    where, unchecked = call("Bash", command="pwd"), call("ExitWorktree", action="remove")
    stage.script("main", enter(), where, unchecked, call("ExitWorktree", action="remove", discard_changes=True))
    async with session_of(agree) as session:
        await session.ask("go")
    assert api.result(where).text == str(made) and "cannot be checked" in api.result(unchecked).text
    assert not made.exists()


async def test_an_isolated_agent_leaves_a_worktree_only_if_it_holds_work(api, stage, session_of, repository):
    jobs = [agent("writer", isolation="worktree", name="writer"), agent("reader", isolation="worktree")]
    outside, leave = (
        call("Write", file_path=str(repository / "c.txt"), content="x"),
        call("ExitWorktree", action="keep"),
    )
    stage.script("main", jobs, call("SendMessage", to="writer", message="More"))
    stage.script("writer", call("Write", file_path="b.txt", content="x"), outside, leave, "Written.")
    stage.script("writer", where := call("Bash", command="pwd"))
    async with session_of(permission_mode="acceptEdits") as session:
        await session.ask("go")
        await settle(session)
        assert session.workspace.policy.root == repository
    (tree,) = (repository / ".claude/worktrees").glob("agent-*")
    assert (tree / "b.txt").exists() and str(tree) in api.result(jobs[0]).text and api.result(where).text == str(tree)
    assert api.result(outside).is_error and api.result(leave).is_error
    assert git(repository, "status", "--porcelain") == "" and len(git(repository, "branch").splitlines()) == 2


async def test_an_isolated_agent_that_moves_on_still_reports_its_own(api, stage, session_of, repository, tree):
    git(repository, "worktree", "add", "-q", tree)
    stage.script("main", job := agent("child", isolation="worktree"))
    stage.script("child", call("Write", file_path="b.txt", content="x"), enter(path=str(tree)))
    async with session_of(permission_mode="acceptEdits") as session:
        await session.ask("go")
    (own,) = tree.parent.glob("agent-*")
    assert f"{own} (branch" in api.result(job).text and f"{tree} (branch" in api.result(job).text


async def test_an_isolated_agent_commits_from_its_sandbox_and_cannot_write_at_home(
    api, stage, session_of, repository, define
):
    define("careful", "isolation: worktree")
    commit = call("Bash", command="echo x > b.txt; git add b.txt; git commit -qm Work")
    stage.script("main", agent("child", "careful"))
    stage.script("child", commit, call("Bash", command=f"python3 -c \"open('{repository}/c.txt', 'w')\""))
    async with session_of(permission_mode="auto", trust=True) as session:
        if problem := await session.workspace.shell.sandbox.session.problem():
            pytest.skip(problem)
        await session.ask("go")
    (tree,) = (repository / ".claude/worktrees").glob("agent-*")
    assert git(tree, "log", "-1", "--format=%s") == "Work", api.result(commit)
    assert "Read-only file system" in stage.requests["child"][-1].last_text and not (repository / "c.txt").exists()


def test_undo_takes_back_an_edit_in_a_worktree(stage, reins, tree):
    edit = call("Edit", file_path="a.txt", old_string="committed", new_string="changed")
    stage.script("main", call("Read", file_path="a.txt"), edit)
    reins("-p", "go", "-w", "w", "--permission-mode", "acceptEdits")
    assert (tree / "a.txt").read_text() == "changed\n"
    reins("undo", "--yes")
    assert (tree / "a.txt").read_text() == "committed\n"


@pytest.mark.parametrize("flags", [("-w", "w"), ()])
def test_undo_and_redo_cover_commands_in_an_entered_worktree(stage, reins, repository, tree, flags):
    def files():
        return {path.name: path.read_text() for path in (*tree.rglob("[afm]*.txt"), *repository.glob("home.txt"))}

    steps = [
        call("Write", file_path="first.txt", content="written"),
        call("Bash", command=f"echo more >> a.txt; mkdir d; mv first.txt d/moved.txt; echo 1 > {repository}/home.txt"),
        call("Read", file_path="a.txt"),
        call("Edit", file_path="a.txt", old_string="more", new_string="edited"),
    ]
    stage.script("main", *(steps if flags else [enter(), *steps, call("ExitWorktree", action="keep")]))
    assert "Undo" not in reins("-p", "go", *flags, "--permission-mode", "bypassPermissions").stderr
    assert (after := files()) == {"a.txt": "committed\nedited\n", "moved.txt": "written", "home.txt": "1\n"}
    assert reins("undo", "--yes").returncode == 0
    assert files() == {"a.txt": "committed\n"} and not (tree / "d").exists()
    assert reins("undo", "--redo", "--yes").returncode == 0
    assert files() == after


def test_undo_keeps_the_users_later_change_in_a_worktree_and_goes_back_turn_by_turn(stage, reins, tree):
    for command in ("echo one > a.txt; echo one > b.txt", "echo two > a.txt"):
        stage.script("main", call("Bash", command=command))
        reins("-p", "go", "-w", "w", "--permission-mode", "bypassPermissions")
    (tree / "b.txt").write_text("mine")
    reins("undo", "--yes")
    assert (tree / "a.txt").read_text() == "one\n"
    assert "b.txt as it is" in reins("undo", "--yes").stdout
    assert ((tree / "a.txt").read_text(), (tree / "b.txt").read_text()) == ("committed\n", "mine")


def test_undo_does_not_bring_back_a_removed_worktree(stage, reins, tree):
    leave = call("ExitWorktree", action="remove", discard_changes=True)
    stage.script("main", enter(), call("Bash", command="echo x > a.txt"), leave)
    assert "Undo" not in reins("-p", "go", "--permission-mode", "bypassPermissions").stderr
    reins("undo", "--yes")
    assert not tree.exists()


async def test_an_ask_rule_can_guard_discarding(api, stage, session_of, put, tree):
    put(".claude/settings.json", {"permissions": {"ask": ["ExitWorktree(discard_changes:true)"]}})
    stage.script("main", enter(), discard := call("ExitWorktree", action="remove", discard_changes="true"))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    assert "needs approval" in api.result(discard).text and tree.exists()


NESTED = "git init -q {0}; git -C {0} commit -q --allow-empty -m Inner"
SUBMODULE = "git -c protocol.file.allow=always submodule -q add ../../.. lib; git commit -qm Lib; git branch saved"


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("echo data > dev.log; echo new > b.txt", "dev.log"),
        ("mkdir new; touch new/a.txt new/deep.log", "new/deep.log"),
        (NESTED.format("vendor"), "vendor/"),
        (NESTED.format("config"), "config/.git/"),
        (SUBMODULE, "lib/"),
        (f"{SUBMODULE}; git submodule -q deinit lib", "submodule lib"),
    ],
)
async def test_what_no_commit_can_save_goes_only_at_the_users_word(api, stage, session_of, tree, work, named):
    answers, asked = [False, True], []

    async def approve(approval):
        asked.append(approval.verdict.reason)
        return Answer(answers.pop(0))

    async with session_of(approve, worktree="w", allowed_tools=["ExitWorktree"], **BYPASS) as session:
        subprocess.run(["bash", "-ec", work], cwd=tree, check=True)
        for stays in (True, False):
            stage.script("main", call("ExitWorktree", action="remove", discard_changes=True))
            await session.ask("Throw it away")
            assert tree.exists() == stays
    assert [named in reason for reason in asked] == [True, True]


async def test_a_yes_covers_only_what_was_shown(api, stage, session_of, put, tree):
    async def approve(approval):
        put("later.log", "written meanwhile", tree)
        return Answer(True)

    stage.script("main", discard := call("ExitWorktree", action="remove", discard_changes=True))
    async with session_of(approve, worktree="w") as session:
        put("first.log", "", tree)
        await session.ask("go")
    assert "not agreed to lose later.log" in api.result(discard).text and (tree / "later.log").exists()


async def test_nothing_is_removed_when_the_salvage_fails(api, stage, session_of, repository, put, tree):
    stage.script("main", discard := call("ExitWorktree", action="remove", discard_changes=True))
    async with session_of(worktree="w", trust=True) as session:
        put(".git/info/attributes", "b.txt filter=broken\n")
        git(repository, "config", "filter.broken.clean", "false")
        git(repository, "config", "filter.broken.required", "true")
        put("b.txt", "work", tree)
        await session.ask("go")
    assert "could not be saved" in api.result(discard).text and git(tree, "status", "--porcelain") == "?? b.txt"


async def test_the_salvage_holds_hidden_and_staged_changes(api, stage, session_of, repository, put, tree):
    stage.script("main", discard := call("ExitWorktree", action="remove", discard_changes=True))
    async with session_of(worktree="w") as session:
        git(tree, "update-index", "--skip-worktree", "a.txt")
        put("a.txt", "hidden", tree)
        git(tree, "add", "-f", put("b.log", "staged", tree))
        put("b.log", "latest", tree)
        await session.ask("go")
    commit = re.search("[0-9a-f]{40}", api.result(discard).text)[0]
    saved = [git(repository, "show", commit + name) for name in (":a.txt", ":b.log", "^2:b.log")]
    assert saved == ["hidden", "latest", "staged"] and not tree.exists()


async def test_included_files_are_copied_and_hold_nothing_back(api, stage, session_of, repository, put, tree, tmp_path):
    put(".worktreeinclude", "\ufeff*.log\r\n!skipped.log\r\nplain.txt\r\n")
    for name in ("config/é local.log", ":odd.log", "skipped.log", "plain.txt"):
        put(name, "port = 1").chmod(0o600)
    (repository / "linked.log").symlink_to(os.path.relpath(put("shared.txt", "far", tmp_path), repository))
    copy = tree / "config/é local.log"
    async with session_of(worktree="w", cwd=repository / "config") as session:
        assert {path.name for path in tree.rglob("*.log")} == {copy.name, ":odd.log", "linked.log"}
        assert (tree / "linked.log").read_text() == "far" and not (tree / "plain.txt").exists()
        assert copy.stat().st_mode & 0o777 == 0o600
        for content, stays in (("port = 2", True), ("port = 1", False)):
            copy.write_text(content)
            stage.script("main", call("ExitWorktree", action="remove"))
            await session.ask("go")
            assert tree.exists() == stays


@pytest.mark.parametrize(("work", "kept"), [("true", False), ("echo more >> new/b.txt", True), ("touch x.log", True)])
async def test_an_isolated_agent_starts_from_its_parents_code(api, stage, session_of, repository, put, work, kept):
    git(repository, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(repository, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    git(repository, "commit", "-q", "--allow-empty", "-m", "Local")
    shutil.rmtree(repository / "config")
    for name, content in {"a.txt": "edited\n", "new/b.txt": "new\n", "config": "now a file\n"}.items():
        put(name, content)
    before = git(repository, "status", "--porcelain")
    stage.script("main", agent("child", isolation="worktree"))
    stage.script("child", look := call("Bash", command=f"git log -1 --format=%s; cat a.txt new/b.txt config; {work}"))
    async with session_of(**BYPASS) as session:
        await session.ask("go")
    assert api.result(look).text.splitlines() == ["Local", "edited", "new", "now a file"]
    assert any((repository / ".claude/worktrees").glob("agent-*")) == kept
    assert git(repository, "status", "--porcelain") == before
