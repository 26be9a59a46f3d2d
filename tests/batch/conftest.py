"""The Message Batches API on top of the fake API, whose rules and script answer each request of a batch."""

import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest
from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse

from agent.batch import cli
from tests.support.events import message
from tests.support.replies import Reply, Response, error
from tests.support.server import Request


class Batches:
    def __init__(self, api):
        self.api = api
        self.made = []
        """The results of each batch, oldest first."""
        self.looks_to_end = 2
        self.on_create = lambda create: create()
        """Wraps the making of a batch, to fail before or after it."""
        self._looks = {}
        api.route("POST", "/v1/messages/batches", lambda request: self.on_create(lambda: self._create(request)))
        api.route("GET", "/v1/messages/batches", self._list)
        api.route("GET", r"/v1/messages/batches/msgbatch_(\d+)", lambda request, number: self._look(int(number)))
        api.route("GET", r"/v1/messages/batches/msgbatch_(\d+)/results", self._results)

    def add_foreign(self, size):
        self.made.append([{"custom_id": f"theirs-{n}", "result": {"type": "expired"}} for n in range(size)])

    def _create(self, request):
        entries = request.body["requests"]
        ids = {entry["custom_id"] for entry in entries}
        assert len(ids) == len(entries) and all(re.fullmatch(r"[\w-]{1,64}", one) for one in ids)
        self.made.append([self._answer(entry, request.headers) for entry in entries])
        return self._look(len(self.made) - 1)

    def _answer(self, entry, headers):
        assert "stream" not in entry["params"]
        single = Request("POST", "/v1/messages", {}, json.dumps(entry["params"]).encode(), None)
        single.headers = headers
        reply = self.api.answer(single)
        if isinstance(reply, Reply):
            result = {"type": "succeeded", "message": message(reply, single.body)}
        else:
            result = {"type": "errored", "error": reply.body} if reply.status != 504 else {"type": "expired"}
        answer = {"custom_id": entry["custom_id"], "result": result}
        MessageBatchIndividualResponse.model_validate(answer)
        return answer

    def _look(self, number):
        self._looks[number] = self._looks.get(number, -1) + 1
        ended, size = self._looks[number] >= self.looks_to_end, len(self.made[number])
        created = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=number // 2)).isoformat()
        counts = {"processing": 0 if ended else size, "succeeded": size if ended else 0}
        batch = {
            "type": "message_batch",
            "id": f"msgbatch_{number}",
            "created_at": created,
            "expires_at": created,
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts | {"errored": 0, "canceled": 0, "expired": 0},
            "results_url": f"{self.api.url}/v1/messages/batches/msgbatch_{number}/results" if ended else None,
        }
        MessageBatch.model_validate(batch)
        return batch

    def _list(self, request):
        end = int(request.query.get("after_id", f"_{len(self.made)}").rpartition("_")[2])
        numbers = list(reversed(range(end)))[: min(int(request.query["limit"]), 2)]
        page = [self._look(number) for number in numbers]
        ends = {"first_id": page[0]["id"], "last_id": page[-1]["id"]} if page else {}
        return {"data": page, "has_more": bool(numbers and numbers[-1])} | ends

    def _results(self, request, number):
        if self._looks[int(number)] < self.looks_to_end:
            return error(404)
        return Response("".join(json.dumps(one) + "\n" for one in reversed(self.made[int(number)])).encode())


@pytest.fixture
def batches(api):
    api.responder = lambda request: f"Re: {request.last_text}"
    return Batches(api)


@pytest.fixture
def batch(api, batches, project, monkeypatch):
    """`batch(lines, *flags)` runs the command in this process, and gives its status and its answers."""
    os.environ.update(api.env)
    monkeypatch.setattr("agent.model.transport._jitter", lambda: 0)

    def run(lines, *flags):
        written = lines if isinstance(lines, bytes) else "".join(json.dumps(line) + "\n" for line in lines).encode()
        (project / "in.jsonl").write_bytes(written)
        status = cli.main(["in.jsonl", "--poll", "0.001", *flags])
        return status, [json.loads(line) for line in (project / "in.results.jsonl").read_bytes().splitlines()]

    return run
