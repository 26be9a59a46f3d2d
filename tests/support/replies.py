"""What a test can make the fake API say, and the ways in which it can make it fail."""

import itertools
import threading

from msgspec import Struct

from tests.support.binding import seal

_numbers = itertools.count(1)

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def text(words, citations=None):
    return {"type": "text", "text": words} | ({"citations": citations} if citations else {})


def thinking(words=""):
    """The API signs it as it is sent, which binds it to the conversation so far."""
    return {"type": "thinking", "thinking": words}


def redacted_thinking():
    return {"type": "redacted_thinking"}


def compaction(summary):
    return {"type": "compaction", "content": summary}


def call(name, /, **input):
    return {"type": "tool_use", "id": f"toolu_{next(_numbers):06}", "name": name, "input": input}


def raw_call(name, partial_json):
    """A call whose input is streamed as given: cut short, or not JSON at all."""
    return call(name) | {"input": partial_json}


def server_call(name, /, **input):
    return {"type": "server_tool_use", "id": f"srvtoolu_{next(_numbers):06}", "name": name, "input": input}


def server_result(used, content):
    family = "tool_search" if used["name"].startswith("tool_search") else used["name"]
    return {"type": f"{family}_tool_result", "tool_use_id": used["id"], "content": content}


def mcp_call(server, name, /, **input):
    return server_call(name, **input) | {"type": "mcp_tool_use", "server_name": server}


def mcp_result(used, words, is_error=False):
    return {"type": "mcp_tool_result", "tool_use_id": used["id"], "content": [text(words)], "is_error": is_error}


def server_error(used, error_code):
    result = server_result(used, None)
    return result | {"content": {"type": f"{result['type']}_error", "error_code": error_code}}


def search_result(used, *urls, title="A page"):
    page = {"type": "web_search_result", "title": title, "page_age": None}
    return server_result(used, [page | {"url": url, "encrypted_content": seal(url)} for url in urls])


def fetch_result(used, page):
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": page}}
    return server_result(used, {"type": "web_fetch_result", "url": used["input"]["url"], "content": document})


def citation(url, cited_text="Quoted words", title="A page"):
    where = {"url": url, "title": title, "encrypted_index": seal(url)}
    return {"type": "web_search_result_location", "cited_text": cited_text, **where}


class Cut(Struct):
    """End the stream before event `at` (-1 is `message_stop`): by a dropped connection, or as if it were whole."""

    at: int
    clean: bool = False


class ErrorEvent(Struct):
    """Send an `error` event in place of event `at`, and end."""

    at: int
    type: str = "overloaded_error"
    message: str = "Overloaded"


class Hold:
    """Go silent before event `at`, or before the status line, until released. Never released, it is a stall."""

    def __init__(self, at=None):
        self.at = at
        self.reached = threading.Event()
        self.released = threading.Event()

    def wait(self, seconds=20):
        assert self.reached.wait(seconds), "No request got as far as the hold."

    def release(self):
        self.released.set()


class Reply:
    """One message, sent exactly as given. A string stands for a text block."""

    def __init__(
        self,
        *content,
        stop_reason=None,
        stop_details=None,
        usage=None,
        container=None,
        headers=None,
        fault=None,
        piece=16,
        pace=0.0,
        llama=False,
        then_drop=False,
    ):
        self.content = [text(block) if isinstance(block, str) else block for block in content]
        calls = any(block["type"] == "tool_use" for block in self.content)
        self.stop_reason = stop_reason or ("tool_use" if calls else "end_turn")
        self.stop_details = stop_details
        self.usage = {"input_tokens": 100, "output_tokens": 20} | (usage or {})
        self.container = container and {"id": container, "expires_at": "2099-01-01T00:00:00Z"}
        self.headers = headers or {}
        self.fault = fault
        """A Cut, ErrorEvent or Hold."""
        self.piece = piece
        """Characters in each delta."""
        self.pace = pace
        """Seconds between events."""
        self.llama = llama
        """Stream as llama-server does: overlapping blocks, no pings, no signatures, no `input` at a call's start."""
        self.then_drop = then_drop
        """Close the connection afterwards without saying so, as an idle keep-alive is closed."""


class Response(Struct):
    """Any HTTP response. A body that is not bytes is sent as JSON."""

    body: object = b""
    status: int = 200
    headers: dict[str, str] = {}


class Drop:
    """Read the request, then close the connection without a word."""


def error(status, message="Scripted failure", *, headers=None, **details):
    """`error(529)`, `error(429, headers={"retry-after-ms": "5"})`, `error(400, error_code="...")`."""
    cause = {"type": ERROR_TYPES.get(status, "api_error"), "message": message}
    body = {"type": "error", "error": cause | ({"details": details} if details else {}), "request_id": "req_error"}
    return Response(body, status, headers or {})
