"""The real program on a pseudo-terminal, with its screen read through an emulator."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import pyte

ESC, ENTER, TAB, SHIFT_TAB, UP, DOWN, BACKSPACE = "\x1b", "\r", "\t", "\x1b[Z", "\x1b[A", "\x1b[B", "\x7f"
# Takes the terminal as its own, as a login does, and becomes the program.
_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


def ctrl(letter):
    return chr(ord(letter.upper()) - 64)


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Emulator(pyte.Screen):
    """Adds what pyte lacks: a scrollback, the alternate screen, and faint text, which it keeps as `blink`."""

    def __init__(self, columns, rows):
        self.scrollback, self.main = [], None
        super().__init__(columns, rows)

    def index(self):
        if self.cursor.y == self.lines - 1 and not self.main:
            self.scrollback.append(self.buffer[0])
        super().index()

    def set_mode(self, *modes, **kind):
        if 1049 in modes:
            self.main = dict(self.buffer), self.cursor.x, self.cursor.y
            self.buffer.clear()
        super().set_mode(*modes, **kind)

    def reset_mode(self, *modes, **kind):
        if 1049 in modes and self.main:
            lines, self.cursor.x, self.cursor.y = self.main
            self.buffer.clear()
            self.buffer.update(lines)
            self.main = None
        super().reset_mode(*modes, **kind)

    def select_graphic_rendition(self, *codes):
        rest, kept = list(codes), []
        while rest:
            length = 1 if rest[0] not in (38, 48) else 3 if rest[1] == 5 else 5
            kept += {2: [5], 22: [22, 25]}.get(rest[0], rest[:length])
            del rest[:length]
        super().select_graphic_rendition(*kept)

    def words(self, row):
        return "".join(row[x].data for x in range(max(row, default=0) + 1)).rstrip()


class Terminal:
    def __init__(self, *arguments, env, cwd=None, columns=100, rows=30, background=None, first_run=False):
        self.background = background
        """What it answers when asked for its background, such as `rgb:ffff/ffff/ffff`."""
        self.emulator = Emulator(columns, rows)
        self.output = b""
        self._stream = pyte.ByteStream(self.emulator)
        self.fd, self._child = pty.openpty()
        self.resize(columns, rows)
        self.first_mode = self.mode
        if not first_run:  # The question about the sandbox has had its answer.
            (state := Path(env.get("REINS_HOME") or f"{env['HOME']}/.reins")).mkdir(0o700, parents=True, exist_ok=True)
            (state / "repl-mode").touch()
        argv = [sys.executable, "-IS", "-c", _LOGIN, Path(sys.executable).with_name("reins"), *arguments]
        self.process = subprocess.Popen(argv, stdin=self._child, env=env, cwd=cwd)

    @property
    def mode(self):
        return termios.tcgetattr(self._child)

    @property
    def rows(self):
        """The scrollback and then the screen, as cells."""
        return [*self.emulator.scrollback, *(self.emulator.buffer[y] for y in range(self.emulator.lines))]

    @property
    def text(self):
        return "\n".join(map(self.emulator.words, self.rows)).rstrip()

    @property
    def screen(self):
        return "\n".join(map(self.emulator.words, self.rows[-self.emulator.lines :])).rstrip()

    @property
    def cursor_line(self):
        return self.emulator.words(self.emulator.buffer[self.emulator.cursor.y])

    def cell(self, text):
        """The first cell of the last place where `text` stands."""
        row = next(row for row in reversed(self.rows) if text in self.emulator.words(row))
        return row[self.emulator.words(row).index(text)]

    def resize(self, columns, rows):
        self.emulator.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.fd, data[:1024]) :]
            self.read(0)

    def press(self, key):
        """One key by itself, as fingers give it: however busy the machine, the program reads it before the next."""
        while self.read(0):
            pass
        self.type(key)
        while select.select([self._child], [], [], 0)[0] and self.process.poll() is None:
            self.read(0.002)
        if key.endswith(ESC):  # It may begin a sequence, so it counts only after a pause.
            self.pause(0.15)
        self.read(0.1)

    def send(self, text):
        self.type(text)
        self.until(lambda: self.cursor_line.endswith(text.rstrip()[-20:]), text)
        self.press(ENTER)

    def answer(self, question, keys):
        """Wait until a question takes keys, and press them."""
        self.wait(question)
        self.until(lambda: "❯" in self.screen, "an option to be selected")
        for key in [keys] if isinstance(keys, str) else keys:
            self.press(key)

    def read(self, seconds):
        if not select.select([self.fd], [], [], seconds)[0]:
            return False
        data = os.read(self.fd, 1 << 16)
        while data.rfind(b"\x1b[?2026h") > data.rfind(b"\x1b[?2026l") and select.select([self.fd], [], [], 1)[0]:
            data += os.read(self.fd, 1 << 16)  # A terminal shows a frame only once it is whole.
        if self.background and b"\x1b]11;?" in data:
            os.write(self.fd, f"\x1b]11;{self.background}\x1b\\".encode())
        if b"\x1b[c" in data:
            os.write(self.fd, b"\x1b[?62c")
        self.output += data
        self._stream.feed(data)
        return True

    def pause(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.read(left)

    def until(self, is_so, what="the condition", seconds=20):
        end = time.monotonic() + seconds
        while not is_so():
            assert time.monotonic() < end, f"Waited in vain for {what!r}:\n{self.text[-4000:]}"
            self.read(0.02)

    def shows(self, text):
        """Wherever a line breaks, since that follows from the length of the scratch folder's name."""
        return text in self.text or text in " ".join(self.text.split())

    def wait(self, text):
        self.until(lambda: self.shows(text), text)

    def wait_gone(self, text):
        self.until(lambda: text not in self.screen, f"{text} to go")

    def wait_idle(self, text=""):
        self.until(lambda: self.shows(text) and "% context" in self.screen and "Esc to" not in self.screen, text)

    def ended(self):
        self.until(lambda: self.process.poll() is not None, "the program to end")
        while self.read(0):
            pass
        return self.process.returncode

    def close(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            with suppress(AssertionError):
                self.ended()
            self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self._child)
