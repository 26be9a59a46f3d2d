"""The prompt of the first moments. It takes and shows keys while the line editor is still being imported."""

from __future__ import annotations

import os
import select
import sys
import termios
import threading
from contextlib import suppress

PASTE_ON, PASTE_OFF = b"\x1b[?2004h", b"\x1b[?2004l"
MARK = "› "


class EarlyPrompt:
    """On leaving, the terminal is as it was found, whatever happened in between."""

    def __init__(self) -> None:
        self._typed = b""
        self._saved = termios.tcgetattr(0)
        self._wake, self._waker = os.pipe()
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._echo, daemon=True)

    def __enter__(self) -> EarlyPrompt:
        mode = termios.tcgetattr(0)
        mode[0] &= ~(termios.ICRNL | termios.IXON)
        mode[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
        mode[6][termios.VMIN] = 1
        termios.tcsetattr(0, termios.TCSANOW, mode)
        os.write(1, PASTE_ON + MARK.encode())
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        was_showing = self._thread.is_alive()
        self.hand_over()
        os.close(self._wake)
        os.close(self._waker)
        with suppress(OSError, termios.error):  # The terminal may be gone.
            os.write(1, b"\r\x1b[K" * was_showing + PASTE_OFF + b"\x1b[0m\x1b[?7h\x1b[?25h")
            termios.tcsetattr(0, termios.TCSANOW, self._saved)

    @property
    def usual_mode(self) -> list[int | list[bytes | int]]:
        return self._saved

    def write_above(self, lines: str) -> None:
        with self._writing, suppress(OSError):  # The terminal may be gone.
            row = f"{MARK}{_visible(self._typed, os.get_terminal_size(1).columns)}"
            sys.stdout.buffer.write(f"\r\x1b[K{lines}{row}".encode(errors="replace"))
            sys.stdout.buffer.flush()

    def hand_over(self) -> bytes:
        """Stop reading, and give every byte that was typed."""
        os.write(self._waker, b".")
        self._thread.join()
        return self._typed

    def _echo(self) -> None:
        with suppress(OSError):
            while self._wake not in select.select([0, self._wake], [], [])[0] and (data := os.read(0, 65536)):
                self._typed += data
                self.write_above("")


def _visible(typed: bytes, columns: int) -> str:
    """The text up to the first key that takes an editor to understand. It fits a row even if all of it is wide."""
    text = ""
    for character in typed[:400].decode(errors="ignore"):
        if character != "\x7f" and not character.isprintable():
            break
        text = text[:-1] if character == "\x7f" else text + character
    return text[: max(columns // 2 - 2, 0)]
