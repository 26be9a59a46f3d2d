"""Output as a terminal would show it: without escape codes, and with only the last frame of what is redrawn."""

from __future__ import annotations

import codecs
import re

# Only the latest text can be drawn over. That bounds the work for each code, and so keeps the whole linear.
HEIGHT, WIDTH, AREA = 100, 4096, 65536
LONGEST_CODE = 8192
LONGEST_JUMP = 256

_CONTROLS = "\x1b\r\b\a\x0e\x0f"
_COLOUR = r"\x1b\[[0-9;:]*+m"
_CODE = (
    r"\x1b\[(?P<numbers>[0-?]*+)[ -/]*+(?P<action>[@-~])"
    r"|\x1b[\]PX^_][^\a\x1b\n]*+(?:\a|\x1b\\)"  # Titles, links and pictures.
    rf"|\x1b[ -/]*+[0-~]|[{_CONTROLS}]"
)
_UNFINISHED = r"\x1b(?:\[[0-?]*+[ -/]*+|[\]PX^_][^\a\x1b\n]*+\x1b?|[ -/]*+)\Z"


def render(text: str) -> str:
    if not _has_controls(text):
        return text
    screen = Screen()
    return screen.draw(text) + screen.visible


class Screen:
    """Takes output piece by piece. Unlike a terminal, it keeps what came before the screen was cleared."""

    def __init__(self) -> None:
        self._rows = [""]
        self._row = self._column = 0
        self._scrolled = 0
        self._mark = 0, 0
        self._settled: list[str] = []
        self._unfinished = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    @property
    def visible(self) -> str:
        """The latest text, which later output may still change."""
        return "\n".join(self._rows)

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        """The bytes that have now become final, and all that is visible after them."""
        settled = self.draw(self._decoder.decode(data))
        visible = self.visible.encode(errors="surrogateescape") + self._decoder.getstate()[0]
        return settled.encode(errors="surrogateescape"), visible

    def draw(self, text: str) -> str:
        """Returns the text that has now become final."""
        text, self._unfinished, start = self._unfinished + text, "", 0
        if _has_controls(text):
            if unfinished := re.compile(_UNFINISHED).search(text, max(len(text) - LONGEST_CODE, 0)):
                text, self._unfinished = text[: unfinished.start()], unfinished[0]
            text = re.sub(_COLOUR, "", text).replace("\r\n", "\n")  # The usual two, at no cost for each.
            for code in re.finditer(_CODE, text):
                self._print(text[start : code.start()])
                self._obey(code["action"] or code[0], code["numbers"] or "")
                start = code.end()
        self._print(text[start:])
        while self._row and sum(map(len, self._rows)) > AREA:
            self._scroll(1)
        settled, self._settled = "".join(self._settled), []
        return settled

    def _print(self, text: str) -> None:
        rows, start = self._rows, 0
        while (end := text.find("\n", start)) >= 0:
            self._put(text[start:end])
            self._row, self._column, start = self._row + 1, 0, end + 1
            if self._row == len(rows):  # Nothing below is drawn over, so the other whole lines go in at once.
                *lines, text = text[start:].rsplit("\n", HEIGHT)
                rows += [*lines, ""]
                self._row, start = len(rows) - 1, 0
                self._scroll(max(len(rows) - HEIGHT, 0))
        self._put(text[start:])

    def _put(self, text: str) -> None:
        if not text:
            return
        row, end = self._rows[self._row], self._column + len(text)
        row = row[: self._column].ljust(self._column) + text + row[end:]
        if wrapped := (end - 1) // WIDTH * WIDTH:
            self._scroll(self._row)
            self._settled.append(row[:wrapped])
        self._rows[self._row], self._column = row[wrapped:], end - wrapped

    def _obey(self, action: str, numbers: str) -> None:
        if not re.fullmatch(r"[\d;]{0,12}", numbers):  # A private mode, such as that of a hidden cursor.
            return
        rows, number = self._rows, int(numbers.partition(";")[0] or 0)
        steps = min(number or 1, LONGEST_JUMP)
        match action:
            case "\r":
                self._column = 0
            case "\b" | "D":
                self._column = max(self._column - steps, 0)
            case "C":
                self._column = min(self._column + steps, WIDTH)
            case "G":
                self._column = steps - 1
            case "A" | "\x1bM":
                self._move(self._row - steps, self._column)
            case "B":
                self._move(self._row + steps, self._column)
            case "F":
                self._move(self._row - steps, 0)
            case "E":
                self._move(self._row + steps, 0)
            case "s" | "\x1b7":
                self._mark = self._scrolled + self._row, self._column
            case "u" | "\x1b8":
                self._move(self._mark[0] - self._scrolled, self._mark[1])
            case "K":
                row = rows[self._row]
                after = row[self._column + 1 :]
                rows[self._row] = {0: row[: self._column], 1: after and after.rjust(len(row))}.get(number, "")
            case "J" if number == 0:
                rows[self._row :] = [rows[self._row][: self._column]]
            case "J" | "H" | "f" | "\x1bc":  # A new page: there are no fixed places to go to.
                if rows[-1]:
                    rows.append("")
                self._move(len(rows), 0)
                self._scroll(self._row)

    def _move(self, row: int, column: int) -> None:
        self._row, self._column = max(min(row, len(self._rows) - 1), 0), column

    def _scroll(self, count: int) -> None:
        self._settled += [f"{row}\n" for row in self._rows[:count]]
        del self._rows[:count]
        self._row -= count
        self._scrolled += count


def _has_controls(text: str) -> bool:
    return any(control in text for control in _CONTROLS)
