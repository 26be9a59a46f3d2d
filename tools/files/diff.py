"""The hunks between two texts, in time that grows with the stretch that differs and never with its square."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from tools.display import Hunk
from tools.text import replace_surrogates

CONTEXT = 3
BLOCK = 1 << 16

Stretch = tuple[int, int, int, int]
"""Old lines from and to, then the new lines from and to that replace them."""


def hunks_between(before: str, after: str) -> list[Hunk]:
    if before == after:
        return []
    start, tail = _window(before, after)
    old, new = split_lines(before[start : len(before) - tail]), split_lines(after[start : len(after) - tail])
    groups: list[list[Stretch]] = []
    for stretch in _changes(old, new, (0, len(old), 0, len(new)), depth=4):
        if groups and stretch[0] - groups[-1][-1][1] <= 2 * CONTEXT:
            groups[-1].append(stretch)
        else:
            groups.append([stretch])
    skipped = before.count("\n", 0, start)
    return [_hunk(old, new, group, skipped) for group in groups]


def _window(before: str, after: str) -> tuple[int, int]:
    """How many characters at each end are whole lines that are neither changed nor context."""
    shortest = min(len(before), len(after))
    start = shared_length(before, after, shortest)
    end = len(before) - shared_length(before, after, shortest - start, from_end=True)
    for _ in range(CONTEXT + 1):
        start = max(before.rfind("\n", 0, start), 0)
        end = before.find("\n", end) + 1 or len(before)
    return start and start + 1, len(before) - end


def shared_length(one: str, other: str, most: int, *, from_end: bool = False) -> int:
    """The length of the common start or end, found by comparing ever smaller blocks."""

    def block(text: str) -> str:
        at = len(text) - length - step if from_end else length
        return text[at : at + step]

    length, step = 0, min(most, BLOCK)
    while step:
        if length + step <= most and block(one) == block(other):
            length += step
        else:
            step //= 2
    return length


def split_lines(text: str) -> list[str]:
    """Only LF ends a line; `splitlines` would also break at a form feed or U+2028."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


def _changes(old: list[str], new: list[str], stretch: Stretch, depth: int) -> Iterator[Stretch]:
    """A patience diff: lines that stand once on each side pin the two together."""
    a, a_end, b, b_end = stretch
    while a < a_end and b < b_end and old[a] == new[b]:
        a, b = a + 1, b + 1
    while a < a_end and b < b_end and old[a_end - 1] == new[b_end - 1]:
        a_end, b_end = a_end - 1, b_end - 1
    if depth and a < a_end and b < b_end and (pins := _pins(old, new, (a, a_end, b, b_end))):
        for i, j in [*pins, (a_end, b_end)]:
            if a < i or b < j:
                yield from _changes(old, new, (a, i, b, j), depth - 1)
            a, b = i + 1, j + 1
    elif a_end - a == b_end - b:
        yield from _line_by_line(old, new, range(a, a_end), b - a)
    else:
        yield a, a_end, b, b_end


def _line_by_line(old: list[str], new: list[str], rows: range, shift: int) -> Iterator[Stretch]:
    start = rows.start
    for row in [*(row for row in rows if old[row] == new[row + shift]), rows.stop]:
        if start < row:
            yield start, row, start + shift, row + shift
        start = row + 1


def _pins(old: list[str], new: list[str], stretch: Stretch) -> list[tuple[int, int]]:
    """The longest run of unique lines that both sides have in the same order."""
    a, a_end, b, b_end = stretch
    in_old, in_new = Counter(old[a:a_end]), Counter(new[b:b_end])
    places = {new[j]: j for j in range(b, b_end) if in_new[new[j]] == 1 == in_old.get(new[j])}
    ends: list[int] = []
    came_from: dict[int, tuple[int, int]] = {}
    for i in range(a, a_end):
        if (j := places.get(old[i])) is not None:
            length = bisect_left(ends, j)
            came_from[j] = i, ends[length - 1] if length else -1
            ends[length : length + 1] = [j]
    pins = []
    j = ends[-1] if ends else -1
    while j >= 0:
        pins.append((came_from[j][0], j))
        j = came_from[j][1]
    return pins[::-1]


def _hunk(old: list[str], new: list[str], group: list[Stretch], skipped: int) -> Hunk:
    lead = min(CONTEXT, group[0][0])
    old_start, new_start = group[0][0] - lead, group[0][2] - lead
    lines, row = [], old_start
    for a, a_end, b, b_end in group:
        lines += _marked(" ", old[row:a]) + _marked("-", old[a:a_end]) + _marked("+", new[b:b_end])
        row = a_end
    trail = _marked(" ", old[row : row + CONTEXT])
    old_lines, new_lines = row + len(trail) - old_start, group[-1][3] + len(trail) - new_start
    return Hunk(skipped + old_start + 1, old_lines, skipped + new_start + 1, new_lines, lines + trail)


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + replace_surrogates(line.removesuffix("\n").removesuffix("\r")) for line in lines]
