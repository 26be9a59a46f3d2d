import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.shell.output import Output
from tools.terminal import Screen, render


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[1;38:5:9mred\x1b(B\x1b[m\r\n\ttab\a", "red\n\ttab"),
        (" 9%\r50%\r100%\r\ndone\r", "100%\ndone"),
        ("a long frame\r\x1b[Kok", "ok"),
        ("a long frame\x1b[2K\x1b[1Gok", "ok"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\nend", "a 2\nb 2\nend"),
        ("keep\nx\ny\n\x1b[2F\x1b[Jz", "keep\nz"),
        ("\x1b[?25lN\bNa\ba_\bm\x1b[?25h", "Nam"),
        ("\x1b]0;title\a\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]an open title\nhides nothing", "an open title\nhides nothing"),
        ("error\x1b[H\x1b[2Jagain", "error\nagain"),
        ("at \x1b71\x1b82", "at 2"),
        ("\x1b[" + "9" * 5000 + "Ax", "x"),
    ],
)
def test_text_is_what_a_terminal_shows(written, shown):
    assert render(written) == shown


PIECES = [
    "ab",
    "é😀",
    "\n",
    "\r",
    "\b",
    "\x1b[31m",
    "\x1b[2A",
    "\x1b[K",
    "\x1b[J",
    "\x1b]0;t\x1b\\",
    "x\n" * 60,
    "y" * 3000,
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.integers(1, 300), st.sampled_from([5, 10**5]))
def test_the_file_is_the_same_however_the_output_was_cut(tmp_path, text, size, limit):
    screen, output, data = Screen(), Output(limit, lambda: tmp_path / "out"), text.encode()
    output.save()
    for start in range(0, len(data), size):
        output.add(*screen.feed(data[start : start + size]))
    output.close()
    assert output.file.read_bytes().decode() == render(text)
    assert limit == 5 or output.text(5, 5) == render(text)


def test_bytes_that_are_not_text_are_kept():
    assert b"".join(Screen().feed(b"caf\xe9\0\n\xf0\x9f")) == b"caf\xe9\0\n\xf0\x9f"


@pytest.mark.parametrize("piece", ["\rx", "x\b\x1b[Ky", "\x1b]", "\x1b[1", "a\n\x1b[Ab\n", "\x1b[200Cx"])
def test_time_is_linear(piece):
    def seconds(count):
        start = time.process_time()
        render("long" * 20 * count + piece * count)
        return time.process_time() - start

    assert seconds(20_000) < 30 * seconds(2_000) + 0.05
