"""Waiting for real processes."""

import asyncio
import subprocess


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and "Z" not in state


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


async def pid_in(file):
    await until(lambda: file.exists() and file.read_text().strip())
    return int(file.read_text())
