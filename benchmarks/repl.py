"""How soon the REPL answers a key: at the start, at rest, and under load. The model is scripted.

python benchmarks/repl.py
"""

import os
import select
import sys
import tempfile
import termios
import time
from contextlib import closing
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.repl.terminal import ESC, Terminal, ctrl
from tests.support.fake_api import FakeApi
from tests.support.replies import Hold, Reply, call

ROUNDS = 7


def until_written(terminal, mark):
    """Reads past the emulator, which is slower than the program."""
    seen = b""
    while mark.encode() not in seen:
        assert select.select([terminal.fd], [], [], 60)[0], seen
        seen = seen[-40:] + os.read(terminal.fd, 1 << 16)


def milliseconds(terminal, keys, mark):
    began = time.perf_counter()
    os.write(terminal.fd, keys.encode())
    until_written(terminal, mark)
    return (time.perf_counter() - began) * 1000


def typing(terminal):
    """Each letter is new, so that a redrawn draft is not taken for its echo."""
    times = []
    for letter in map(chr, range(0x430, 0x460)):
        times.append(milliseconds(terminal, letter, letter))
        time.sleep(0.03)
    os.write(terminal.fd, ctrl("u").encode())
    return times


def report(what, times):
    print(f"{what:48}{median(times):7.1f} ms median{max(times):8.1f} ms worst", flush=True)


def start_up(open_repl):
    first_key, whole = [], []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        with closing(open_repl()) as terminal:
            while terminal.mode[3] & termios.ECHO:
                time.sleep(0.001)
            milliseconds(terminal, "ж", "ж")
            first_key.append((time.perf_counter() - began) * 1000)
            until_written(terminal, "% context")
            whole.append((time.perf_counter() - began) * 1000)
    report("Start, to the first key drawn", first_key)
    report("Start, to the full editor and an open session", whole)


def under_load(terminal, api, project):
    report("A key, at rest", typing(terminal))
    (project / "a.txt").write_text("a line of text\n" * 40)
    api.script(*(call("Read", file_path="a.txt") for _ in range(1000)), "Ω")
    milliseconds(terminal, "go\r", "Ω")
    terminal.pause(0.5)
    report("A key, after 1,000 tool calls", typing(terminal))
    code = "".join(f"def function_{n}(x):\n    return x * {n} + len('text')\n\n" for n in range(2000))
    api.script(Reply(f"```python\n{code}```\n\nΩ", piece=64, pace=0.002))
    milliseconds(terminal, "go\r", "function_20")
    report("A key, during a 100 KB code block", typing(terminal))
    until_written(terminal, "Ω")
    for what, reply, sign in (
        ("a stalled stream", lambda: Reply("Some words", fault=Hold(at=4)), "Some words"),
        ("a command", lambda: call("Bash", command="echo $((6 * 700)); sleep 60"), "4200"),
    ):
        times = []
        for _ in range(ROUNDS):
            terminal.pause(0.2)
            api.script(reply())
            milliseconds(terminal, "go\r", sign)
            times.append(milliseconds(terminal, ESC, "Interrupted"))
        report(f"Esc, to the end of {what}", times)


def many_files(terminal, project):
    for folder in range(1000):
        (project / f"package_{folder}").mkdir()
        for file in range(100):
            (project / f"package_{folder}/module_{folder}_{file}.py").touch()
    report("@ among 100,000 files, first time", [milliseconds(terminal, "@module_77_7.", "package_77")])
    names = [(f"{ctrl('u')}@module_{n}_7.", f"package_{n}") for n in range(100, 900, 111)]
    times = []
    for keys, mark in names:
        os.write(terminal.fd, ctrl("u").encode())
        terminal.pause(0.1)
        times.append(milliseconds(terminal, keys, mark))
    report("@ among 100,000 files, later", times)
    report("A key, during that search", typing(terminal))


def main():
    with tempfile.TemporaryDirectory() as home, FakeApi() as api:
        api.rules = None
        project = Path(home, "project")
        project.mkdir()
        env = api.env | {"HOME": home, "PATH": os.environ["PATH"], "TERM": "xterm-256color", "LANG": "C.UTF-8"}

        def open_repl():
            return Terminal("--allowed-tools", "Bash", env=env, cwd=project, columns=120, rows=40)

        start_up(open_repl)
        with closing(open_repl()) as terminal:
            terminal.wait_idle()
            terminal.pause(0.5)
            under_load(terminal, api, project)
            many_files(terminal, project)


if __name__ == "__main__":
    main()
