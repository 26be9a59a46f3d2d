"""Running llama-server as a child that cannot outlive Reins."""

from __future__ import annotations

import os
import re
import signal
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import httpx2
from msgspec import Struct

from agent import UserError
from agent.text import escape_controls
from tools.http import client_options
from tools.variables import SECRET_VARIABLES, find_program, with_own_path

CONTEXT = 32_768
"""A model's full context can take more memory than its weights."""
POLL_SECONDS = 0.1
STOP_SECONDS = 3

# Set as variables, so that the user's own win, and so that a version which lacks one still starts.
_DEFAULTS = {"LLAMA_ARG_N_PARALLEL": "1", "LLAMA_ARG_JINJA": "1", "LLAMA_ARG_ENDPOINT_SLOTS": "0"}
# These would load another model, or lock Reins out of its own server.
_OVERRULED = ("LLAMA_ARG_MODEL", "LLAMA_ARG_HF_", "LLAMA_API_KEY", "LLAMA_ARG_API_", "LLAMA_ARG_SSL_")

OnDownload = Callable[[str, int], None]
"""Takes a file and a percentage, in place of lines of text."""


class Launch(Struct):
    name: str
    arguments: list[str]
    context: int = CONTEXT


def from_hub(name: str, offline: bool = False) -> Launch:
    return Launch(name, ["--hf-repo", name, *(["--offline"] if offline else [])])


def from_file(path: str) -> Launch:
    if not os.path.isfile(path):
        raise UserError(f"there is no GGUF file at {path}")
    try:
        with open(path, "rb") as file:
            header = file.read(2**16)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if not header.startswith(b"GGUF"):
        raise UserError(f"{path} is not a GGUF file")
    # The key, then its type (4, a 32-bit number), then its value. Context beyond it would be allocated but never used.
    trained = re.search(rb"\.context_length\x04\0\0\0(.{4})", header, re.DOTALL)
    context = min(CONTEXT, int.from_bytes(trained[1], "little")) if trained else CONTEXT
    return Launch(os.path.basename(path), ["--model", os.path.abspath(path)], context)


def is_downloaded(name: str, env: Mapping[str, str]) -> bool:
    with _Child(["--cache-list"], env) as child:
        child.process.wait()
    return any(name.lower() in line.lower().split() for line in child.lines)


@contextmanager
def run(
    launch: Launch, env: Mapping[str, str], report: Callable[[str], None], on_download: OnDownload | None = None
) -> Iterator[str]:
    """Give the server's URL once it has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [*launch.arguments, "--host", "127.0.0.1", "--port", str(port)]
    with _Child(arguments, {**_DEFAULTS, "LLAMA_ARG_CTX_SIZE": str(launch.context), **env}) as child:
        report(f"Starting llama-server with {launch.name}")
        _wait_until_ready(child, url, report, on_download)
        yield url


def _wait_until_ready(child: _Child, url: str, report: Callable[[str], None], on_download: OnDownload | None) -> None:
    """There is no deadline: a download can take hours, and Ctrl-C ends it."""
    said: set[str] = set()
    while (status := _health(url)) != 200:
        if child.ended.wait(POLL_SECONDS):
            raise UserError(child.failure())
        progress = []
        for file, percent in child.downloads.copy().items():
            if on_download:
                on_download(file, percent)
            else:
                progress.append(f"Downloading {file}: {percent // 5 * 5}%")
        for line in [*progress, "Loading the model"] if status else progress:
            if line not in said:
                said.add(line)
                report(line)


def _health(url: str) -> int | None:
    try:
        return httpx2.get(f"{url}/health", timeout=2, **client_options(url, {})).status_code
    except httpx2.HTTPError:
        return None


class _Child:
    """llama-server on a terminal of its own.

    It shows download progress only to a terminal. And when Reins dies, even by `kill -9`, that terminal hangs up.
    """

    def __init__(self, arguments: list[str], env: Mapping[str, str]) -> None:
        if not (program := find_program("llama-server", env)):
            raise UserError(
                "llama-server is not on PATH. Install it with `brew install llama.cpp` or `pixi global install "
                "llama.cpp`, or name a running server, such as Ollama: reins --local http://localhost:11434"
            )
        withheld = ("ANTHROPIC_", *SECRET_VARIABLES, *_OVERRULED)
        env = {name: value for name, value in with_own_path(env).items() if not name.startswith(withheld)}
        self.lines: deque[str] = deque(maxlen=500)
        self.downloads: dict[str, int] = {}
        self.ended = threading.Event()
        ours, theirs = os.openpty()
        try:
            self.process = subprocess.Popen([program, *arguments], env=env, preexec_fn=lambda: _attach(theirs))
        except OSError as error:
            os.close(ours)
            raise UserError(f"cannot run {program}: {error.strerror}") from None
        finally:
            os.close(theirs)
        threading.Thread(target=self._read, args=(ours,), daemon=True).start()

    def __enter__(self) -> _Child:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._send(signal.SIGTERM)
            self.ended.wait(STOP_SECONDS)
        finally:
            self._send(signal.SIGKILL)
            self.process.wait()

    def failure(self) -> str:
        errors = [line for line in self.lines if re.search(r"(?i:error|failed)|^\S+ E ", line)]
        shown = "".join(f"\n  {line}" for line in (errors or list(self.lines))[-8:])
        status = self.process.wait()
        cause = "was killed, perhaps for lack of memory" if status == -signal.SIGKILL else f"ended with status {status}"
        return escape_controls(f"llama-server {cause}{shown and ':'}{shown}")

    def _send(self, number: int) -> None:
        if self.process.returncode is None:  # Once it has been waited for, its number may be another process's.
            with suppress(OSError):
                os.killpg(self.process.pid, number)

    def _read(self, terminal: int) -> None:
        """Read for as long as it runs: it logs every request, and would block on a full terminal."""
        with suppress(OSError), open(terminal, encoding="utf-8", errors="replace") as output:
            for drawn in output:
                line = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", drawn).strip()
                if bar := re.fullmatch(r"Downloading (\S+).*?(\d+)%", line):
                    self.downloads[bar[1]] = int(bar[2])
                elif line:
                    self.lines.append(line)
        self.ended.set()


def _attach(terminal: int) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under `nohup` it would be ignored.
    os.login_tty(terminal)
