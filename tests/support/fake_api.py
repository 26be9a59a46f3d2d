"""A strict, scripted Messages API on loopback. Tests get one from the `api` fixture.

    from tests.support.replies import Cut, Hold, Reply, call, error, text

    def test_reads_a_file(api, reins, project):
        (project / "a.txt").write_text("hello")
        read = call("Read", file_path="a.txt")
        api.script(
            error(529),                                  # any status
            Reply("Half a sent", fault=Cut(at=3)),       # stop reasons, usage, faults: see Reply
            [text("Looking."), read],                    # blocks, or one block, or a string
            lambda request: f"It says {request.results[-1].text}",
        )
        assert "hello" in reins("-p", "What is in a.txt?").stdout
        assert not api.result(read).is_error
        assert "Read" in api.requests[0].tools

Where the model would think, a reply written as a string or as blocks gets a signed thinking block in front, so every
test also checks that history is only appended to. A `Reply` is sent exactly as given.

A request that breaks one of the API's rules (rules.py), or for which nothing is scripted, gets a 400 and fails the
test, unless the test said `api.expect_rejection("part of the message")`.
"""

import re
import ssl
import threading
from collections import deque

from tests.support.media_rules import token_count
from tests.support.models import thinks
from tests.support.replies import Drop, Reply, Response, error, thinking
from tests.support.rules import rejection
from tests.support.server import Server

KEY = "sk-ant-test-key"


class FakeApi:
    def __init__(self, ca=None):
        """With `ca`, a `trustme.CA`, it speaks TLS."""
        self.requests = []
        """Every request for a message, side requests and rejected ones included."""
        self.traffic = []
        """Every request to any path."""
        self.replies = deque()
        self.side_replies = deque()
        self.warming_replies = deque()
        """For requests with `max_tokens: 0`. Without any, those get the empty reply that the API gives."""
        self.cache = None
        """With a PromptCache (cache.py), each reply's usage says what the API would have read and written."""
        self.responder = None
        """A function from request to reply, asked when no scripted reply is left. It suits agents that run at once."""
        self.rules = rejection
        """Set it to None to accept anything, as a local server does."""
        self.rejections = []
        self._expected = []
        self._routes = []
        self._lock = threading.Lock()
        self.route("POST", r".*/v1/messages", self.answer)
        self.route("POST", r".*/v1/messages/count_tokens", lambda sent: {"input_tokens": token_count(sent.body)})

        self.tls = None
        if ca:
            self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            ca.issue_cert("127.0.0.1", "localhost", "api.test").configure_cert(self.tls)
        self._server = Server(self._dispatch, self.tls)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if ca else 'http'}://127.0.0.1:{self.port}"
        self.env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.stop()
        if self._server.crashes:
            raise self._server.crashes[0]
        unexpected = [why for why in self.rejections if not any(part in why for part in self._expected)]
        missing = [part for part in self._expected if not any(part in why for why in self.rejections)]
        assert not unexpected, f"The API rejected a request: {unexpected[0]}"
        assert not missing, f"The API rejected no request with: {missing[0]}"

    def script(self, *replies):
        """Queue replies. Each may also be a function that takes the request."""
        self.replies.extend(replies)

    def script_side(self, *replies):
        """Queue replies for requests without tools, such as a page's summary. Without any, they use the main queue."""
        self.side_replies.extend(replies)

    def route(self, method, pattern, handler):
        """Serve paths that match `pattern` with `handler(request, *groups)`: a Response, a Reply or plain JSON.

        The latest route wins. One for a cloud platform can put `request.body` in the usual form, and call `answer`.
        """
        self._routes.insert(0, (method, pattern, handler))

    def expect_rejection(self, part):
        self._expected.append(part)

    def drop_connections(self):
        """Close every open connection, as a server does with idle ones."""
        self._server.drop_connections()

    def result(self, call):
        """What the client answered to a scripted call."""
        found = (result for sent in reversed(self.requests) for result in sent.results if result.id == call["id"])
        result = next(found, None)
        assert result, f"No result was sent for {call}"
        return result

    def answer(self, request):
        """Record a request for a message, check it, and give the next scripted reply."""
        self.requests.append(request)
        # The bytes are what counts, unless a route has already read or rewritten the body.
        if self.rules and (why := self.rules(vars(request).get("body", request.raw), request.headers)):
            return self._reject(why)
        if request.body.get("max_tokens") == 0:
            empty = Reply(stop_reason="max_tokens", usage={"output_tokens": 0})
            reply = self.warming_replies.popleft() if self.warming_replies else empty
        else:
            reply = self._scripted(request)
        if self.cache and isinstance(reply, Reply):
            reply.usage |= self.cache.usage(request.body)
        return reply

    @property
    def warmings(self):
        return [request for request in self.requests if request.body.get("max_tokens") == 0]

    def _scripted(self, request):
        with self._lock:
            queue = self.side_replies if self.side_replies and not request.tools else self.replies
            reply = queue.popleft() if queue else self.responder
        if callable(reply):
            reply = reply(request)
        if reply is None:
            return self._reject(f"No reply is scripted for request {len(self.requests)}: {request.last_text[-300:]!r}")
        if isinstance(reply, Reply | Response | Drop):
            return reply
        content = reply if isinstance(reply, list) else [reply]
        return Reply(thinking(), *content) if self.rules and thinks(request.body) else Reply(*content)

    def _reject(self, why):
        self.rejections.append(why)
        return error(400, why)

    def _dispatch(self, request):
        self.traffic.append(request)
        for method, pattern, handler in self._routes:
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                answer = handler(request, *found.groups())
                return answer if isinstance(answer, Reply | Response | Drop) else Response(answer)
        return error(404, f"Not found: {request.method} {request.path}")
