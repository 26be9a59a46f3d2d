"""The answers of a run's agents, which are stored with the conversation so that a resumed run need not ask again."""

from __future__ import annotations

from hashlib import sha256
from json import dumps
from typing import Any

from msgspec import Struct

from tools.workspace import Journal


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
