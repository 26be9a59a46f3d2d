"""One page of a text file of any size, read in constant memory."""

from __future__ import annotations

import codecs
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from tools.base import Result, ToolError
from tools.display import Text
from tools.files.disk import MAX_BYTES, by_size, megabytes, open_file
from tools.files.seen import hasher
from tools.files.text import encoding_of
from tools.text import plural

CHUNK = 1 << 20
SNIFFED = 8192


class NotText(ToolError):
    pass


class Scan:
    """One pass over a file. It counts and hashes all of it, and keeps text from line `first` until `room` is full."""

    def __init__(self, file: BinaryIO, path: Path, first: int, room: int) -> None:
        self.file, self.first, self.room = file, first, room
        encoding = encoding_of(file.read(4) or b"")
        file.seek(len(encoding.mark))
        self.path = path
        self.decoder = codecs.getincrementaldecoder(encoding.codec)("replace")
        self.hash = hasher(encoding.mark)
        self.kept = ""
        self.newlines = 0
        self.last = ""
        self.ended = False

    @property
    def lines(self) -> int:
        return self.newlines + (self.last not in ("", "\n"))

    def step(self, size: int) -> bool:
        """Take in one chunk. False when there is no reason to go on."""
        wanted = min(max(size + 1, SNIFFED), CHUNK)
        chunk = self.file.read(wanted) or b""
        self.ended = len(chunk) < wanted
        text = self.decoder.decode(chunk, self.ended)
        if not self.last and "\0" in text[:SNIFFED]:
            raise NotText(
                f"{self.path} has NUL bytes: it is binary, or UTF-16 without a byte-order mark. "
                "Inspect it with a suitable command in Bash."
            )
        count, skip = text.count("\n"), max(self.first - 1 - self.newlines, 0)
        if skip <= count and len(self.kept) <= self.room:
            self.kept += text.split("\n", skip)[-1][: self.room + 1]
        self.newlines += count
        self.last = text[-1:] or self.last
        if size > MAX_BYTES:  # Too big to edit, so it needs no hash, and its line count is not worth the wait.
            return not self.ended and len(self.kept) <= self.room
        self.hash.update(chunk)
        return not self.ended


async def read_text(
    path: Path, size: int, offset: int | None, limit: int | None, budget: int, unsaved: bytes | None = None
) -> tuple[Result, str]:
    """Numbered lines that fit in `budget` bytes, and the digest of the whole file."""
    first = offset or 1
    with open_file(path) if unsaved is None else BytesIO(unsaved) as file:
        scan = Scan(file, path, first, room=budget)
        while await by_size(max(size, file.tell()), scan.step, size):
            pass
    lines = scan.kept.replace("\r\n", "\n").removesuffix("\n").split("\n")[:limit] if scan.kept else []
    numbered = "\n".join([f"{number}\t{line}" for number, line in enumerate(lines, first)])
    total = scan.lines if scan.ended else None
    # A line's number takes more room than its CR did, so a page that was cut short is always over the budget.
    if len(encoded := numbered.encode()) > budget:
        fitting = encoded.count(b"\n", 0, budget + 1)
        if (offset, limit) != (None, None):
            raise _too_long(first, fitting)
        if fitting:
            lines, numbered = lines[:fitting], encoded[: encoded.rindex(b"\n", 0, budget + 1)].decode()
        else:
            numbered = encoded[:budget].decode(errors="ignore")
            lines = [numbered.partition("\t")[2]]
        numbered += f"\n\n{_partial_notice(fitting, total, size)}"
    elif not lines:
        numbered = f"The file ends at line {total}, before offset {first}." if total else "The file is empty."
    page = {
        "filePath": str(path),
        "content": "\n".join(lines),
        "numLines": len(lines),
        "startLine": first,
        "totalLines": total,
    }
    summary = f"Read {plural(len(lines), 'line')}" + ((f" of {total:,}" if len(lines) < total else "") if total else "")
    return Result(numbered, {"type": "text", "file": page}, display=Text(summary)), scan.hash.hexdigest()


LONG_LINE = "Search it with Grep and -o, or take a part with cut -c in Bash."


def _too_long(first: int, fitting: int) -> ToolError:
    if not fitting:
        return ToolError(f"Line {first} alone is over the token limit of one read. {LONG_LINE}")
    return ToolError(f"That range is over the token limit of one read. From offset {first}, limit {fitting} fits.")


def _partial_notice(shown: int, total: int | None, size: int) -> str:
    whole = f"{total} lines" if total else megabytes(size)
    if not shown:
        return f"[PARTIAL view: only the start of line 1, in a file of {whole}. {LONG_LINE}]"
    return (
        f"[PARTIAL view: lines 1-{shown} of {whole}. Read on with offset {shown + 1} and a limit "
        f"of about {shown * 9 // 10 or 1}, or find the part you need with Grep.]"
    )
