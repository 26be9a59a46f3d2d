"""Submitting, waiting and collecting until every line has its result. No line is ever submitted twice."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeVar, cast

from anthropic import AsyncAnthropic
from anthropic.types.messages import MessageBatch
from msgspec.structs import replace

from agent import UserError
from agent.batch.journal import Closed, Journal, Outcome, Submission
from agent.batch.requests import Requests
from agent.model.route import Route
from agent.model.sdk import SdkTransport, as_api_errors
from agent.model.transport import ApiError, delay_before_retry
from agent.render.progress import Report
from agent.text import to_json
from tools.text import Json

Value = TypeVar("Value")

MOST_REQUESTS = 100_000
MOST_BYTES = 200_000_000
"""The API takes 256 MB. The rest is room for the envelope."""
LONGEST_POLL = 60
POLLS_TO_APPEAR = 10
"""How long a batch whose answer was lost gets to show up in the API's list, in units of the first poll."""
SECONDS_IN_DOUBT = 3600
"""A server may still be reading a large submission long after the connection broke, but not for this long."""


class Service:
    def __init__(self, route: Route, betas: list[str], max_retries: int) -> None:
        self.max_retries = max_retries
        self._route = route
        self._betas = betas
        self._sdk = SdkTransport(route.endpoint, route.env, route.stall_seconds)
        self._batches = cast(AsyncAnthropic, self._sdk.client).messages.batches

    async def create(self, requests: list[Any]) -> str:
        """One attempt only: the API has no way to recognise a repeat."""
        batch = await self._once(lambda headers: self._batches.create(requests=requests, extra_headers=headers))
        return batch.id

    async def retrieve(self, batch_id: str) -> MessageBatch:
        return await self._patiently(lambda headers: self._batches.retrieve(batch_id, extra_headers=headers))

    async def newest(self) -> MessageBatch | None:
        page = await self._patiently(lambda headers: self._batches.list(limit=1, extra_headers=headers))
        return page.data[0] if page.data else None

    async def newer_than(self, known: tuple[str, float] | None) -> list[MessageBatch]:
        async def walk(headers: Any) -> list[MessageBatch]:
            found = []
            async for batch in self._batches.list(limit=100, extra_headers=headers):
                if known and (batch.id == known[0] or batch.created_at.timestamp() < known[1]):
                    break
                found.append(batch)
            return found

        return await self._patiently(walk)

    async def results(self, batch_id: str, prefix: str) -> dict[str, Json]:
        """The results whose `custom_id` starts with `prefix`, by the rest of it. Stops at the first that does not."""

        async def download(headers: Any) -> dict[str, Json]:
            found = {}
            entries: AsyncIterator[Any] = await self._batches.results(batch_id, extra_headers=headers)
            async for entry in entries:
                if not entry.custom_id.startswith(prefix):
                    break
                found[entry.custom_id.removeprefix(prefix)] = entry.result.to_dict(mode="json", warnings=False)
            return found

        return await self._patiently(download)

    async def close(self) -> None:
        await self._sdk.close()

    async def _once(self, call: Callable[[Any], Awaitable[Value]]) -> Value:
        async with self._route.attempt(self._betas) as headers:
            with as_api_errors():
                return await call(self._sdk.exactly(headers))

    async def _patiently(self, call: Callable[[Any], Awaitable[Value]]) -> Value:
        attempt = 0
        while True:
            attempt += 1
            try:
                return await self._once(call)
            except ApiError as error:
                await self.wait_to_retry(error, attempt)

    async def wait_to_retry(self, error: ApiError, attempt: int) -> None:
        """Raises `error` if there is to be no other attempt."""
        if (delay := delay_before_retry(error, attempt)) is None or attempt > self.max_retries:
            raise error
        await asyncio.sleep(delay)


