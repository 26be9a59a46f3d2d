"""The transport through Anthropic's SDK, which also signs in to Bedrock, Vertex and Foundry."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from ssl import SSLError
from typing import Any, cast

import anthropic
import httpx2

from agent import UserError
from agent.model import clouds
from agent.model.body import BodyReader
from agent.model.endpoint import Endpoint
from agent.model.transport import (
    CONNECT_SECONDS,
    LOGIN_FAILED,
    TOO_MANY_REDIRECTS,
    ApiError,
    checked_redirect,
)
from tools.http import MOST_REDIRECTS, proxy_for, renew_client_certificate, tls_context
from tools.text import Json


class SdkTransport:
    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float) -> None:
        self._platform = endpoint.platform
        self._env = env
        self._stall_seconds = stall_seconds

        def client(proxy: str | None) -> clouds.Client:
            tls = self._tls
            way = httpx2.Proxy(proxy, ssl_context=tls if proxy.startswith("https:") else None) if proxy else None
            http = anthropic.DefaultAsyncHttpxClient(
                verify=tls,
                proxy=way,
                trust_env=False,
                follow_redirects=True,
                max_redirects=MOST_REDIRECTS,
                event_hooks={"response": [_check_redirect]},
            )
            timeout = anthropic.Timeout(stall_seconds, connect=CONNECT_SECONDS)
            common: dict[str, Any] = {"http_client": http, "timeout": timeout, "max_retries": 0}
            if endpoint.platform.switch:
                return clouds.client_for(endpoint, env, common)
            # The real key goes with each request. This one keeps the SDK from looking for a login of its own.
            return anthropic.AsyncAnthropic(api_key="unused", base_url=endpoint.url, **common)

        try:
            self._tls = tls_context(env)
            self.client = client(None)
            if proxy := proxy_for(str(self.client.base_url), env):  # A cloud's address is known only now.
                self.client = client(proxy)
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"cannot connect to {endpoint.platform.title}: {error}") from None

    async def stream(self, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        renew_client_certificate(self._tls, self._env)
        # `post` gives events as they came, where `messages.create` would turn them into the SDK's own classes.
        with as_api_errors():
            events = await self.client.post(
                "/v1/messages",
                cast_to=object,
                body=clouds.adapted(self._platform, json.loads(body)),
                options={"headers": self.exactly(headers)},
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with events, aclosing(self._read(events.response)) as read:
                async for event in read:
                    yield event

    async def _read(self, response: httpx2.Response) -> AsyncGenerator[Json, None]:
        """Bedrock's binary frames are the SDK's to decode. Any other body is read as the default transport reads it."""
        reader, pieces = BodyReader(self._stall_seconds), response.aiter_bytes()
        piece = await anext(pieces, b"")
        if piece.startswith(b"\0"):  # The top byte of a frame's length. Gateways do not keep the content type.
            whole = httpx2.Response(200, content=_joined(piece, pieces), request=response.request)
            async for frame in anthropic.AsyncStream(cast_to=object, response=whole, client=cast("Any", self.client)):
                if not isinstance(frame, dict):
                    raise ApiError.garbled(f"the stream held something other than an event: {str(frame)[:80]}")
                yield frame
            return
        while piece:
            for event in reader.feed(piece):
                yield event
            async with asyncio.timeout(reader.timeout):
                piece = await anext(pieces, b"")
        for event in reader.finish():
            yield event

    def exactly(self, headers: Mapping[str, str]) -> dict[str, str | anthropic.Omit]:
        """Our headers, in place of the SDK's own login. A cloud's client adds its own."""
        return dict(headers) if self._platform.switch else {"authorization": anthropic.omit, **headers}

    async def close(self) -> None:
        await self.client.close()


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for piece in rest:
        yield piece


async def _check_redirect(response: httpx2.Response) -> None:
    """Raises before the client follows one that it must not."""
    checked_redirect(str(response.url), response.status_code, response.headers)


@contextmanager
def as_api_errors() -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except anthropic.APIStatusError as error:
        status = None if error.status_code == 200 else error.status_code
        raise ApiError.from_body(error.body or "", status, error.response.headers) from None
    except (anthropic.APITimeoutError, httpx2.TimeoutException, TimeoutError):
        raise ApiError("the server went silent") from None
    except (anthropic.APIConnectionError, httpx2.HTTPError, json.JSONDecodeError, SSLError) as error:
        cause = error.__cause__ if isinstance(error, anthropic.APIConnectionError) else error
        if isinstance(cause, ApiError):
            raise cause from None
        if isinstance(cause, httpx2.TooManyRedirects):
            raise ApiError.final(TOO_MANY_REDIRECTS) from None
        if isinstance(cause, httpx2.DecodingError):
            raise ApiError.garbled(f"the reply cannot be decompressed: {cause}") from None
        raise ApiError.from_connection(error.__cause__ or error) from None
    except Exception as error:  # Each cloud's library has its own errors for a login that is missing or stale.
        raise ApiError.final(f"{type(error).__name__}: {error}", LOGIN_FAILED) from None
