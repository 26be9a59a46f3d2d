"""Isolation for every test, and the fixtures that most of them share."""

import asyncio
import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from agent.api import Options, open_session
from tests.support.fake_api import FakeApi
from tests.support.folding_disk import CannotMount, mounted
from tests.support.journal import MemoryJournal
from tools.base import Call, Result, ToolError
from tools.tool import Tool
from tools.workspace import Workspace

BIN = Path(sys.executable).parent
INHERITED = ("PYTEST_", "COVERAGE_", "REINS_TEST_", "TMPDIR")

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Tests spend about a quarter of their time waiting, so one more worker keeps the cores busy."""
    return (yield) + 1


def pytest_configure(config):
    """Swap the environment before collection, so that imports and wide fixtures see no key, proxy or real home."""
    home = tempfile.TemporaryDirectory(prefix="reins-home-")
    clean = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)} | {
        "HOME": home.name,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "SHELL": shutil.which("bash"),
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "Test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "Test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
    }
    patch = mock.patch.dict(os.environ, clean, clear=True)
    patch.start()
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.stop)


@pytest.fixture(autouse=True)
def isolation(home, project, monkeypatch):
    """Each test starts in its own empty project, with its own home and its own copy of the environment."""
    monkeypatch.chdir(project)
    with mock.patch.dict(os.environ, HOME=str(home), PWD=str(project)):
        yield


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def folding_disk(tmp_path):
    """An empty folder on a disk that ignores letter case and Unicode normalisation, as a Mac's does."""
    try:
        with mounted(tmp_path) as folder:
            yield folder
    except CannotMount as error:
        pytest.skip(f"FUSE cannot mount here: {error}")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def runner():
    """The one event loop of a sync test: `runner.run(coroutine)`. It stands still between calls."""
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def sync_cleanup(runner):
    stacks = []
    yield stacks
    for stack in stacks:
        runner.run(stack.aclose())


@pytest.fixture
async def async_cleanup():
    stacks = []
    yield stacks
    for stack in stacks:
        await stack.aclose()


@pytest.fixture
def workspace(request, isolation, home, project):
    """A real Workspace on `project`, closed on the loop that the test ran on. Set variables in `workspace.env`."""
    from permissions import Policy

    state = home / ".reins"
    policy = Policy(root=project, home=home, state=state)
    workspace = Workspace(project, dict(os.environ), policy, MemoryJournal(state / "session"))
    is_async = "anyio_backend" in request.fixturenames
    request.getfixturevalue("async_cleanup" if is_async else "sync_cleanup").append(workspace.cleanup)
    return workspace


@pytest.fixture
def use(workspace, runner):
    """`use(Read, file_path="a.py")` runs a tool (a class, or one already built) without asking the rules."""
    numbers, made = itertools.count(1), functools.cache(lambda kind: kind(workspace))

    async def run(tool, raw):
        try:
            args = tool.parse(raw)
            await tool.access(args)
            return await tool.run(args, Call(f"toolu_{next(numbers)}"))
        except (ToolError, OSError) as error:
            return Result(str(error), is_error=True)

    def use(tool, /, **raw):
        return runner.run(run(tool if isinstance(tool, Tool) else made(tool), raw))

    return use


@pytest.fixture
def api():
    """The fake Messages API. A request that it had to reject fails the test."""
    with FakeApi() as api:
        yield api


@pytest.fixture
def reins(api):
    """Run the real command against `api`, to its end. A variable given as None is removed."""

    def run(*args, stdin="", env=None, cwd=None, timeout=60):
        variables = {**os.environ, **api.env, **(env or {})}
        return subprocess.run(
            [BIN / "reins", *args],
            input=stdin,
            env={name: value for name, value in variables.items() if value is not None},
            cwd=cwd,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
        )

    return run


@pytest.fixture
def session_of(api):
    """`async with session_of(...) as session` opens one in this process. Its events gather in `session.events`."""

    @asynccontextmanager
    async def opened(approve=None, tools=(), env=(), **options):
        events = []
        options = Options(environ={**os.environ, **api.env, **dict(env)}, **options)
        async with open_session(options, tools=tools, on_event=events.append, approve=approve) as session:
            session.events = events
            yield session

    return opened
