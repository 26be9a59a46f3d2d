"""The ways to a server that is not Anthropic's, in either format. Each holds that server's login and no other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from agent.model.direct import DirectTransport
from agent.model.endpoint import Endpoint
from agent.model.others.chat_reply import ChatReply, ChunkReader
from agent.model.others.chat_request import Quirk, chat_request, function_name, quirks_in
from agent.model.route import Route
from agent.model.transport import ApiError, Request, Transport
from agent.text import to_json
from tools.text import Json

CHAT_PATH = "/chat/completions"


class MessagesRoute(Route):
    """To a provider that speaks the Messages API."""

    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float, extra_body: Json) -> None:
        super().__init__(endpoint, env, stall_seconds)
        self._extra_body = extra_body

    def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        fields = msgspec.json.decode(request.body, type=dict[str, Raw])
        model = _own_name(msgspec.json.decode(fields["model"]), request)
        return super().stream(Request(to_json({**fields, "model": model, **self._extra_body}), []))


class ChatRoute(Route):
    """To a server that speaks Chat Completions. What it refuses of a request is remembered for each model."""

    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float, extra_body: Json) -> None:
        super().__init__(endpoint, env, stall_seconds)
        self._extra_body = extra_body
        is_openai = (urlsplit(endpoint.url).hostname or "").endswith((".openai.com", ".openai.azure.com"))
        self._quirks = defaultdict[str, set[Quirk]](lambda: {"max_completion_tokens"} if is_openai else set())

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        body = msgspec.json.decode(request.body, type=Json)
        model, body["model"] = body["model"], _own_name(body["model"], request)
        names = {function_name(tool["name"]): tool["name"] for tool in body.get("tools", ()) if "name" in tool}
        quirks = self._quirks[model]
        while True:
            sent, has_begun = self._encoded(body, quirks), False
            reply = ChatReply(model, names, len(re.sub(rb";base64,[\w+/=]+", b"", sent)) // 4)
            try:
                async with aclosing(super().stream(Request(sent, []))) as chunks:
                    async for chunk in chunks:
                        has_begun = True
                        for event in reply.feed(chunk):
                            yield event
            except ApiError as error:
                if not has_begun and self._encoded(body, wanted := quirks | quirks_in(error)) != sent:
                    quirks |= wanted
                    continue
                if not reply.finish_reason:
                    raise
            for event in reply.finish():
                yield event
            return

    def _encoded(self, body: Json, quirks: set[Quirk]) -> bytes:
        return to_json(chat_request(body, quirks) | self._extra_body)

    async def _open(self, model: str) -> DirectTransport:
        return DirectTransport(chat_url(self.endpoint.url), self.env, self.stall_seconds, "", ChunkReader)


class EitherFormat:
    """The first request finds out which format a server speaks, so none is spent on asking."""

    def __init__(self, messages: Transport, chat: Transport) -> None:
        self._messages = messages
        self._chat = chat
        self._known: Transport | None = None

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        refusal = None
        for route in [self._known] if self._known else [self._messages, self._chat]:
            try:
                async with aclosing(route.stream(request)) as events:
                    async for event in events:
                        self._known = route
                        yield event
                return
            except ApiError as error:
                is_missing = error.status in (404, 405, 501) or error.mentions("unexpected endpoint", "openai's format")
                if self._known or not is_missing:
                    raise
                # A server that has only one of the paths names the model when that is what it lacks.
                refusal = refusal if refusal and not error.mentions("model") else error
        assert refusal
        raise refusal

    async def prepare(self) -> None:
        await (self._known or self._messages).prepare()

    async def close(self) -> None:
        await self._messages.close()
        await self._chat.close()


def chat_url(base: str) -> str:
    """Providers give their address with its version, as OpenAI's libraries want it. A bare host has /v1."""
    url = urlsplit(base)
    return url._replace(path=(url.path.rstrip("/").removesuffix(CHAT_PATH) or "/v1") + CHAT_PATH).geturl()


def _own_name(model: str, request: Request) -> str:
    return model.removeprefix(f"{request.provider}/") if request.provider else model
