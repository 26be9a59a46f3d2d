"""Runs generated command lines in a real shell, and checks that the engine saw every program that ran.

PATH holds only logging stand-ins and a few wrappers, and no line names a path outside its scratch folder.
For a long run: python -m tests.permissions.shell_grammar SECONDS [SEED]
"""

import contextlib
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from permissions import ShellProfile
from permissions.shell.model import UNKNOWN
from permissions.shell.walker import steps_of

PROGRAMS = ("pa", "pb", "pc", "pd")
REAL = ("env", "xargs", "timeout", "nice", "bash", "sh", "cat", "find")
ZSH_OPTIONS = ("-f", "-o", "nobareglobqual", "-o", "noequals", "-o", "nonomatch")

# In these templates S is a script, C a command, W a word, P a program, Q a quoted script and F a new function's name.
SCRIPTS = ["C"] * 8 + [
    "C; S",
    "C && S",
    "C || S",
    "C | C",
    "C |& C",
    "C\nS",
    "C & wait",
    "! C",
    "C # W\nS",
    "C &&\\\n C",
]
COMMANDS = ["P W", "P W W", "P"] * 8 + [
    "( S )", "{ S\n}", "if S\nthen S\nelse S\nfi", "for v in W W; do S\ndone", "while S\ndo S\nbreak; done",
    "case W in W) S\n;; *) S\n;; esac", "F() { S\n}; F W", "function F { $1 W; }; F P", "v=W", "v=W; P $v", "v=P; $v W",
    "v=W P W", "export v=W", "local v=W", "readonly v=W", "unset v", "v+=W", "a=(W W)", "a[W]=W", "read v <<< W",
    "P <<E\nW\n  W\nE\nC", "P <<'E'\nW\nE\nC", "P <<-E | P\n\tW\n\tE\nC", "P <<E <<G\nW\nE\nW\nG\nC",
    "P <<E\nW\\\nE\nC\nE\nC",
    "bash <<'E'\nS\nE\nC", "P <<< W", "P W > out", "> out P W", "P 2>&1 W", "P >& W", "eval Q", "eval P W", "bash -c Q",
    "sh -c Q", "bash -c '$0 $1' P W", "trap Q EXIT", "env v=W P W", "timeout 5 P W", "nice -n 1 P W", "command P W",
    "time P W", "time { S\n}", "builtin eval Q", "echo W | xargs P", "echo W | xargs -I{} P {}", "coproc P W",
    "find one -exec P {} W \\;", "[[ W == W ]]", "[[ W -eq W ]]", "[[ -v W ]]", "[[ W =~ (W|b) ]]", "[ W = W ]",
    "[ W W ]", "(( W ))", "let W", "printf -v W x", "printf %d W", "declare W=W", "declare -i v=W", "cd sub", "cd none",
    "v='a[$(P)]'; C", "v='$(P)'; C", "v=P; C; $v", "for ((i=0; i<2; i++)); do S\ndone", "set -- P W; C", "shift W",
    "IFS=a; C", "exit", "true", "false", "echo W", "P W; continue",
]  # fmt: skip
WORDS = ["x", "y", "-f", "1", "v", "$v", '"$v"'] * 4 + [
    "WW", '"W"', "'a b'", "'$(P)'", "\\$v", "\\;", "a\\ b", "a\\\nb", "a#b", "$(S\n)", '"$(S\n)"', "`P W`", '"`P W`"',
    "`P \\`P\\``", "<(C\n)", "${v:-W}", '"${v:-W}"', "${v#W}", "${v/x/W}", "${u:=W}", "${v:W}", "${a[W]}", "${#v}",
    "${!v}", "${v@P}", "${v}", "$((W))", "$((v + 1))", "$[W]", "$'a\\'b'", "$'\\x70a'", '$"x"', "{x,W}", "{1..2}",
    "o*", "[o]ne", "*", "$1", '"$@"', "$_", "$?", "''", '""', "\r", "\u00a0", "\v", "=", "!", "{", "}", "$", "]]", "Q",
]  # fmt: skip
SPELLINGS = ["%s%s"] * 12 + ["'%s'%s", '%s"%s"', "\\%s%s", "%s\\\n%s", "%s''%s", "$'%s'%s", "%s{%s,}", "%s${u}%s"]
NOISE = [*"'\"\\`$(){}[]<>|&;#!=* \t\n\r", "\\\n", "$(", "${", "((", "))", "<<", "E\n"]


