"""The receipt of a turn, and its review."""

import json
import random
import re
import shutil
import stat
from collections import Counter

import pytest

from agent.features.undo.views import FileChange, Receipt
from agent.render.changes import ShownFile, ShownReceipt
from agent.render.lines import unstyled, width
from agent.repl.review import Review
from tests.repl.terminal import DOWN, ENTER, ESC, TAB
from tests.support.replies import Hold, Reply, call
from tools.display import Diff
from tools.files.diff import hunks_between

FREE = "--dangerously-skip-permissions"
RIGHT = "\x1b[C"
LINES = b"\xef\xbb\xbf" + b"\r\n".join(b"line %d \xe9" % number for number in range(1, 31))
TWO_HUNKS = "sed -i.bak -e 's/line 3 /line three /' -e 's/line 30 /line thirty /' a.txt; rm a.txt.bak"


def changed(api, start, command, *later, **options):
    api.script(call("Bash", command=f"export LC_ALL=C; {command}"), "Done.", *later)
    terminal = start(FREE, **options)
    terminal.send("work")
    terminal.wait_idle("· Tab to review")
    return terminal


def leave(terminal):
    terminal.send("/exit")
    terminal.ended()


def review(terminal, *keys):
    terminal.press(TAB)
    terminal.wait("Review · file")
    for key in keys:
        terminal.press(key)


def test_the_receipt_lists_what_tools_and_commands_changed_in_this_turn_alone(api, start, project):
    (project / "a.py").write_text("one\ntwo\n")
    (project / "old.txt").write_text("x\ny\nz\n")
    api.script(
        call("Write", file_path="src/new.py", content="a\nb\n"),
        call("Bash", command="echo three >> a.py; rm old.txt; printf '\\0' > blob"),
        "First.",
        call("Bash", command="true"),
        "Second.",
        call("Bash", command="chmod 755 a.py"),
        "Third.",
    )
    terminal = start(FREE)
    terminal.send("work")
    terminal.wait_idle("Tab to review")
    assert re.search(r"▌ 4 files changed  \+3 -3 · \d+ s · <?\$\d\.\d\d · Tab to review", terminal.text)
    rows = ["changed a.py        +1", "created blob        binary", "deleted old.txt     -3", "created src/new.py  +2"]
    assert "\n".join(f"▌ {row}" for row in rows) in terminal.text
    terminal.send("look")
    terminal.wait_idle("Second.")
    terminal.send("more")
    terminal.wait_idle("▌ changed a.py  mode 644 to 755")
    assert terminal.text.count(" changed  +") == terminal.text.count("1 file changed ·") == 1


def test_a_branch_keeps_the_review_and_its_model_is_told(api, start, project):
    (path := project / "a.txt").write_bytes(LINES)
    terminal = changed(api, start, TWO_HUNKS, "Noted.")
    terminal.send("/branch")
    terminal.wait_idle("You are now in a copy")
    review(terminal, "R", ENTER)
    terminal.wait("Reverted changes in a.txt")
    assert path.read_bytes() == LINES
    terminal.send("next")
    terminal.wait_idle("Noted.")
    assert "reverted these: a.txt" in api.requests[-1].last_text
    terminal.send("/undo")
    terminal.answer("Bring back what the review reverted", "1")
    terminal.until(lambda: b"thirty" in path.read_bytes())


def test_a_resumed_receipt_is_reviewed_once_and_what_was_saved_since_stays(api, start, project):
    (path := project / "a.txt").write_bytes(LINES)
    leave(changed(api, start, TWO_HUNKS, "I see."))
    path.write_bytes(path.read_bytes().replace(b"line 15", b"mine"))
    terminal = start("-c")
    terminal.wait_idle("Tab to review")
    review(terminal, "r", ENTER)
    terminal.wait_idle("Reverted changes in a.txt.")
    assert path.read_bytes() == LINES.replace(b"line 15", b"mine").replace(b"line 30", b"line thirty")
    leave(terminal)
    terminal = start("-c")
    terminal.send("next")
    terminal.wait_idle("I see.")
    assert "reverted these: a.txt" in json.dumps(api.requests[-1].body) and "Tab to review" not in terminal.text


def test_a_receipt_whose_snapshots_have_expired_is_only_shown(api, start, home):
    leave(changed(api, start, "echo x > a.txt"))
    shutil.rmtree(home / ".reins/undo")
    terminal = start("-c")
    terminal.send("/diff")
    terminal.wait_idle("No file has changed")
    assert "▌ created a.txt" in terminal.text and "Tab to review" not in terminal.text


def test_a_turn_that_is_stopped_has_its_receipt_too(api, start):
    api.script(call("Bash", command="echo x > a.txt"), Reply("Half of it", fault=Hold(at=3)))
    terminal = start(FREE)
    terminal.send("work")
    terminal.until(lambda: len(api.requests) == 2)
    terminal.press(ESC)
    terminal.wait("▌ created a.txt  +1")


