"""One run of a script: starting the agents that it asks for, and handing it their answers."""

from __future__ import annotations

import asyncio
import heapq
from hashlib import sha256
from json import dumps
from typing import Any

import msgspec
from msgspec import Struct

from agent.features.subagents.workflows.agents import AgentFailed, AgentOptions, WorkflowAgents
from agent.features.subagents.workflows.engine import Agent, Done, Failed, Load, Log, Phase, Said, open_engine
from tools.base import ToolError
from tools.base_workspace import Journal
from tools.text import Json, single_spaced

MOST_AT_ONCE = 16


class Answer(Struct):
    key: str
    value: Any
    turn: int
    """Its place in the order in which the script got its answers."""


def key_of(*asked: object) -> str:
    return sha256(dumps(asked, sort_keys=True).encode()).hexdigest()[:24]


class Replay:
    """Calls count in the order of their start. From the first that is new, changed or unfinished, all run again."""

    def __init__(self, journal: Journal, run_id: str) -> None:
        self._journal, self._kind = journal, f"workflow_answer:{run_id}"
        self._answers: dict[int, Answer] = {}
        for turn, record in enumerate(journal.recall(self._kind)):
            if "void_from" in record:
                self._answers = {at: answer for at, answer in self._answers.items() if at < record["void_from"]}
            else:
                self._answers[record["call"]] = Answer(record["key"], record["value"], turn)

    def recall(self, call: int, key: str) -> Answer | None:
        if (answer := self._answers.get(call)) and answer.key == key:
            return answer
        if self._answers:
            self._journal.remember(self._kind, {"void_from": call})
            self._answers = {}
        return None

    def keep(self, call: int, key: str, value: Any) -> None:
        self._journal.remember(self._kind, {"call": call, "key": key, "value": value})


class Run:
    def __init__(self, agents: WorkflowAgents, replay: Replay) -> None:
        self._agents, self._replay = agents, replay
        self.started = self.ended = self.failed = 0
        self._phase = self._note = ""
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)
        self._working: set[asyncio.Task[None]] = set()
        self._arrived: asyncio.Queue[Json] = asyncio.Queue()
        self._known: list[tuple[int, int, Json]] = []
        """A heap of the replies that need no agent. Replayed ones keep their order, and the script its old path."""
        self._owed = 0

    async def to_end(self, script: str, args: Any) -> Any:
        """What the script returns. Raises ToolError. Agents that it did not wait for are stopped."""
        message: Json = {"type": "run", "script": script, "args": args, "total": self._agents.budget}
        try:
            async with open_engine() as exchange:
                while True:
                    for said in await exchange(message):
                        if isinstance(said, Done):
                            return said.value
                        self._act_on(said)
                        if not isinstance(said, Agent):  # Only of those is there a small limit.
                            await asyncio.sleep(0)
                    self._report()
                    message = await self._next_reply() | {"spent": self._agents.spent}
        finally:
            for task in self._working:
                task.cancel()
            await asyncio.gather(*self._working, return_exceptions=True)

    def _act_on(self, said: Said) -> None:
        match said:
            case Failed(text):
                raise ToolError(f"The script threw {text[:10_000]}")
            case Phase(text):
                self._phase, self._note = text, ""
                self._report(f"Phase: {text}")
            case Log(text):
                self._note = text
                self._report(text)
            case Agent() | Load():
                self._owed += 1
                try:
                    if isinstance(said, Agent):
                        self._start(said)
                    else:
                        self._know(said, value=self._agents.load(said.name))
                except (ToolError, msgspec.ValidationError) as error:
                    self._know(said, error=str(error))

    def _start(self, asked: Agent) -> None:
        options, call = msgspec.convert(asked.options, AgentOptions), self.started
        self.started += 1
        key = key_of(asked.prompt, asked.options | {"label": None, "phase": None})
        if answer := self._replay.recall(call, key):
            self.ended += 1
            self._know(asked, answer.turn, value=answer.value)
        else:
            self._working.add(task := asyncio.create_task(self._work(asked, options, call, key)))
            task.add_done_callback(self._working.discard)

    async def _work(self, asked: Agent, options: AgentOptions, call: int, key: str) -> None:
        reply: Json = {"id": asked.id, "value": None}
        options.label = options.label or single_spaced(asked.prompt, 60)
        try:
            async with self._slots:
                reply["value"] = await self._agents.run_agent(asked.prompt, options)
            self._replay.keep(call, key, reply["value"])
            outcome = "done"
        except Exception as error:
            self.failed, outcome = self.failed + 1, f"failed. {error}"
            if not isinstance(error, AgentFailed):
                reply["error"] = str(error) or repr(error)
        self.ended += 1
        self._arrived.put_nowait(reply)
        self._report(f"Agent {call + 1} ({' / '.join(filter(None, [options.phase, options.label]))}): {outcome}")

    def _know(self, asked: Agent | Load, turn: int = -1, **reply: Any) -> None:
        heapq.heappush(self._known, (turn, asked.id, {"id": asked.id, **reply}))

    async def _next_reply(self) -> Json:
        if not self._owed:
            raise ToolError("The script waits for a promise that nothing can settle.")
        self._owed -= 1
        return heapq.heappop(self._known)[2] if self._known else await self._arrived.get()

    def _report(self, line: str = "") -> None:
        done = f"{self.ended} of {self.started} agents done" + (f", {self.failed} failed" if self.failed else "")
        self._agents.report(" · ".join(filter(None, [self._phase, done, self._note[:200]])), line)
