import os
import random
import threading
import time

import pytest

from agent import UserError
from agent.features.undo import entries, survey
from agent.features.undo import records as prune
from agent.features.undo.git import Stopped
from agent.features.undo.records import Ledger
from agent.features.undo.snapshots import take_snapshot


def undone_exactly(tree, command):
    before = tree.state()
    tree.run(command)
    assert tree.state() != before
    assert tree.undo().left == {}
    assert tree.state() == before


def test_nothing_of_the_users_git_is_run_applied_or_changed(tree, home, monkeypatch):
    tree.sh(r"""git init -q; printf 'a\r\nb\n$Id: x $\n' > mixed.txt; git add .; git commit -qm one
        echo '* text eol=lf ident filter=spy working-tree-encoding=UTF-16' > .gitattributes
        printf '#!/bin/sh\ntouch ~/ran; cat\n' > ~/spy; chmod +x ~/spy; mkdir ~/hooks
        cp ~/spy ~/hooks/post-index-change; cp ~/spy .git/hooks/post-index-change
        for scope in --local --global; do
          for key in filter.spy.clean filter.spy.smudge core.fsmonitor; do git config $scope $key ~/spy; done
          git config $scope core.autocrlf true; git config $scope core.hooksPath ~/hooks
        done; echo '*.log' > .gitignore; touch x.log""")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tree.root / ".git/index"))
    undone_exactly(tree, "echo new > mixed.txt; echo more > other.txt")
    assert not (home / "ran").exists()


def test_nested_repositories_submodules_and_worktrees(tree, tree_at):
    tree.sh("""git init -q ../library; (cd ../library; echo one > lib.log; git add .; git commit -qm one)
        git init -q; echo '*.log' > .gitignore; git -c protocol.file.allow=always submodule -q add ../library sub
        git commit -qm one; git init -q nested; echo mine > nested/kept.log; git worktree add -q ../linked
        echo scratch >> .git/info/exclude; echo private > ../linked/scratch; echo one > ../linked/file""")
    undone_exactly(tree, "echo two > sub/lib.log; rm nested/kept.log; mkdir nested/new; touch nested/new/file")
    linked = tree_at(tree.root.parent / "linked")
    undone_exactly(linked, "echo two > file")
    assert b"private" not in linked.stored()


def test_ignored_files_are_not_copied_unless_git_tracks_them(tree):
    tree.sh("""git init -q; printf 'build/\n*.log\n' > .gitignore; mkdir build; echo output > build/out
        echo kept > build/forced; echo kept > a.log; git add -f build/forced a.log
        git config --global core.excludesFile '~/mine'; echo personal > ~/mine; echo output > personal""")
    undone_exactly(tree, "echo new > build/forced; rm a.log")
    assert b"output" not in tree.stored()


def test_a_change_of_ignore_patterns_never_makes_old_files_look_new_or_gone(tree):
    tree.sh("echo .env > .gitignore; echo secret > .env; echo one > notes")
    undone_exactly(tree, "echo notes > .gitignore; echo two > notes")
    tree.sh("echo notes > .gitignore; echo private > notes")
    undone_exactly(tree, "echo changed > .env")
    assert b"private" not in tree.stored()


def test_the_only_copy_of_an_uncovered_file_is_not_deleted_for_having_moved(tree):
    tree.sh("echo data > .gitignore; mkdir data; echo rows > data/table; touch -d yesterday data")
    tree.run("mv data archive; touch new")
    plan = tree.store().plan_undo()
    assert [file.heading for file in plan.files] == ["delete new"]
    assert "No copy of data: ignored." in plan.not_covered


@pytest.mark.parametrize(
    "command",
    [
        "mv data/table new",
        "mv ~/table new",
        "mv data/table old",
        "mv data/table new; echo more >> new",
        "mkdir folder; mv data/table folder",
        "mv data/deep folder",
    ],
)
def test_a_file_that_was_moved_in_is_left_unless_the_user_agrees(tree, command):
    tree.sh("echo data > .gitignore; mkdir -p data/deep; echo rows | tee {data,data/deep,~}/table; echo one > old")
    before = tree.state()
    tree.run(f"{command}; touch made")
    after = tree.state()
    assert tree.undo().restored == ["made"]
    assert tree.state() == {path: found for path, found in after.items() if path != "made"}
    tree.redo()
    tree.undo(overwrite=True)
    assert tree.state().items() <= before.items()


def test_a_file_that_was_moved_in_is_followed_through_later_calls(tree):
    tree.sh("echo rows > ~/table")
    with tree.open_turn():
        with tree.command():
            tree.sh("mv ~/table first")
        tree.edit("first", b"rows, edited")
        with tree.command():
            tree.sh("mv first second")
    assert list(tree.undo().left) == ["second"]


def test_copies_that_keep_their_times_and_covered_files_that_move_are_undone(tree):
    tree.sh("echo old > ~/old; touch -d 2020-01-01T00:00:00 ~/old; tar cf ~/old.tar -C ~ old; echo one > a")
    undone_exactly(tree, "tar xf ~/old.tar; cp -p ~/old copy; ln ~/old link; mv a b; echo two >> b")


