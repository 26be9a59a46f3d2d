"""Writing a user's set-up, and a session in this process for what the command line cannot reach."""

import json
import os
from contextlib import asynccontextmanager

import pytest

from agent.assemble import open_app
from agent.core.build import configure
from agent.core.events import Notice
from agent.core.host import Answer
from agent.options import Options


@pytest.fixture
def put():
    """Write a file and its folders. What is neither text nor bytes is written as JSON."""

    def put(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return put


class Watcher:
    can_ask = True
    watches_output = False

    def __init__(self):
        self.events = []
        self.approvals = []

    @property
    def notices(self):
        return [event.text for event in self.events if isinstance(event, Notice)]

    def show(self, event):
        self.events.append(event)

    async def approve(self, approval):
        self.approvals.append(approval)
        return Answer(allow=True)


@pytest.fixture
def opened(api):
    """`async with opened() as app`. Its host approves whatever it is asked."""

    @asynccontextmanager
    async def opened(**given):
        options = Options(environ={**os.environ, **api.env}, **given)
        async with open_app(options, configure(options), Watcher()) as app:
            yield app

    return opened
