from hypothesis import given
from hypothesis import strategies as st

from tools.shell import output
from tools.shell.output import Output


@given(st.text("a\n😀é", max_size=300), st.integers(1, 50), st.integers(2, 60))
def test_text_is_whole_or_saved_whole(tmp_path, text, piece, limit):
    collected, data = Output(limit, lambda: tmp_path / "out"), text.encode()
    for start in range(0, len(data), piece):
        collected.add(data[start : start + piece])
    shown = collected.text(20, 20)
    collected.close()
    if len(text) <= limit:
        assert (shown, collected.file) == (text, None)
    else:
        assert collected.file.read_bytes() == data
        assert str(collected.file) in shown and "\ufffd" not in shown


def test_the_file_is_capped_and_the_true_end_still_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SAVED_LIMIT", 2**20)
    collected = Output(100, lambda: tmp_path / "out")
    for _ in range(40):
        collected.add(b"x" * 65536)
    collected.add(b"the end")
    assert "cut at the limit of 1 MB" in collected.text(20, 20)
    assert collected.text(20, 20).endswith("the end")
    assert 2**20 < collected.file.stat().st_size < 2**20 + 100


def test_output_that_cannot_be_saved_still_shows_its_ends(tmp_path):
    collected = Output(10, lambda: tmp_path / "missing" / "out")
    collected.add(b"first" + b"." * 100 + b"last!")
    shown = collected.text(5, 5)
    assert shown.startswith("first") and shown.endswith("last!") and "could not be saved" in shown
