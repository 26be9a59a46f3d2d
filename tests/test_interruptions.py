"""A conversation is cancelled, failed or killed at every event, and then taken up again.

Whatever the moment, no request breaks a rule of the API, and the model still gets every prompt and finished result.
Each of those carries a token such as `<prompt 3>`, and summaries keep the tokens, so the last request must hold all.
Set REINS_TEST_SEEDS to try more conversations.
"""

import asyncio
import itertools
import json
import os
import random
import re
from contextlib import asynccontextmanager

import pytest
from msgspec import Struct

from agent.api import Options, Result, Tool, open_session
from agent.core import compaction, events
from agent.core.feature import Feature
from agent.core.inbox import Prompt
from agent.model.transport import ApiError
from tests.support import replies
from tests.support.conversation import SERVER_CALLS, is_server_result, walk
from tests.support.events import events as stream_of
from tests.support.replies import Reply, call, server_call, thinking
from tests.support.rules import rejection

pytestmark = pytest.mark.anyio

SEEDS = range(int(os.environ.get("REINS_TEST_SEEDS", 1)))
MOVES = ("one", "parallel", "paused", "mixed", "mixed_mcp", "from_code", "searched", "cut_off", "full", "answer")
SERVER = {"web_search": {}, "code_execution": {}, "mcp_servers": [{"name": "far", "url": "https://far.example/mcp"}]}
TOKEN = r"<(?:prompt|result|note) \d+>"


class Work(Struct):
    number: int
    writes: bool = False


class Yielding(Feature):
    """It gives way to other tasks, as a snapshot and a hook do."""

    async def before_turn(self):
        await asyncio.sleep(0)

    async def on_prompt(self, prompt):
        return await asyncio.sleep(0, [])


class Step(Tool[Work]):
    name = "Step"
    description = "Does a step."
    input = Work

    def is_read_only(self, args):
        return not args.writes

    async def run(self, args, call):
        for _ in range(1 + args.number % 3):  # So that parallel calls finish out of order.
            await asyncio.sleep(0)
        return Result(f"<result {args.number}>", notes=[f"<note {args.number}>"] * (args.number % 2))


class Model:
    """A transport that checks each request, and answers with the next move of a plan."""

    def __init__(self, moves, numbers):
        self.moves = list(moves)
        self.numbers = numbers
        self.rejections = []
        self.last_request = ""
        self.failure = None
        """Raised in place of the next event."""

    async def stream(self, request):
        if why := rejection(request.body, {"anthropic-beta": ",".join(request.betas)}):
            self.rejections.append(why)
            raise ApiError.final(why)
        body = json.loads(request.body)
        for event in stream_of(self._reply(body), body):
            await asyncio.sleep(0)
            if self.failure:
                failure, self.failure = self.failure, None
                raise failure
            if event["type"] not in ("ping", "content_block_stop"):  # Nothing in Reins changes on these.
                yield event

    def _reply(self, body):
        said = json.dumps(body["messages"])
        if compaction.REQUEST.partition("\n")[0] in said:
            return Reply("Summary: " + " ".join(re.findall(TOKEN, said)), piece=10_000)
        self.last_request = said
        blocks = [block for _, block in walk(body)]
        answered = {block["tool_use_id"] for block in blocks if is_server_result(block)}
        pending = [block for block in blocks if block["type"] in SERVER_CALLS and block["id"] not in answered]
        content, details = self._move(self.moves.pop(0) if self.moves else "answer")
        return Reply(*map(self._result, pending), thinking(), *content, piece=10_000, **details)

    def _move(self, move):
        search = server_call("web_search", query="q")
        match move:
            case "one":
                return ["Working.", self._step()], {}
            case "parallel":
                return [self._step(), self._step(), self._step(writes=True)], {}
            case "paused":
                return [search], {"stop_reason": "pause_turn"}
            case "mixed":
                return [search, self._step(), self._step()], {}
            case "mixed_mcp":
                return [replies.mcp_call("far", "look"), self._step()], {}
            case "from_code":
                code = server_call("code_execution", code="step()")
                caller = {"caller": {"type": "code_execution_20260120", "tool_id": code["id"]}}
                return [code, self._step() | caller], {"container": "container_1"}
            case "searched":
                return [search, self._result(search)], {"stop_reason": "pause_turn"}
            case "cut_off":
                return ["Writing.", replies.raw_call("Step", '{"num')], {"stop_reason": "max_tokens"}
            case "full":
                return [self._step()], {"usage": {"input_tokens": 990_000}}
        return ["Done."], {}

    def _step(self, writes=False):
        return call("Step", number=next(self.numbers), writes=writes)

    def _result(self, used):
        token = f"<result {next(self.numbers)}>"
        if used["type"] == "mcp_tool_use":
            return replies.mcp_result(used, token)
        if used["name"] == "web_search":
            return replies.search_result(used, "https://example.com/", title=token)
        run = {"type": "code_execution_result", "stdout": token, "stderr": "", "return_code": 0, "content": []}
        return replies.server_result(used, run)