@pytest.mark.parametrize("init", ["", "--object-format=sha256", "; git config core.splitIndex true"])
def test_a_file_that_git_tracks_later_is_covered_from_then_on(tree, init):
    tree.sh(f"git init -q {init}; printf 'build/\\n*.log\\n' > .gitignore; mkdir build; echo one | tee a.log build/a")
    tree.sh("git add .")
    tree.run("touch first")
    for name in ("a.log", "build/a"):
        tree.sh(f"git add -f {name}")
        undone_exactly(tree, f"rm {name}")


@pytest.mark.parametrize("others", [1, 300])
def test_files_that_change_or_vanish_during_a_snapshot_cost_only_themselves(tree, others):
    tree.sh(f"for n in $(seq {others}); do echo $n > kept$n; done")
    stop = threading.Event()

    def application():
        with open(tree.root / "database", "wb", buffering=0) as database:
            while not stop.is_set():
                database.truncate(random.randrange(1 << 20, 2 << 20))
                os.pwrite(database.fileno(), os.urandom(100), random.randrange(1 << 20))
                (tree.root / "journal").write_text("busy")
                (tree.root / "journal").unlink()

    (writer := threading.Thread(target=application)).start()
    try:
        for _ in range(3):
            tree.run("rm kept1; sleep 0.02")
            tree.undo()
            assert tree.sh("cat kept1") == "1\n"
    finally:
        stop.set()
        writer.join()
    assert not list(tree.store().git.folder.rglob("tmp_pack*"))
    undone_exactly(tree, "rm database")


def test_a_snapshot_that_is_stopped_leaves_nothing_half_written(tree):
    tree.sh("for n in {1..300}; do head -c 100000 /dev/urandom > $n; done")
    store = tree.store()

    def stop_midway():
        deadline = time.monotonic() + 20
        while not any(store.git.folder.glob("objects/**/tmp_pack*")) and time.monotonic() < deadline:
            time.sleep(0.002)
        store.git.stop()

    threading.Thread(target=stop_midway).start()
    with pytest.raises(Stopped), store.git.locked():
        take_snapshot(store.git, store.denied, opening=True)
    assert not list(store.git.folder.rglob("tmp_*"))


@pytest.mark.parametrize("size", [0, 10, 300_000])
def test_an_edited_file_survives_pruning_while_its_turn_is_open(tree, size):
    (tree.root / "a").write_bytes(old := os.urandom(size))
    store = tree.store()
    with tree.open_turn():
        tree.edit("a", b"new")
        os.utime(store.git.folder / "pruned", (0, 0))
        prune.tidy(store.git, 30)
    tree.undo()
    assert (tree.root / "a").read_bytes() == old


def test_denied_files_are_never_copied(tree):
    tree.sh("echo secret > .env; mkdir keys; echo secret > keys/a; ln -s .env link; echo one > file")
    deny = ["Read(.env)", "Read(keys/**)"]
    with tree.turn(deny) as turn:
        turn.name(os.fsencode(tree.root / ".env"), tree.store(deny).denied)
        tree.sh("echo secret two > .env; echo secret > keys/b; echo two > file")
    assert tree.undo().restored == ["file"]
    assert b"secret" not in tree.stored()


def test_a_deny_added_later_holds_for_a_file_that_was_covered(tree):
    tree.run("echo harmless > .env")
    tree.sh("echo secret > .env")
    tree.run("touch file", deny=["Read(.env)"])
    assert b"secret" not in tree.stored()


def test_a_state_folder_inside_the_project_is_left_out(tree, monkeypatch):
    monkeypatch.setenv("REINS_HOME", str(tree.root / "state"))
    tree.run("touch file")
    assert tree.undo().restored == ["file"]


def test_later_changes_by_the_user_are_left_unless_they_agree(tree):
    tree.sh("echo one | tee a b c")
    tree.run("echo agent | tee a b made; rm c; mkdir folder; touch folder/made")
    tree.sh("echo user | tee a c made unrelated folder/mine")
    outcome = tree.undo()
    assert (outcome.restored, list(outcome.left)) == (["b", "folder/made"], ["a", "c", "folder", "made"])
    assert not outcome.failed
    tree.redo()
    edited = tree.state()
    tree.undo(overwrite=True)
    assert tree.sh("echo * folder/*; cat a c") == "a b c folder unrelated folder/mine\none\none\n"
    tree.redo()
    assert tree.state() == edited


def test_consent_covers_only_what_the_preview_showed(tree):
    tree.run("echo agent | tee a b")
    tree.sh("echo user > a")
    store = tree.store()
    plan = store.plan_undo()
    tree.sh("echo again | tee a b")
    assert list(store.restore(plan, overwrite=True).left) == ["a", "b"]


