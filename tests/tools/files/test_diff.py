from hypothesis import given
from hypothesis import strategies as st

from tools.display import Hunk
from tools.files.diff import hunks_between

lines = st.lists(st.sampled_from(["", "a", "b", "}", "a\fb"]) | st.integers(0, 30).map(str), max_size=30)


def applied(old, hunks):
    new, row = [], 0
    for hunk in hunks:
        assert hunk.old_start - 1 >= row
        new += old[row : hunk.old_start - 1]
        row = hunk.old_start - 1 + hunk.old_lines
        assert old[hunk.old_start - 1 : row] == [line[1:] for line in hunk.lines if line[0] != "+"]
        assert len(new) == hunk.new_start - 1
        new += [line[1:] for line in hunk.lines if line[0] != "-"]
        assert len(new) == hunk.new_start - 1 + hunk.new_lines
    return new + old[row:]


@given(lines, lines, lines, lines, lines, st.booleans())
def test_the_hunks_turn_the_old_text_into_the_new(start, gone, middle, added, end, final_newline):
    last = [] if final_newline else ["last"]
    old, new = start + gone + middle + end + last, start + middle + added + end + last
    before, after = ("".join(f"{line}\n" for line in text).removesuffix("\n" * len(last)) for text in (old, new))
    assert applied(old, hunks_between(before, after)) == new


def test_distant_changes_get_their_own_hunks_with_three_lines_around():
    before = "".join(f"{n}\n" for n in range(1, 31))
    assert hunks_between(before, before.replace("\n5\n", "\nfive\n").replace("\n25\n", "\n")) == [
        Hunk(2, 7, 2, 7, [" 2", " 3", " 4", "-5", "+five", " 6", " 7", " 8"]),
        Hunk(22, 7, 22, 6, [" 22", " 23", " 24", "-25", " 26", " 27", " 28"]),
    ]


def test_changes_among_repeated_lines_stay_small():
    before = ("same\n" * 5000 + "x\n") * 3
    assert [len(hunk.lines) for hunk in hunks_between(before, before.replace("x", "y"))] == [8, 8, 5]