class Play:
    """One run of the conversation that a seed stands for."""

    def __init__(self, seed, first_number=0):
        chance = random.Random(seed)
        self.numbers = itertools.count(first_number)
        self.model = Model(chance.sample(MOVES, len(MOVES)), self.numbers)
        self.typed_at = {chance.randrange(90): chance.random() < 0.7 for _ in range(4)}
        self.owed = set()
        """The tokens that must not be lost."""
        self.count = 0
        self.on_boundary = lambda: None

    @asynccontextmanager
    async def opened(self, **options):
        settings = json.dumps({"serverTools": SERVER})
        environ = {**os.environ, "ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}
        options = Options(environ=environ, settings=settings, tools=[], allowed_tools=["Step"], bare=True, **options)
        async with open_session(options, tools=[Step], on_event=self._see) as self.session:
            self.session.model.provider.transport = self.model
            self.session.add(Yielding())
            yield self.session

    async def converse(self):
        while self.model.moves or self.session.inbox:
            if not self.session.inbox:
                self._type(joins_turn=False)
            report = await self.session.turn()
            assert report.ending != "stopped", report.text

    async def take_up_and_check(self, where):
        self.on_boundary, self.typed_at, self.model.moves, self.model.failure = lambda: None, {}, [], None
        self._type(joins_turn=False)
        await self.converse()
        assert not self.model.rejections, where
        sent = re.findall(TOKEN, self.model.last_request)
        lost, repeated = (
            self.owed - set(sent),
            {token for token in sent if sent.count(token) > 1 and "note" not in token},
        )
        assert not lost, where
        assert "Summary:" in self.model.last_request or not repeated, where

    def _type(self, joins_turn):
        self.owed.add(token := f"<prompt {next(self.numbers)}>")
        self.session.inbox.submit(Prompt(token, joins_turn=joins_turn))

    def _see(self, event):
        match event:
            case events.CallFinished():
                self.owed.update(re.findall(TOKEN, " ".join([event.result.text, *event.result.notes])))
            case events.Replied():
                self.owed.update(re.findall(TOKEN, json.dumps(event.message)))
        if self.count in self.typed_at and self.session.inbox.busy:
            self._type(self.typed_at[self.count])
        self.latest = event
        self.on_boundary()
        self.count += 1


async def boundaries(seed):
    play, kinds = Play(seed), set()
    play.on_boundary = lambda: kinds.add(type(play.latest))
    async with play.opened():
        await play.converse()
        count = play.count
        await play.take_up_and_check("without any fault")
    assert {events.Streamed, events.CallFinished, events.PromptTaken} <= kinds
    return count


def cancel(play):
    play.session.interrupt()


def fail_for_good(play):
    play.model.failure = ApiError("Scripted failure", 403)


def fail_once(play):
    play.model.failure = ApiError("Overloaded", 529, headers={"retry-after": "0"})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", [cancel, fail_for_good, fail_once])
async def test_a_fault_at_any_event_loses_nothing(fault, seed):
    for boundary in range(await boundaries(seed)):
        play = Play(seed)

        def strike(play=play, boundary=boundary):
            if play.count == boundary:
                fault(play)
                del play.model.moves[1:]  # One more move shows how it recovers; the rest would only take time.

        play.on_boundary = strike
        async with play.opened(persist=False):
            await play.converse()
            await play.take_up_and_check(f"at event {boundary}")


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_kill_at_any_event_or_within_any_write_loses_nothing(seed):
    play, owed_at = Play(seed), {}

    def note_what_is_on_disk():
        path = play.session.file.path
        owed_at[path.stat().st_size] = set(play.owed)

    play.on_boundary = note_what_is_on_disk
    async with play.opened() as session:
        await play.converse()
    whole = session.file.path.read_bytes()
    line_ends = [found.end() for found in re.finditer(b"\n", whole)]
    for size in (size for end in line_ends for size in (end - 9, end) if size >= min(owed_at)):
        session.file.path.write_bytes(whole[:size])
        resumed = Play(seed, first_number=1000)
        resumed.owed, resumed.typed_at = set(owed_at[max(seen for seen in owed_at if seen <= size)]), {}
        async with resumed.opened(resume=session.file.id):
            await resumed.take_up_and_check(f"cut after {whole[:size].splitlines()[-1][:200]}")
