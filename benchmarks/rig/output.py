"""A program's output, read as it comes so that the program never waits for us."""

import os
import threading
from contextlib import suppress

from benchmarks.rig.clock import PATIENCE

TERMINAL_ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}
"""Where the cursor is, and what kind of terminal this is. Some programs wait to be told."""


class Output:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._bytes = bytearray()
        self._searched_from = 0
        self._ended = False
        self._news = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def tail(self):
        return bytes(self._bytes[-600:])

    def forget(self):
        """Later waits look only at what comes from now on."""
        self._searched_from = len(self._bytes)

    def shows(self, mark, seconds):
        def is_there():
            return self._bytes.find(mark.encode(), self._searched_from) >= 0

        with self._news:
            self._news.wait_for(lambda: self._ended or is_there(), seconds)
            assert is_there() or not self._ended, f"The program ended before {mark!r}: {self.tail}"
            return is_there()

    def wait(self, mark):
        assert self.shows(mark, PATIENCE), f"{mark!r} never came: {self.tail}"

    def close(self):
        self._reader.join(1)
        os.close(self._descriptor)

    def _read(self):
        with suppress(OSError):  # That is how a terminal ends.
            while data := os.read(self._descriptor, 1 << 16):
                for question, answer in TERMINAL_ANSWERS.items():
                    if question in data:
                        os.write(self._descriptor, answer * data.count(question))
                with self._news:
                    self._bytes += data
                    self._news.notify()
        with self._news:
            self._ended = True
            self._news.notify()
