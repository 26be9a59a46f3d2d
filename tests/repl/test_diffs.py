"""Diffs in each theme, and output too long to draw in one frame."""

import random
import re

import pytest
from rich.color import Color

from agent.render.diffs import diff_rows
from agent.render.displays import render_brief
from agent.render.lines import unstyled, width
from agent.render.theme import NAMES, THEME, TRUE_COLOUR, Theme
from tests.repl.terminal import ENTER, ctrl
from tests.support.replies import Reply, call
from tools.display import Diff, Hunk
from tools.files.diff import hunks_between

FREE = "--dangerously-skip-permissions"
WHITE, BLACK = "rgb:ffff/ffff/ffff", "rgb:00/00/00"
LONG = "return total(prices, discount=discount, currency=currency, rounding=rounding, limit=1000)\n"
TRUE = {"COLORTERM": "truecolor"}


def edited(api, start, project, *flags, **options):
    (project / "a.py").write_text(LONG)
    edit = call("Edit", file_path="a.py", old_string="1000", new_string="2500")
    api.script(call("Read", file_path="a.py"), edit, "Done.")
    terminal = start(*flags, columns=80, **options)
    terminal.send("work")
    return terminal


@pytest.mark.parametrize(
    ("theme", "env", "background", "row", "word"),
    [
        (None, TRUE, BLACK, "12331c", "1c6630"),
        (None, TRUE, WHITE, "dffbe3", "9de8ad"),
        (None, {"COLORFGBG": "0;15"}, None, "d7ffd7", "87ff87"),
        ("dark-daltonized", TRUE, WHITE, "102c4c", "1a559c"),
    ],
)
def test_an_approval_wraps_and_is_tinted_for_the_terminal(api, start, project, theme, env, background, row, word):
    flags = ("--settings", f'{{"theme": "{theme}"}}') if theme else ()
    terminal = edited(api, start, project, *flags, env=env, background=background)
    terminal.answer("Allow Edit", [])
    assert (terminal.cell("return").bg, terminal.cell("2500").bg) == (row, word)
    assert terminal.cell("return").fg != terminal.cell("prices").fg
    assert terminal.cell("1000").bg not in (row, word, "default") and "rgb:" not in terminal.text


@pytest.mark.parametrize(("env", "colour"), [({"TERM": "xterm"}, "green"), ({"NO_COLOR": "1"}, "default")])
def test_with_few_colours_or_none_the_changed_word_still_stands_out(api, start, project, env, colour):
    terminal = edited(api, start, project, FREE, env=env)
    terminal.wait_idle("Done.")
    assert terminal.cell("2500").reverse and (terminal.cell("return").fg, terminal.cell("return").bg) == (
        colour,
        "default",
    )
    assert b"38;" not in terminal.output and b"]11;" not in terminal.output


def test_diff_and_undo_are_tinted_in_the_repl_and_outside_it(api, start, project):
    terminal = edited(api, start, project, FREE, env=TRUE, background=WHITE)
    terminal.wait_idle("Tab to review")
    terminal.send("/diff")
    terminal.until(lambda: terminal.text.count("2500") == 2)
    assert terminal.cell("2500").bg == "9de8ad"
    terminal.send("/undo")
    terminal.answer("Undo the file changes", [])
    command = start("undo", "--dry-run", env=TRUE, background=WHITE, ready=False, columns=80)
    assert command.ended() == 0 and command.mode == command.first_mode
    assert terminal.cell("1000").bg == command.cell("1000").bg == "9de8ad"


def test_an_answer_about_the_background_that_comes_in_pieces_is_not_typed(start):
    terminal = start()
    for piece in ("a\x1b]11;rgb:ff", "ff/ffff/ffff", "\x07b"):
        terminal.press(piece)
    terminal.until(lambda: terminal.cursor_line == "› ab")


def test_a_late_answer_about_the_background_does_not_reach_the_shell(start):
    terminal = start("--resume", "no-such-session", ready=False)
    terminal.until(lambda: b"]11;?" in terminal.output)
    terminal.pause(0.05)
    terminal.type(f"\x1b]11;{WHITE}\x07")
    assert terminal.ended() == 1 and "rgb:" not in terminal.text


