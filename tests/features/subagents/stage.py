"""A script for each agent of a test. An agent is known by the `[[cue]]` in its prompt; the main one has none."""

import asyncio
import os
import re
import subprocess
from collections import defaultdict, deque

from tests.support.replies import call


class Stage:
    def __init__(self, api):
        self.replies = defaultdict(deque)
        self.requests = defaultdict(list)
        api.responder = self._answer

    def script(self, cue, *replies):
        self.replies[cue].extend(replies)

    def _answer(self, request):
        cue = ["main", *re.findall(r"\[\[(\w+)\]\]", request.text)][-1]
        self.requests[cue].append(request)
        reply = self.replies[cue].popleft() if self.replies[cue] else f"{cue} is done."
        return reply(request) if callable(reply) else reply


def agent(cue, kind=None, **more):
    return call("Agent", description="A job", prompt=f"Do it. [[{cue}]]", subagent_type=kind, **more)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


async def settle(session):
    """Run turns until nothing is left in the background."""
    while session.inbox or session.workspace.tasks.running:
        await until(lambda: session.inbox or not session.workspace.tasks.running)
        if session.inbox:
            await session.turn()


def is_alive(pid_file):
    try:
        os.kill(int(pid_file.read_text()), 0)
    except ProcessLookupError:
        return False
    return True


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()