def test_one_hunk_is_reverted_byte_for_byte_the_model_is_told_and_undo_brings_it_back(api, start, project):
    (path := project / "a.txt").write_bytes(LINES)
    path.chmod(0o750)
    terminal = changed(api, start, TWO_HUNKS, "Noted.")
    after = path.read_bytes()
    review(terminal, "k", DOWN, "r", "c")
    terminal.type("digits, please")
    terminal.press(ENTER)
    terminal.wait("Enter revert 1 change and send 1 comment")
    assert "✘ revert 1 of 2" in terminal.screen and path.read_bytes() == after
    terminal.press(ENTER)
    terminal.wait_idle("Noted.")
    assert path.read_bytes() == LINES.replace(b"line 3 ", b"line three ")
    assert stat.S_IMODE(path.stat().st_mode) == 0o750
    told = json.dumps(api.requests[-1].body["messages"])
    assert "reverted these: a.txt (your change at line 30)" in told
    assert "a.txt, line 30 (reverted): digits, please" in told
    terminal.send("/undo")
    terminal.answer("Bring back what the review reverted", "y")
    terminal.wait("Restored 1 path")
    assert path.read_bytes() == after


def test_whole_files_go_back_with_their_modes_and_folders(api, start, project):
    (project / "blob").write_bytes(b"\0\1\2")
    (project / "gone").mkdir(0o700)
    (project / "gone/run").write_text("x")
    (project / "gone/run").chmod(0o711)
    terminal = changed(api, start, "echo y >> blob; rm -r gone; mkdir -p new/deep; echo z > new/deep/f; echo k > stays")
    review(terminal, "R", RIGHT, "r", DOWN, "R", ENTER)
    terminal.wait("Reverted changes in blob, gone/run, new/deep/f")
    assert (project / "blob").read_bytes() == b"\0\1\2" and (project / "stays").exists()
    assert [stat.S_IMODE((project / name).stat().st_mode) for name in ("gone", "gone/run")] == [0o700, 0o711]
    assert not (project / "new").exists() and len(api.requests) == 2


def test_what_the_user_saved_since_is_never_overwritten(api, start, project):
    for name in "ab":
        (project / f"{name}.txt").write_bytes(LINES)
    terminal = changed(api, start, f"{TWO_HUNKS}; cp a.txt b.txt; echo new > c.txt")
    review(terminal, "R", RIGHT, "R", RIGHT, "R")
    after = (project / "a.txt").read_bytes()
    mine = {"a": after.replace(b"line 15", b"mine\r\nline 15"), "b": after.replace(b"three", b"3!"), "c": b"mine"}
    for name, data in mine.items():
        (project / f"{name}.txt").write_bytes(data)
    terminal.press(ENTER)
    terminal.wait("Left b.txt as it is: you have changed the same lines since")
    assert terminal.shows("Left c.txt as it is")
    mine["a"] = LINES.replace(b"line 15", b"mine\r\nline 15")
    assert {name: (project / f"{name}.txt").read_bytes() for name in mine} == mine


def test_closing_changes_nothing_and_keeps_the_choices_and_a_long_change_scrolls(api, start, project):
    terminal = changed(api, start, "seq 1001 1100 > a.txt; echo x > b.txt", columns=60, rows=20)
    before = terminal.text
    review(terminal, " ", DOWN)
    terminal.wait("+ 1015")
    assert "+ 1001" not in terminal.screen and "↓ more" in terminal.screen
    for key in (RIGHT, "r", ESC):
        terminal.press(key)
    terminal.until(lambda: terminal.text == before)
    review(terminal)
    assert "Enter revert 1 change" in terminal.screen and (project / "b.txt").exists()


def test_the_review_fits_any_window_whatever_is_pressed():
    chance = random.Random(1)
    old = "".join(f"line {number}\n" for number in range(90))
    diff = Diff("a.py", hunks_between(old, old.replace("5\n", "漢" * 50 + "\n")))
    files = [FileChange(f"{'文/' * n}\x1b[2J", "changed", "", "why" * (n % 2), diff) for n in range(0, 45, 5)]
    page = Review(Receipt([*files, FileChange("b", "deleted", "binary", "", Diff("b", []))]), lambda: None)
    for _ in range(150):
        page.press(chance.choice(["down", "down", "up", "right", "left", " ", "b", *"krKRcC"]))
        if page.entry:
            page.enter("a comment\nof some length " * 9)
        columns, rows = chance.randrange(10, 90), chance.randrange(2, 40)
        lines = page.page(columns, rows)
        assert len(lines) == rows and max(map(width, lines)) <= columns and "\x1b[2J" not in "".join(lines)


@pytest.mark.parametrize("columns", [30, 80, 120])
def test_a_receipt_cuts_no_path_and_reads_no_markup(columns):
    paths = [f"[red]{'文/deep/' * number}:smile:.py" for number in range(40)]
    files = [ShownFile(path, "changed", "mode 644 to 755", True, 1, 2) for path in paths]
    rows = [unstyled(row) for row in ShownReceipt("", files, 500, "1 s").rows(columns, whole=True)]
    assert max(map(width, rows)) <= columns
    assert Counter("".join(paths) + "mode644to755maybeyours+1-2" * 40) <= Counter("".join(rows))
    assert len({row.index("[red]") for row in rows if "[red]" in row}) == 1