class Grammar:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def line(self):
        text = self.fill("S", 0)
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            at = self.random.randrange(len(text) + 1)
            text = text[:at] + self.random.choice(["", *NOISE]) + text[at + self.random.randrange(2) :]
        return text

    def fill(self, template, depth):
        function = f"fn{self.random.randrange(10**6)}"

        def part(found):
            if found[0] == "F":
                return function
            if found[0] == "P":
                return self.random.choice(SPELLINGS) % tuple(self.random.choice(PROGRAMS))
            if found[0] == "Q":
                return shlex.quote(self.fill("S", depth + 1))
            choices = {"S": SCRIPTS, "C": COMMANDS, "W": WORDS}[found[0]]
            return self.fill(self.random.choice(choices[:7] if depth > 5 else choices), depth + 1)

        return re.sub(r"(?<![@I])(?<!IF)[SCWPQF]", part, template)


class Bench:
    def __init__(self, folder, shell):
        self.shell, self.folder = shell, folder
        self.bin, self.log, self.work = folder / "bin", folder / "log", folder / "home" / "work"
        self.bin.mkdir()
        self.work.mkdir(parents=True)
        for name in PROGRAMS:
            # One write for each run, so that the two sides of a pipe cannot mix their records.
            script = f"#!/bin/sh\nIFS='\x1f'; set -- {name} \"$@\"; printf '%s\x1e' \"$*\" >> {self.log}\n"
            (self.bin / name).write_text(script + ("exit 1\n" if name == "pd" else ""))
            (self.bin / name).chmod(0o755)
        for name in REAL:
            (self.bin / name).symlink_to(shutil.which(name))
        self.compared = 0

    def unseen(self, line):
        """What ran without the engine listing it. Lines that the engine calls opaque are asked about, so they pass."""
        shutil.rmtree(self.work.parent, ignore_errors=True)
        (self.work / "sub").mkdir(parents=True)
        (self.work / "one").touch()
        (self.work / "out").touch()
        steps = steps_of(line, ShellProfile(self.shell), str(self.work), str(self.work.parent))
        if any(step.usage.opaque for step in steps):
            return []
        self.compared += 1
        seen = [step.args for step in steps if step.args]
        return [words for words in self.run(line) if not any(_fits(args, words) for args in seen)]

    def run(self, line):
        self.log.write_text("")
        argv = [shutil.which(self.shell), *(ZSH_OPTIONS if self.shell == "zsh" else ["--norc"]), "-c", "--", line]
        env = {"PATH": str(self.bin), "HOME": str(self.work.parent), "LC_ALL": "C.UTF-8"}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(argv, cwd=self.work, env=env, start_new_session=True, **pipes) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=1)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return [record.split("\x1f") for record in os.fsdecode(self.log.read_bytes()).split("\x1e")[:-1]]


def _fits(args, words):
    """The same program, and the same arguments up to the first one that depends on the run."""
    for index, arg in enumerate(args):
        if UNKNOWN in arg.text or arg.pattern or "/dev/fd/" in arg.text:
            return True
        if words[index : index + 1] != [arg.text]:
            return False
    return len(args) == len(words)


def main(seconds, seed):
    with tempfile.TemporaryDirectory() as bash, tempfile.TemporaryDirectory() as zsh:
        benches = [Bench(Path(bash), "bash"), Bench(Path(zsh), "zsh")]
        grammar, deadline, lines, misses = Grammar(seed), time.monotonic() + seconds, 0, 0
        while time.monotonic() < deadline:
            line, lines = grammar.line(), lines + 1
            for bench in benches:
                if unseen := bench.unseen(line):
                    misses += 1
                    print(bench.shell, repr(line), unseen[0], flush=True)
        print(f"{lines} lines, {[bench.compared for bench in benches]} run in bash and zsh, {misses} missed")
        return misses


if __name__ == "__main__":
    sys.exit(bool(main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
