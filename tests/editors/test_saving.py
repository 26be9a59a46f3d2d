"""Whatever an editor does to line endings and marks, a file ends up with the bytes that were meant."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tools.files.buffers import Buffers

FILES = st.lists(st.sampled_from(["a", "é", " ", "\n", "\r\n", "\r"])).map("".join)


class Normalising:
    def __init__(self, newline):
        self.newline = newline

    def can_read(self, real):
        return True

    can_write = can_read

    async def read(self, real):
        return Path(real).read_text("utf-8-sig")

    async def write(self, real, text):
        Path(real).write_text(text.replace("\r\n", "\n").replace("\r", "\n"), "utf-8", newline=self.newline)


@given(FILES, FILES, st.sampled_from(["utf-8", "utf-8-sig"]), st.sampled_from(["\n", "\r\n"]))
def test_a_saved_file_is_never_taken_for_unsaved_and_gets_its_exact_bytes(runner, project, old, new, codec, newline):
    (path := project / "a.txt").write_bytes(old.encode(codec))
    buffers = Buffers(Normalising(newline))
    assert runner.run(buffers.unsaved(str(path))) is None
    assert runner.run(buffers.write(str(path), new.encode(codec)))
    assert path.read_bytes() == new.encode(codec)