def test_nothing_is_written_through_a_link(tree, home):
    tree.sh("mkdir docs ~/elsewhere; echo one > docs/a; echo theirs > ~/elsewhere/a")
    undone_exactly(tree, "rm -r docs; ln -s ~/elsewhere docs")
    undone_exactly(tree, "rm -r docs; ln -s docs docs")
    tree.run("echo two > docs/a")
    tree.sh("rm -r docs; ln -s ~/elsewhere docs")
    assert "link" in tree.undo(overwrite=True).left["docs/a"]
    assert (home / "elsewhere/a").read_text() == "theirs\n"


def test_hard_links_stay_linked_and_new_ones_are_cut(tree):
    tree.sh("echo one > a; ln a ~/twin; echo b > b; echo c > c")
    undone_exactly(tree, "echo two > a; ln -f b c")
    assert tree.sh("cat ~/twin") == "one\n"


def test_read_only_folders_and_special_files(tree):
    tree.sh("mkdir shut; echo one > shut/a; chmod 444 shut/a; chmod 555 shut; mkfifo pipe; ln -s x .gitmodules")
    undone_exactly(tree, "chmod 755 shut; rm -f shut/a; echo two > shut/b; chmod 555 shut")


def test_a_turn_that_left_only_a_cache_is_passed_over(tree):
    tree.run("echo one > a")
    tree.run("mkdir -p .cache/v; echo '*' > .cache/.gitignore; touch .cache/v/last")
    plan = tree.store().plan_undo()
    assert [file.path for file in plan.files] == ["a"] and plan.not_covered[:-1] == ["No copy of .cache: ignored."]


def test_many_files_at_once(tree):
    tree.sh("mkdir old; for n in {1..300}; do echo $n > old/$n; done")
    undone_exactly(tree, "mv old new")


def test_changes_to_a_tree_that_has_been_still_for_a_while(tree, monkeypatch):
    monkeypatch.setattr(survey, "FRESH_NS", 0)
    tree.sh("mkdir -p a/deep b/deep; echo a > a/deep/file; echo b > b/deep/file; sleep 0.02")
    undone_exactly(tree, "sleep 0.02; mv a c; mv b a; touch a/deep/new; chmod 700 a/deep")


def test_a_file_that_outgrew_the_limit_is_not_overwritten_unasked(tree, monkeypatch):
    monkeypatch.setattr(entries, "MAX_BYTES", 100)
    tree.sh("echo small > log; seq 100 > big")
    tree.run("seq 100 > log; echo small > big")
    assert [file.path for file in tree.store().plan_undo().conflicts] == ["log"]
    assert tree.undo(overwrite=True).restored == ["log"]
    assert tree.sh("cat log big") == "small\nsmall\n"


def test_a_turn_that_floods_the_tree_can_still_be_undone(tree, monkeypatch):
    monkeypatch.setattr(survey, "MOST_PATHS", 10)
    tree.sh("echo one > a")
    tree.run("echo two > a; mkdir flood; touch flood/{1..20}")
    assert tree.undo().restored == ["a"]
    with pytest.raises(survey.TooLarge):
        tree.run("true")


def test_previews(tree):
    tree.sh(r"printf 'one\r\n' > text; printf '\0a' > blob; touch tool swap")
    tree.run(r"printf 'two\r\n' > text; printf '\0b' > blob; chmod 700 tool; rm swap; mkdir swap")
    files = tree.store().plan_undo().files
    assert [file.heading for file in files] == [
        "restore blob (binary)",
        "restore swap (folder to file)",
        "restore text",
        f"restore tool (mode 700 to {(tree.root / 'text').stat().st_mode & 0o777:o})",
    ]
    assert files[2].diff.hunks[0].lines == ["-two", "+one"]


def test_a_damaged_store_costs_no_file(tree):
    tree.sh("echo one > a")
    tree.run("rm a; mkdir a")
    folder = tree.store().git.folder
    tree.sh(f"cd {folder}; rm -r objects/??; for index in index-*; do echo junk > $index; done")
    assert tree.undo().failed
    assert (tree.root / "a").is_dir()
    tree.sh("echo one > b")
    undone_exactly(tree, "echo two > b")


def test_a_turn_that_is_still_writing_is_not_undone(tree):
    with tree.turn(), pytest.raises(UserError, match="still changing"):
        tree.undo()


def test_pruning_keeps_the_latest_records_and_open_turns_and_drops_idle_projects(tree, tree_at, home, monkeypatch):
    monkeypatch.setattr(prune, "MOST_RECORDS", 2)
    (home / "idle").mkdir()
    idle = tree_at(home / "idle")
    idle.run("touch file")
    for word in ("ancient", "older", "newer"):
        tree.run(f"echo {word} > a")
    store, long_ago = tree.store(), time.time() - 40 * prune.DAY
    with tree.turn():
        for path in (store.git.folder / "pruned", idle.store().git.folder):
            os.utime(path, (long_ago, long_ago))
        tree.sh("echo open > a")
        prune.tidy(store.git, 30)
    assert len(Ledger(store.git.folder).ids()) == 2
    assert b"ancient" not in tree.stored()
    assert not idle.store().git.folder.exists()
    assert "pruned" in store.plan_rewind(["prompt 3"], 0, "").not_covered[0]
    tree.undo()
    tree.undo()
    assert tree.sh("cat a") == "older\n"