def test_keys_are_drawn_while_a_long_table_is_and_no_row_is_lost(api, start):
    api.script(
        Reply("| a | b |\n|---|---|\n" + "".join(f"| r{n} | x |\n" for n in range(6000)) + "\nEnd.", piece=10**6)
    )
    terminal = start()
    terminal.send("go")
    terminal.until(lambda: b"r0 " in terminal.output)
    terminal.type("ж")
    terminal.until(lambda: b"End." in terminal.output, seconds=60)
    assert terminal.output.index("ж".encode()) < terminal.output.index(b"r5999")
    assert re.findall(r"^r(\d+) ", terminal.text, re.MULTILINE) == list(map(str, range(6000)))


def test_a_long_diff_is_written_whole_before_its_question_takes_keys(api, start):
    api.script(call("Write", file_path="a.py", content="".join(f"v{n} = {n}\n" for n in range(1500))), "Done.")
    terminal = start(columns=40)
    terminal.send("go")
    terminal.until(lambda: "❯".encode() in terminal.output, seconds=60)
    assert terminal.text.count(" + v") == 1500
    terminal.press(ENTER)
    terminal.wait("Tab to review")
    terminal.press(ctrl("o"))
    terminal.until(lambda: "Transcript" in terminal.screen and "v1499 = 1499" in terminal.screen)


def marked(old, new):
    rows = diff_rows(Diff("a.txt", hunks_between(old, new)), 200)
    return [re.findall(r"\x1b\[7;3\dm(.*?)\x1b", row) for row in rows]


def test_words_are_marked_between_the_lines_that_belong_together(monkeypatch):
    monkeypatch.setattr(THEME, "colours", 16)
    old = "open(path, mode, size)\nclose(handle, now)\n"
    new = "# something else\nopen(paths, mode, length)\nclose(handle, later)\n"
    assert marked(old, new) == [["path", "size"], ["now"], [], ["paths", "length"], ["later"]]


def test_changes_that_cannot_be_seen_are_named_and_a_far_one_is_shown():
    def brief(old, new):
        return unstyled("\n".join(render_brief(Diff("a.js", hunks_between(old, new)), 80, 30)))

    assert "← line ending" in brief("a\r\n", "a\n") and "← tabs and spaces" in brief("\ta\n", "    a\n")
    far = brief(f"{'x;' * 50_000}old;{'y;' * 9000}", f"{'x;' * 50_000}new;{'y;' * 9000}")
    assert ";old;" in far and ";new;" in far and far.count("\n") < 6


def test_a_hunk_that_begins_inside_a_docstring_is_coloured_as_code_after_it():
    def last(*lines):
        return list(diff_rows(Diff("a.py", [Hunk(1, 3, 1, 3, [*lines, " return 1"])]), 80))[-1]

    assert last(" the end of it.", ' """') == last(" x = 1", " y = 2")


@pytest.mark.parametrize("colours", [16, 256, TRUE_COLOUR])
def test_rows_fit_and_lose_nothing(monkeypatch, colours):
    monkeypatch.setattr(THEME, "colours", colours)
    chance = random.Random(colours)
    pieces = ["a", "if ", "漢", "\n", "\n", '"""', "/*", "\x1b[31m", "[red]", "\t", "\r", "\f", " "]
    for _ in range(60):
        old, new = ("".join(chance.choices(pieces, k=40)) for _ in "ab")
        diff, columns = Diff(chance.choice(["a.py", "a.c", "a"]), hunks_between(old, new)), chance.randrange(12, 50)
        rows = list(diff_rows(diff, columns))
        assert max(map(width, rows)) <= columns
        lines = [line for hunk in diff.hunks for line in hunk.lines]
        assert unstyled("".join(rows)).count("漢") == "".join(lines).count("漢")


def contrast(*colours):
    def light(name):
        parts = (part / 255 for part in Color.parse(name).get_truecolor())
        red, green, blue = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    return max(map(light, colours)) / min(map(light, colours))


@pytest.mark.parametrize("name", [name for name in NAMES if "ansi" not in name])
def test_every_colour_can_be_read_on_its_row(name):
    theme = Theme(TRUE)
    theme.name = name
    colours = theme.palette.code
    for tint in (theme.palette.added, theme.palette.removed):
        assert contrast(colours.text, tint.word) >= 4.5
        assert min(contrast(getattr(colours, kind), tint.row) for kind in colours.__struct_fields__) >= 4.5
