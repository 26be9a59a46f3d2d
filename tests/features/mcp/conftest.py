import os
from contextlib import asynccontextmanager

import pytest
from sse_starlette.sse import AppStatus

from agent.assemble import open_app
from agent.core.build import configure
from agent.core.events import Notice
from agent.options import Options
from tests.features.mcp.peers import flag

AppStatus.disable_automatic_graceful_drain()  # Or the first server to stop would end the streams of all later ones.


class Watcher:
    can_ask, watches_output = False, True

    def __init__(self):
        self.events = []

    def show(self, event):
        self.events.append(event)

    @property
    def notices(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Notice))


@pytest.fixture
def app_of(api):
    """An App with these servers, all allowed. `await app.use(name, **input)` takes the path of every call."""

    @asynccontextmanager
    async def opened(servers, env=(), wait=True, front_end=None, **options):
        options.setdefault("allowed_tools", [f"mcp__{name}" for name in servers])
        options = Options(environ={**os.environ, **api.env, **dict(env)}, mcp_config=[flag(**servers)], **options)
        async with open_app(options, configure(options), Watcher(), front_end=front_end) as app:

            async def use(name, /, **raw):
                return (await app.session.dispatcher.run(name, raw)).result

            app.use = use
            if wait:
                await app.mcp.ready()
            yield app

    return opened