class Run:
    def __init__(self, requests: Requests, journal: Journal, service: Service, poll: float, report: Report) -> None:
        self._requests = requests
        self._journal = journal
        self._service = service
        self._poll = poll
        self._report = report

    async def finish(self, resubmit: bool) -> None:
        journal = self._journal
        for submission in [submission for submission in journal.open.values() if not submission.batch_id]:
            await self._find(submission, resubmit)
        waits = self._waits()
        while True:
            await self._submit_waiting_lines()
            if not journal.open:
                return
            processing = [await self._check(submission) for submission in list(journal.open.values())]
            done = sum(map(journal.is_done, self._requests.lines))
            total = len(self._requests.lines)
            self._report.advance("batch", f"{done} of {total} done, {sum(processing)} being processed", done, total)
            if journal.open:
                await asyncio.sleep(next(waits))
            else:
                waits = self._waits()

    def _waits(self) -> Iterator[float]:
        wait = self._poll
        while True:
            yield wait
            wait = min(wait * 1.5, max(LONGEST_POLL, self._poll))

    async def _submit_waiting_lines(self) -> None:
        journal = self._journal
        away = {line for submission in journal.open.values() for line in submission.lines}
        group: dict[int, Json] = {}
        size = 0
        for line in self._requests.lines:
            if line in away or journal.is_done(line):
                continue
            params = self._requests.params(line, journal.results[line])
            own_size = len(to_json(params))
            if group and (len(group) == MOST_REQUESTS or size + own_size > MOST_BYTES):
                await self._submit(group)
                group, size = {}, 0
            group[line] = params
            size += own_size
        if group:
            await self._submit(group)

    async def _submit(self, group: dict[int, Json]) -> None:
        attempt = 0
        while True:
            attempt += 1
            newest = await self._service.newest()
            before = (newest.id, newest.created_at.timestamp()) if newest else None
            submission = Submission(os.urandom(8).hex(), list(group), before, sent_at=time.time())
            self._journal.write(submission)
            requests = [{"custom_id": f"{submission.mark}-{line}", "params": params} for line, params in group.items()]
            try:
                batch_id = await self._service.create(requests)
            except ApiError as error:
                if error.status and (error.status < 500 or error.status == 529) and error.status != 408:
                    self._journal.write(Closed(submission.mark, "never_arrived"))
                elif await self._find(submission):
                    return
                await self._service.wait_to_retry(error, attempt)
            else:
                self._journal.write(replace(submission, batch_id=batch_id))
                self._report.say(f"submitted {len(group)} as {batch_id}")
                return

    async def _find(self, submission: Submission, resubmit: bool = False) -> bool:
        """Settle whether a submission that got no answer became a batch.

        A batch shows only its size until it ends. Then the `custom_id` of its results tells whose it is.
        """
        self._report.say("a submission got no answer; looking for it among the account's batches")
        others, waits, waited = set(self._journal.batch_ids), self._waits(), 0.0
        while True:
            undecided = False
            for batch in await self._service.newer_than(submission.newest_before):
                if batch.id in others or sum(dict(batch.request_counts).values()) != len(submission.lines):
                    continue
                if batch.processing_status != "ended":
                    undecided = True
                    self._report.say(f"{batch.id} may be it, which will show when it ends")
                elif batch.archived_at:
                    raise UserError(f"{batch.id} may be this run's, but its results are no longer kept")
                elif await self._service.results(batch.id, f"{submission.mark}-"):
                    self._journal.write(replace(submission, batch_id=batch.id))
                    return True
                else:
                    others.add(batch.id)
            if not undecided and waited >= POLLS_TO_APPEAR * self._poll:
                if not resubmit and time.time() < submission.sent_at + SECONDS_IN_DOUBT:
                    raise UserError(
                        "a submission got no answer and is not among the account's batches, but may yet appear. "
                        "Run the same command to look again. It submits again after an hour, or with --resubmit."
                    )
                self._journal.write(Closed(submission.mark, "never_arrived"))
                return False
            await asyncio.sleep(wait := next(waits))
            waited += wait

    async def _check(self, submission: Submission) -> int:
        """Collect a batch if it has ended. Gives the number of its requests that are still being processed."""
        batch = await self._service.retrieve(submission.batch_id)
        if batch.processing_status != "ended":
            return batch.request_counts.processing
        for line, result in (await self._service.results(batch.id, f"{submission.mark}-")).items():
            self._journal.write(Outcome(submission.mark, int(line), result))
        self._journal.write(Closed(submission.mark, "collected"))
        return 0
