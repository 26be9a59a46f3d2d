"""What the model reads in place of a repeated result. It is "" where a difference would lose something."""

from __future__ import annotations

from pathlib import Path

from tools.files.diff import hunks_between

OPENING = "[Repeated call: "
ENDING_LINES, ENDING_CHARACTERS = 10, 1500
_FOR_THE_WHOLE = "If you need the whole text again, repeat the call in your next reply."


def for_read(earlier: str, text: str) -> str:
    new = _page(text)
    notice = new[2] if new else ""  # It says that there is more, which may have changed.
    if text == earlier:
        return f"{OPENING}this text is unchanged since your last Read with this input. {_FOR_THE_WHOLE}]{notice}"
    old = _page(earlier)
    if not (old and new and old[0] == new[0] and (diff := _diff(old[1], new[1], first=new[0]))):
        return ""
    heading = f"{OPENING}since your last Read with this input, only these lines have changed. {_FOR_THE_WHOLE}]"
    return f"{heading}\n{diff}{notice}"


def for_range(whole_file: str, text: str) -> str:
    if f"\n{text}\n" not in f"\n{whole_file}\n" or not (page := _page(text)):
        return ""
    first, last = page[0], page[0] + page[1].count("\n")
    return (
        f"{OPENING}lines {first}-{last} are unchanged since you last read this file without a range. {_FOR_THE_WHOLE}]"
    )


def for_command(earlier: str, text: str, whole: Path, *, failed: bool) -> str:
    if text == earlier:
        body = f"the result is the same as in this command's last run. It is in {whole}]"
    elif diff := _diff(earlier, text):
        body = f"the result differs from that of this command's last run only in these lines. It is in {whole}]\n{diff}"
    else:
        return ""
    status = text.partition("\n")[0] if failed else ""
    ending = "\n".join(text[-ENDING_CHARACTERS:].split("\n")[-ENDING_LINES:])
    return f"{OPENING}{body}\n" + (f"[It failed: {status}]\n" if failed else "") + f"[It ends:]\n{ending}"


def _page(text: str) -> tuple[int, str, str] | None:
    """The first line's number, the lines without their numbers, which an insertion shifts, and any notice below."""
    numbered, gap, notice = text.partition("\n\n")
    rows = [line.partition("\t") for line in numbered.split("\n")]
    if not (rows[0][0].isdecimal() and len(rows[0][0]) < 20):
        return None
    first = int(rows[0][0])
    if any(row[:2] != (str(number), "\t") for number, row in enumerate(rows, first)):
        return None
    return first, "\n".join(row[2] for row in rows), gap + notice


def _diff(old: str, new: str, first: int = 1) -> str:
    old, new = f"{old}\n", f"{new}\n"
    if "\r\n" in old or "\r\n" in new:  # A hunk's lines come without their endings.
        return ""
    return "\n".join(
        f"@@ -{hunk.old_start + first - 1},{hunk.old_lines} +{hunk.new_start + first - 1},{hunk.new_lines} @@\n"
        + "\n".join(hunk.lines)
        for hunk in hunks_between(old, new)
    )
