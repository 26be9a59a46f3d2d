"""The Message Batches API, through the SDK."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar, cast

from anthropic import AsyncAnthropic
from anthropic.types.messages import MessageBatch

from agent.model.retries import delay_before_retry
from agent.model.route import Route
from agent.model.sdk import SdkTransport, as_api_errors
from agent.model.transport import ApiError
from tools.base import Json

Value = TypeVar("Value")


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
