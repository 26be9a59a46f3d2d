"""What to tell the model when its `old_string` is not in the file."""

from __future__ import annotations

from collections import Counter
from difflib import get_close_matches
from heapq import nlargest

from tools.files.diff import shared_length
from tools.files.text import with_newline
from tools.text import replace_surrogates

SHOWN_LINES = 20


SHOWN_COLUMNS = 240


VISIBLE = {ord(" "): "·", ord("\t"): "→", ord("\r"): "␍"}


def explain_miss(text: str, old: str) -> str:
    message = "old_string is not in the file, so nothing was changed."
    if "\ufffd" in old and replace_surrogates(text) != text:
        message += " Where Read shows \ufffd, the file has bytes that are not UTF-8: match the text beside them."
    lines = (text if "\r" in old else with_newline(text, "\n")).split("\n")
    wanted = old.split("\n")
    start = _nearest_start(lines, wanted)
    if start is None:
        return f"{message} Nothing like it is there either; read the file again."
    found = lines[start : start + len(wanted)]
    differing = (n for n, line in enumerate(found) if not _fits(line, wanted, n))
    first = next(differing, len(found) - 1)
    top = max(first - SHOWN_LINES // 2, 0)
    shown = [f"{start + n + 1}\t{_visible(found[n], wanted[n])}" for n in range(top, len(found))[:SHOWN_LINES]]
    return "\n".join(
        [
            f"{message} The nearest text, with · for a space and → for a tab:",
            *shown,
            f"For line {start + first + 1}, old_string has:",
            f"\t{_visible(wanted[first], found[first])}",
        ]
    )


def _fits(line: str, wanted: list[str], n: int) -> bool:
    """The first line of a match may start, and its last may end, in the middle of a line of the file."""
    if n == 0:
        return line.endswith(wanted[n])
    return line.startswith(wanted[n]) if n == len(wanted) - 1 else line == wanted[n]


def _nearest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Lines that are the same but for their spacing vote for a start. Without any, the likest single line decides."""
    rows = {"".join(line.split()): n for n, line in enumerate(wanted) if line.strip()}
    votes: Counter[int] = Counter()
    for number, line in enumerate(lines):
        if (squeezed := "".join(line.split())) in rows:
            votes[max(number - rows[squeezed], 0)] += len(squeezed)
    if votes:
        return votes.most_common(1)[0][0]
    row = max(range(len(wanted)), key=lambda n: len(wanted[n].strip()))
    probe = wanted[row].strip()[:SHOWN_COLUMNS]
    words = nlargest(8, probe.split(), key=len) + ([probe[:8], probe[-8:]] if probe else [])
    likely = nlargest(50, range(len(lines)), key=lambda n: sum(len(word) for word in words if word in lines[n]))
    candidates = {lines[n].strip()[:SHOWN_COLUMNS]: n for n in reversed(likely) if lines[n].strip()}
    close = get_close_matches(probe, candidates, n=1, cutoff=0.5)
    return max(candidates[close[0]] - row, 0) if close else None


def _visible(line: str, other: str) -> str:
    """The line with its spacing and invisible characters spelled out. Of a long one, the part that leaves `other`."""
    shared = shared_length(line, other, min(len(line), len(other)))
    start = max(shared - SHOWN_COLUMNS // 2, 0) if len(line) > SHOWN_COLUMNS else 0
    part = replace_surrogates(line[start : start + SHOWN_COLUMNS]).translate(VISIBLE)
    spelled = "".join(c if c.isprintable() else f"<U+{ord(c):04X}>" for c in part)
    return ("…" if start > 0 else "") + spelled + ("…" if len(line) > start + SHOWN_COLUMNS else "")
