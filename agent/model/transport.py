"""The way to a model: a request goes in and raw events come out. All else exists once, above this."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping
from typing import Any, Protocol

from msgspec import Struct

from tools.base import Json

CONNECT_SECONDS = 30

# An error inside a stream arrives under HTTP 200, with only its type to go by.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
    "validationException": 400,
    "throttlingException": 429,
}
# In the words of the Claude API, Bedrock, llama-server, and gateways to other models.
_OVERFLOWS = (
    "prompt is too long",
    "prompt_too_long",
    "input is too long",
    "exceed_context_size",
    "context_length_exceeded",
    "maximum context length",
)


class Request(Struct):
    body: bytes
    betas: list[str]


class Transport(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        """One attempt. Raises ApiError; closing the generator hangs up."""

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
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}

    @classmethod
    def from_body(cls, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> ApiError:
        """From the API's error object, or whatever a gateway sent in its place."""
        error = body.get("error", body) if isinstance(body, dict) else body
        if not isinstance(error, dict):
            return cls(str(error).strip()[:500] or "no details were given", status or 500, headers=headers)
        kind, details = str(error.get("type", "")), error.get("details")
        code = details.get("error_code") if isinstance(details, dict) else None
        return cls(str(error.get("message", error)), status or _STATUS_OF_TYPE.get(kind, 500), code or kind, headers)

    @classmethod
    def final(cls, message: str) -> ApiError:
        """A failure on our side of the connection that another attempt would only repeat."""
        return cls(message, headers={"x-should-retry": "false"})

    @classmethod
    def from_connection(cls, cause: BaseException) -> ApiError:
        if "CERTIFICATE_VERIFY_FAILED" in str(cause):
            return cls.final(f"{cause}. For a private certificate authority, set NODE_EXTRA_CA_CERTS or SSL_CERT_FILE")
        return cls(f"the connection failed: {str(cause) or type(cause).__name__}")

    def mentions(self, *fragments: str) -> bool:
        said = f"{self.code} {self}".lower()
        return any(fragment in said for fragment in fragments)

    @property
    def is_overflow(self) -> bool:
        return self.status == 413 or self.mentions(*_OVERFLOWS)

    @property
    def is_unavailable(self) -> bool:
        """The server answers, but not with this model."""
        return self.status in (404, 429) or (self.status or 0) >= 500

    def explain(self) -> str:
        status = f" {self.status}" if self.status else ""
        return f"API error{status}: {str(self).rstrip('.')}. {self.advice}".rstrip()
