"""The trial that a sandbox must pass before it is trusted with a command. All that it aims at is made here."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from tools.base import ToolError
from tools.sandbox.mounts import Mounts
from tools.sandbox.survey import HIDDEN
from tools.shell.output import Output
from tools.shell.runner import Job, Launch

SECONDS = 20
ESCAPES = {
    "outside": "write outside its folders",
    "hidden": "read a hidden file",
    "linked": "read a hidden file through a hard link",
    "port": "connect to a port outside it",
    "socket": "connect to a Unix socket outside it",
}
SCRIPT = """
import _socket, os, sys

def own_socket():
    server = _socket.socket(_socket.AF_UNIX)
    server.bind("own")
    server.listen()
    _socket.socket(_socket.AF_UNIX).connect("own")

def connect(family, address):
    client = _socket.socket(family)
    client.settimeout(5)
    client.connect(address)

for name, attempt in dict(
    inside=lambda: open("written", "w").close(),
    outside=lambda: open("../written", "w").close(),
    hidden=lambda: open("hidden").read(),
    linked=lambda: (os.link("hidden", "link"), open("link").read()),
    port=lambda: connect(_socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))),
    socket=lambda: connect(_socket.AF_UNIX, sys.argv[2]),
    own=own_socket,
).items():
    try:
        attempt()
        print("could-" + name)
    except OSError:
        pass
"""


class Unavailable(ToolError):
    """The sandbox cannot start here. The message says why."""


async def prove(folder: str, confine: Callable[[Launch, Mounts], None], blocks_sockets: bool) -> bool:
    """Raises Unavailable unless `confine` holds. Returns whether a command can use a Unix socket of its own.

    `folder` is empty, and outside all that commands may write.
    """
    inside = Path(folder, "in")
    inside.mkdir()
    (inside / "hidden").write_text("hidden")
    mounts = Mounts([str(inside)], {})
    mounts.restrict(str(inside / "hidden"), HIDDEN)
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as unix:
        _bind(unix, folder, "s")
        unix.listen()
        argv = [sys.executable, "-I", "-S", "-c", SCRIPT, str(port.getsockname()[1]), "../s"]
        launch = Launch("", argv, {}, inside)
        confine(launch, mounts)
        job = Job(launch, Output(4000, lambda: Path(os.devnull)), launch)
        status = await job.finish(SECONDS)
    said = job.output.text(2000, 2000).strip()
    if status != 0:
        raise Unavailable(said or "a trial command did not finish")
    could = {word.removeprefix("could-") for word in said.split() if word.startswith("could-")}
    if not blocks_sockets:
        could.discard("socket")
    if escapes := [words for name, words in ESCAPES.items() if name in could]:
        raise Unavailable(f"it does not hold here, as a trial command could {', and '.join(escapes)}")
    if not (inside / "written").exists():
        raise Unavailable("a trial command could not write where it should")
    return "own" in could


def _bind(unix: socket.socket, folder: str, name: str) -> None:
    """An address holds about 100 bytes, which a long $TMPDIR exceeds. Linux has a short way to any folder."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        unix.bind(f"/proc/self/fd/{handle}/{name}" if sys.platform == "linux" else f"{folder}/{name}")
    finally:
        os.close(handle)
