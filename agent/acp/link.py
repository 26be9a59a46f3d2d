"""The editor, as one conversation reaches it: updates in order, questions, and its buffers."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import Client, RequestError, schema
from pydantic import ValidationError

from permissions.paths import real_path
from tools.base import ToolError
from tools.text import replace_surrogates

NO_ANSWER = (RequestError, ValidationError, ConnectionError)


class Link:
    def __init__(self, client: Client, can: schema.ClientCapabilities, session_id: str, folders: list[str]) -> None:
        self.client, self.session_id = client, session_id
        self.has_forms = bool(can.elicitation and can.elicitation.form is not None)
        self.has_pages = bool(can.elicitation and can.elicitation.url is not None)
        self._files = can.fs or schema.FileSystemCapabilities()
        self._folders = {real_path(folder): Path(folder) for folder in folders}
        self._updates: asyncio.Queue[Any] = asyncio.Queue()
        self._sender = asyncio.create_task(self._send_updates())

    def send(self, update: Any) -> None:
        """Events cannot wait, so updates leave through a queue."""
        if not self._sender.done():
            self._updates.put_nowait(update)

    async def flush(self) -> None:
        """Until all that was sent has left, so that a request or a response comes after it."""
        await self._updates.join()

    async def close(self) -> None:
        self._sender.cancel()
        await asyncio.wait([self._sender])
        while not self._updates.empty():
            self._updates.get_nowait()
            self._updates.task_done()

    async def ask(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """The id of the option that the user picked. None if they stopped the turn instead."""
        await self.flush()
        outcome = (await self.client.request_permission(self.session_id, call, options)).outcome
        return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None

    def spelled(self, path: Path | str) -> str:
        """As the editor knows it, which may have opened the project through a link."""
        return replace_surrogates(self._within(real_path(path)) or str(path))

    def can_read(self, real: str) -> bool:
        return bool(self._files.read_text_file and self._within(real) and replace_surrogates(real) == real)

    def can_write(self, real: str) -> bool:
        return bool(self._files.write_text_file) and self.can_read(real)

    async def read(self, real: str) -> str | None:
        with suppress(*NO_ANSWER):
            return (await self.client.read_text_file(self.session_id, self.spelled(real))).content
        return None

    async def write(self, real: str, text: str) -> None:
        try:
            await self.client.write_text_file(self.session_id, self.spelled(real), text)
        except NO_ANSWER as error:
            raise ToolError(f"The editor did not write {real}: {error}") from None

    def _within(self, real: str) -> str | None:
        """Editors serve only the folders that they have open."""
        for folder, given in self._folders.items():
            if Path(real).is_relative_to(folder):
                return str(given / Path(real).relative_to(folder))
        return None

    async def _send_updates(self) -> None:
        while True:
            update = await self._updates.get()
            try:
                with suppress(ConnectionError):  # The end of its input then closes the conversation.
                    await self.client.session_update(self.session_id, update)
            except ValueError as error:
                asyncio.get_running_loop().call_exception_handler({"message": f"An update was not sent: {error}"})
            finally:
                self._updates.task_done()
