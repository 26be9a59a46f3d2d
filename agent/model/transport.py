"""The way to a model: a request goes in and raw events come out. All else exists once, above this."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from ssl import SSLCertVerificationError
from typing import Any, Protocol
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct

from tools.http import port_of, redirect_of
from tools.text import Json, single_spaced

CONNECT_SECONDS = 30
LOGIN_FAILED = "login_failed"
"""The code of an error from a cloud's library, before any request."""

# An error inside a stream arrives under HTTP 200, with only its type to go by.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    "validationException": 400,
    "throttlingException": 429,
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "serviceUnavailableException": 503,
    "modelTimeoutException": 504,
}
_OVERFLOWS = (
    "prompt is too long",  # Anthropic, also on Vertex
    "prompt_too_long",
    "exceed context limit",
    "input is too long",  # Bedrock
    "too many total text bytes",
    "exceeds the maximum number of tokens",  # Vertex, for other models
    "context_length_exceeded",  # OpenAI
    "exceeds the context window",
    "input tokens exceed the configured limit",
    "maximum context length",  # OpenAI, OpenRouter, vLLM
    "maximum model length",  # vLLM
    "max_model_len",
    "longer than the model's context length",  # SGLang
    "contextwindowexceeded",  # LiteLLM
    "exceed_context_size",  # llama.cpp
    "exceeds the available context size",
    "context size has been exceeded",
    "`inputs` tokens + `max_new_tokens`",  # Text Generation Inference
    "maximum prompt length",
    "maximum context limit",
    "context length exceeded",
    "context window exceeded",
    "exceeds the context length",
    "exceeded model token limit",
    "reduce the length of the messages",
    "prompt too long",  # Ollama
    "greater than the context length",  # LM Studio
    "larger context length",
    "max_prompt_tokens_exceeded",  # GitHub Copilot
    "prompt token count of",
    "range of input length",  # Alibaba Cloud
    "context window exceeds",
    "prompt exceeds max",
    "input exceeds the",
    "max context length",
    "exceeds the model's context",
    "exceeds model context",
)

TOO_MANY_REDIRECTS = "the server redirects in a circle. Check ANTHROPIC_BASE_URL"

LONGEST_WAIT = 600
"""Seconds. A server that asks for more has in effect said no."""
_LASTING = (
    "enforced_spend_limit_reached",
    "insufficient_quota",  # OpenAI's spend limit, and LiteLLM's. Both can come as 429.
    "budget_exceeded",
)
_NO_VISION = (
    "image input is not supported",  # llama.cpp, with status 500
    "required for image input",  # Ollama, with status 500
    "support image",  # OpenRouter, LM Studio
    "not a multimodal model",  # vLLM
)


class Request(Struct):
    body: bytes
    betas: list[str]
    provider: str = ""
    """The entry of the `providers` setting that it is for, if any."""


