"""The prompt of the first moments. It takes and shows keys while the line editor is still being imported."""

from __future__ import annotations

import os
import select
import signal
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PASTE_ON, PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"
MARK = "› "
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class EarlyPrompt:
    def __init__(self) -> None:
        self._typed = b""
        self._is_handed_over = False
        self._saved = termios.tcgetattr(0)
        self._wake, self._waker = os.pipe()
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._echo, daemon=True)

    @contextmanager
    def shown(self) -> Iterator[EarlyPrompt]:
        """On leaving, the terminal is as it was found, whatever happened in between."""
        handlers = {one: signal.signal(one, lambda number, _: sys.exit(128 + number)) for one in ENDING_SIGNALS}
        try:
            _take_single_keys()
            send(PASTE_ON + MARK)
            self._thread.start()
            yield self
        finally:
            erase = "" if self._is_handed_over else "\r\x1b[K"
            self.hand_over()
            os.close(self._wake)
            os.close(self._waker)
            with suppress(OSError, termios.error):  # The terminal may be gone.
                send(f"{erase}{PASTE_OFF}\x1b[0m\x1b[?7h\x1b[?25h")
                self.restore_mode()
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def restore_mode(self) -> None:
        termios.tcsetattr(0, termios.TCSANOW, self._saved)

    def write_above(self, lines: str) -> None:
        with self._writing, suppress(OSError):  # The terminal may be gone.
            send(f"\r\x1b[K{lines}{MARK}{_visible(self._typed, os.get_terminal_size(1).columns)}")

    def hand_over(self) -> bytes:
        """Stop reading, and give every byte that was typed."""
        self._is_handed_over = True
        os.write(self._waker, b".")
        if self._thread.is_alive():
            self._thread.join()
        return self._typed

    def _echo(self) -> None:
        with suppress(OSError):
            while self._wake not in select.select([0, self._wake], [], [])[0] and (data := os.read(0, 65536)):
                self._typed += data
                self.write_above("")


def send(text: str) -> None:
    """To the terminal, at once, and in the encoding that the editor uses too."""
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()


def _take_single_keys() -> None:
    """Ctrl+C stays a signal, so that a start that hangs can be ended."""
    mode = termios.tcgetattr(0)
    mode[0] &= ~(termios.ICRNL | termios.IXON)
    mode[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
    mode[6][termios.VMIN] = 1
    # As signals, Ctrl+Z and Ctrl+\ would leave the shell with this mode.
    mode[6][termios.VSUSP] = mode[6][termios.VQUIT] = os.fpathconf(0, "PC_VDISABLE")
    termios.tcsetattr(0, termios.TCSANOW, mode)


def _visible(typed: bytes, columns: int) -> str:
    """The text up to the first key that takes an editor to understand. It fits a row even if all of it is wide."""
    text = ""
    for character in typed[:400].decode(sys.stdin.encoding, "ignore"):
        if character != "\x7f" and not character.isprintable():
            break
        text = text[:-1] if character == "\x7f" else text + character
    return text[: max(columns // 2 - 2, 0)]
