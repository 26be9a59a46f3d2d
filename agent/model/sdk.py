"""The transport through Anthropic's SDK, which also signs in to Bedrock, Vertex and Foundry."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2

from agent.errors import UserError
from agent.model import clouds
from agent.model.endpoint import Endpoint
from agent.model.transport import CONNECT_SECONDS, ApiError
from tools.base import Json
from tools.http import proxy_for, tls_context


class SdkTransport:
    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], stall_seconds: float) -> None:
        self._platform = endpoint.platform

        def client(proxy: str | None) -> clouds.Client:
            tls = tls_context(env)
            way = httpx2.Proxy(proxy, ssl_context=tls if proxy.startswith("https:") else None) if proxy else None
            http = anthropic.DefaultAsyncHttpxClient(verify=tls, proxy=way, trust_env=False, follow_redirects=False)
            timeout = anthropic.Timeout(stall_seconds, connect=CONNECT_SECONDS)
            common: dict[str, Any] = {"http_client": http, "timeout": timeout, "max_retries": 0}
            if endpoint.platform.switch:
                return clouds.client_for(endpoint, env, common)
            # The real key goes with each request. This one keeps the SDK from looking for a login of its own.
            return anthropic.AsyncAnthropic(api_key="unused", base_url=endpoint.url, **common)

        try:
            self.client = client(None)
            if proxy := proxy_for(str(self.client.base_url), env):  # A cloud's address is known only now.
                self.client = client(proxy)
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"cannot connect to {endpoint.platform.title}: {error}") from None

    async def stream(self, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[Json, None]:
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
            async with events:
                async for event in events:
                    if not isinstance(event, dict):
                        raise ApiError(f"the stream held something other than an event: {str(event)[:80]}")
                    yield event

    def exactly(self, headers: Mapping[str, str]) -> dict[str, str | anthropic.Omit]:
        """Our headers, in place of the SDK's own login. A cloud's client adds its own."""
        return dict(headers) if self._platform.switch else {"authorization": anthropic.omit, **headers}

    async def close(self) -> None:
        await self.client.close()


@contextmanager
def as_api_errors() -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except anthropic.APIStatusError as error:
        status = None if error.status_code == 200 else error.status_code
        raise ApiError.from_body(error.body or "", status, error.response.headers) from None
    except (anthropic.APITimeoutError, httpx2.TimeoutException):
        raise ApiError("the server went silent") from None
    except (anthropic.APIConnectionError, httpx2.HTTPError, json.JSONDecodeError) as error:
        raise ApiError.from_connection(error.__cause__ or error) from None
    except Exception as error:  # Each cloud's library has its own errors for a login that is missing or stale.
        raise ApiError.final(f"{type(error).__name__}: {error}") from None
