"""A home and a project that last for one measurement, and an environment that knows nothing else."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BIN = Path(sys.executable).parent
KEY = "benchmark-key"


class Scratch:
    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="reins-bench-")
        root = Path(self._folder.name).resolve()
        self.home, self.project = root / "home", root / "project"
        for folder in (self.home, self.project, root / "tmp"):
            folder.mkdir()
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "PATH": f"{os.environ['PATH']}{os.pathsep}{BIN}",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "GIT_CONFIG_NOSYSTEM": "1",
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        self.run("git", "init")
        self.commit()
        return self

    def __exit__(self, *error):
        self._folder.cleanup()

    def write(self, name, content):
        """`name` counts from the project. Content that is not text is written as JSON."""
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def run(self, *argv):
        subprocess.run(argv, cwd=self.project, env=self.env, input=b"", capture_output=True, check=True)

    def commit(self):
        author = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
        self.run("git", "add", ".")
        self.run("git", *author, "-c", "gc.auto=0", "commit", "--allow-empty", "-m", "Start")


def source(lines, name="value"):
    """Code in which no line repeats. A line has 20 bytes under the default name."""
    return "".join(f"{name}_{number:06} = 1234\n" for number in range(lines))