class Transport(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        """One attempt. Raises ApiError; closing the generator hangs up."""

    async def prepare(self) -> None:
        """A request is likely soon, so get a connection ready. It sends no request, and never fails."""

    async def close(self) -> None:
        """Drop the connections that are kept for later requests."""


class ApiError(Exception):
    def __init__(
        self, message: str, status: int | None = None, code: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        """None when the connection failed."""
        self.code = code
        self.advice = ""
        self.most_retries: int | None = None
        """A limit below the usual one, for a failure that is paid for and may well be the same every time."""
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}

    @classmethod
    def from_body(cls, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> ApiError:
        """From the API's error object, or whatever a gateway sent in its place."""
        error = body[0] if isinstance(body, list) and body else body
        if isinstance(error, dict):
            error = error.get("error") or error.get("detail") or error
        if not isinstance(error, dict):
            return cls(gist(str(error)) or "no details were given", status or 200, headers=headers)
        kind, details, metadata = str(error.get("type", "")), error.get("details"), error.get("metadata")
        code = str((details.get("error_code") if isinstance(details, dict) else error.get("code")) or "")
        message = str(error.get("message") or error)
        if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter keeps the provider's own words here.
            message += f": {metadata['raw']}"
        status = status or (int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_OF_TYPE.get(kind, 200))
        return cls(message, status, f"{kind} {code}".strip(), headers)

    @classmethod
    def final(cls, message: str, code: str = "") -> ApiError:
        """A failure on our side of the connection that another attempt would only repeat."""
        return cls(message, code=code, headers={"x-should-retry": "false"})

    @classmethod
    def garbled(cls, message: str, most_retries: int = 1) -> ApiError:
        """The server took the request, and what it sent back cannot be used."""
        error = cls(message)
        error.most_retries = most_retries
        return error

    @classmethod
    def from_connection(cls, cause: BaseException) -> ApiError:
        link: BaseException | None = cause
        while link:
            if advice := _tls_advice(link):
                return cls.final(f"{link}. {advice}")
            link = link.__cause__ or link.__context__
        return cls(f"the connection failed: {str(cause) or type(cause).__name__}")

    def mentions(self, *fragments: str) -> bool:
        said = f"{self.code} {self}".lower()
        return any(fragment in said for fragment in fragments)

    @property
    def is_overflow(self) -> bool:
        return self.status == 413 or self.mentions(*_OVERFLOWS)

    @property
    def lacks_vision(self) -> bool:
        return self.mentions(*_NO_VISION)

    @property
    def is_unavailable(self) -> bool:
        """The server answers, but not with this model."""
        return self.status in (404, 429) or (self.status or 0) >= 500

    def explain(self) -> str:
        status = f" {self.status}" if self.status else ""
        return f"API error{status}: {str(self).rstrip('.')}. {self.advice}".rstrip()


def gist(text: str) -> str:
    """Enough of a body to tell what it is, on one line. Of a web page that is its title."""
    text = text.strip()[:65_536]
    if text.startswith("<"):
        title = re.search(r"(?i)<title[^<>]*>([^<]+)", text)
        text = f"a web page: {title[1] if title else re.sub('<[^<>]*>', ' ', text)}"
    return "".join(filter(str.isprintable, single_spaced(text, 500)))


def _tls_advice(error: BaseException) -> str:
    """Empty unless a TLS handshake failed in a way that it always will."""
    if isinstance(error, SSLCertVerificationError):
        return "Add a private certificate authority to the system's store, or name it in NODE_EXTRA_CA_CERTS"
    if re.search("ALERT_(.*CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)", str(error)):
        return "If the server wants a client certificate, check CLAUDE_CODE_CLIENT_CERT and CLAUDE_CODE_CLIENT_KEY"
    if "WRONG_VERSION_NUMBER" in str(error):
        return "The server does not speak TLS: check whether its address should start with http://"
    return ""


def checked_redirect(url: str, status: int, headers: Mapping[str, str]) -> str:
    """The key and the conversation go to no other origin, and only 307 and 308 ask for the same POST again."""
    target = redirect_of(url, status, headers)
    with suppress(ValueError):
        if not target or (status in (307, 308) and _origin(urlsplit(target)) == _origin(urlsplit(url))):
            return target
    raise ApiError(
        f"the server redirects to {_without_secrets(target)}, and the request was not sent there. "
        "If that is the API, put its address in ANTHROPIC_BASE_URL; if it is a login page, renew your login",
        status,
    )


def _without_secrets(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0][:200])


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, port_of(url)


class Retrying(Struct):
    """The attempt so far, with whatever it streamed, is void."""

    attempt: int
    max_retries: int
    delay: float
    status: int | None
    reason: str


def delay_before_retry(error: ApiError, attempt: int) -> float | None:
    """Seconds to wait after failed attempt number `attempt`, counted from 1. None means give up."""
    if not _is_transient(error):
        return None
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            asked = float(error.headers[header]) * unit
            return max(asked, 0) if asked <= LONGEST_WAIT else None
    return min(0.5 * 2.0 ** min(attempt - 1, 4), 8) * _jitter()


def _jitter() -> float:
    """From 0.75 to 1. Importing `random` for this would cost every start one percent."""
    return 1 - os.urandom(1)[0] / 1024


def _is_transient(error: ApiError) -> bool:
    if error.is_overflow or error.lacks_vision or error.mentions(*_LASTING):
        return False
    if advice := error.headers.get("x-should-retry"):
        return advice == "true"
    return error.status is None or error.status in (408, 409, 429) or error.status >= 500
