"""Tells a background command that would run for ever from one that is on its way to an end."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tools.shell import process
from tools.shell.runner import Job

IDLE_CPU = 0.2
"""Seconds of processor time between two looks. A server that nobody calls stays below it."""
WATCHERS = re.compile(
    r"""\b(?:npm|pnpm|yarn|bun)\ (?:run\ )?(?:dev|[\w:-]*watch)(?![\w-])
    | \b(?:tsc|jest|vitest|webpack|rollup|esbuild|vite|sass|tailwindcss|node)\ [^;&|]{0,200}?--watch(?:All)?(?!\S)
    | \b(?:tsc\ -w|cargo\ watch|nodemon|watchexec|sleep\ infinity)\b
    | \b(?:tail|logs|journalctl)\ (?:[^;&|]{0,200}\ )?(?:-[fF]|--follow)\b(?!.*(?:\||--pid))
    | \bdocker[\ -]compose\ (?:[^;&|]{0,200}\ )?up\b(?!.*(?:[;&|]\s|\ -d|--detach|--wait|--abort|--exit-code))""",
    re.VERBOSE,
)
"""They never end either, but listen on no port of their own."""


class Look(Struct):
    """What a command is doing at one moment."""

    serves: bool
    cpu_seconds: float
    printed: int

    def has_idled_since(self, earlier: Look) -> bool:
        """Tests and builds open ports too, but they also compute or print."""
        is_quiet = self.printed == earlier.printed and abs(self.cpu_seconds - earlier.cpu_seconds) < IDLE_CPU
        return self.serves and earlier.serves and is_quiet


async def look_at(job: Job) -> Look:
    leader = job.process.pid
    listens, cpu_seconds = _from_proc(leader) if sys.platform == "linux" else await _from_programs(leader)
    return Look(listens or bool(WATCHERS.search(job.launch.command)), cpu_seconds, job.output.size)


def _from_proc(leader: int) -> tuple[bool, float]:
    children: dict[int, list[int]] = {}
    ticks: dict[int, int] = {}
    family = set()
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError, IndexError):  # It ended while we looked.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))  # Its own, and those of children that have ended.
            if int(fields[3]) == leader:
                family.add(pid)
    unread = list(family)
    while unread:  # A descendant may lead a session of its own.
        more = set(children.get(unread.pop(), ())) - family
        family |= more
        unread += more
    return any(map(_listens, family)), sum(ticks[pid] for pid in family) / os.sysconf("SC_CLK_TCK")


def _listens(pid: int) -> bool:
    """The process's own tables are read, because the sandbox has a network of its own."""
    held = set()
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                held.add(os.readlink(f"/proc/{pid}/fd/{name}"))
        for table in ("tcp", "tcp6"):
            rows = map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:])
            if any(row[3] == "0A" and f"socket:[{row[9]}]" in held for row in rows):  # 0A is LISTEN.
                return True
    return False


async def _from_programs(leader: int) -> tuple[bool, float]:
    env = {"PATH": "/usr/sbin:/usr/bin:/bin", "LC_ALL": "C"}
    try:
        listing = ["lsof", "-nPta", "-g", str(leader), "-iTCP", "-sTCP:LISTEN"]
        listeners = await process.run(listing, env=env, timeout=10)
        table = await process.run(["ps", "-A", "-o", "pgid=", "-o", "time="], env=env, timeout=10)
    except OSError:
        return False, 0
    times = re.findall(rf"(?m)^\s*{leader}\s+(?:\S*:)?(\d+):([\d.]+)\s*$", table.stdout.decode())
    return bool(listeners.stdout), sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)
