from hypothesis import given
from hypothesis import strategies as st

from tools.text import plural, single_spaced


@given(st.text("ab \t\r\n\u2028"), st.integers(0, 12))
def test_a_limit_only_cuts_the_single_spaced_text(text, limit):
    whole = single_spaced(text)
    assert whole.split(" ") == (text.split() or [""])
    assert single_spaced(text, limit) == whole[:limit].rstrip()


def test_plurals():
    assert [plural(1, "match"), plural(2, "match"), plural(1200, "file")] == ["1 match", "2 matches", "1,200 files"]
