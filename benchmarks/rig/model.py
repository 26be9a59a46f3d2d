"""A model on loopback that says what the benchmark tells it to, and notes when each reply left.

It is the tests' server without their checks of the history, which would cost more than what is being timed.
"""

import json
import time
from queue import SimpleQueue

from tests.support.events import events, sse
from tests.support.replies import Drop, Reply, Response, error
from tests.support.server import Handler, Server


class Model(Server):
    def __init__(self):
        super().__init__(self._answer, tls=None)
        self.RequestHandlerClass = _TimedHandler
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.replies = SimpleQueue(), SimpleQueue()
        """Those of the main conversation. Each request waits for a reply."""
        self.aside = lambda request: None
        """Answers requests of other conversations, each on a thread of its own. None means the main one."""

    def stop(self):
        self.replies.put(Drop())
        super().stop()

    def _answer(self, request):
        if request.path.endswith("/count_tokens"):
            return Response({"input_tokens": len(request.raw) // 4})
        if request.method != "POST" or not request.path.endswith(("/v1/messages", "/v1/responses")):
            return error(404)
        if not request.body.get("tools"):
            return Reply("A title")
        if reply := self.aside(request):
            return reply
        self.requests.put(request)
        return self.replies.get()


class _TimedHandler(Handler):
    def send_reply(self, reply, body):
        no_history = {"model": body["model"], "messages": []}
        if not body.get("stream"):
            return super().send_reply(reply, no_history)
        stream = list(_openai_events(reply)) if "input" in body else events(reply, no_history)
        whole = b"".join(map(sse, stream))
        self.start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        reply.left = time.monotonic()
        if reply.pace or reply.fault:
            return self.stream(stream, reply)
        return self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(whole), whole))


def _openai_events(reply):
    """Codex speaks only the Responses API."""
    response = {"id": f"resp_{time.monotonic_ns()}"}
    yield {"type": "response.created", "response": response}
    for block in reply.content:
        if words := block.get("text"):
            item = {"type": "message", "role": "assistant", "id": response["id"].replace("resp", "msg")}
            yield {"type": "response.output_item.added", "item": item | {"content": []}}
            for start in range(0, len(words), reply.piece):
                yield {"type": "response.output_text.delta", "delta": words[start : start + reply.piece]}
            item["content"] = [{"type": "output_text", "text": words}]
        else:
            arguments = json.dumps(block["input"])
            item = {"type": "function_call", "name": block["name"], "call_id": block["id"], "arguments": arguments}
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}
