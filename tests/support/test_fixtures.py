"""Work that a test leaves running must end with it, on the loop that started it."""

import asyncio

import pytest
from msgspec import Struct

from tools.background import Task
from tools.base import Result
from tools.tool import Tool


class NapInput(Struct):
    seconds: int


class Nap(Tool[NapInput]):
    name = "Nap"
    input = NapInput

    async def run(self, args, call):
        task = Task(call.id, "local_bash", "A nap", call.id, self.workspace.output_file("nap"))
        self.workspace.tasks.start(task, asyncio.sleep(args.seconds, "Awake"))
        return Result(call.id)


@pytest.fixture
def ended():
    """Asked for before `workspace`, so it is checked after that has been closed."""
    workspaces = []
    yield workspaces
    assert [task.status for task in workspaces[0].tasks.all.values()] == ["stopped"]


def test_sync(ended, workspace, use):
    ended.append(workspace)
    assert use(Nap, seconds="many").is_error
    assert use(Nap, seconds="100").text == workspace.tasks.running[0].id


@pytest.mark.anyio
async def test_async(ended, workspace):
    ended.append(workspace)
    task = Task("1", "local_bash", "A nap", "1", workspace.output_file("nap"))
    workspace.tasks.start(task, asyncio.sleep(100, "Awake"))
