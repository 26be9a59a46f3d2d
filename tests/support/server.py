"""The HTTP side of the fake API: a threaded loopback server with keep-alive, and faults on the wire."""

import contextlib
import functools
import json
import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.conversation import blocks, of_type, plain_text, tools_by_name, turns
from tests.support.events import events, message, sse
from tests.support.replies import Cut, Drop, ErrorEvent, Hold, Response


class Request:
    def __init__(self, method, target, headers, raw, connection):
        self.method = method
        self.path = urlsplit(target).path
        self.query = dict(parse_qsl(urlsplit(target).query))
        self.headers = {name.lower(): ", ".join(headers.get_all(name)) for name in headers}
        self.raw = raw
        self.connection = connection
        """The client's port: equal for requests that shared a connection."""
        self.time = time.monotonic()

    @functools.cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def system(self):
        return plain_text(self.body.get("system"))

    @property
    def tools(self):
        return tools_by_name(self.body)

    @property
    def text(self):
        """All the text of the conversation, tool results included."""
        return "\n".join(plain_text(content) for _, content in turns(self.body))

    @property
    def last_text(self):
        """The text that was added since the model last spoke."""
        merged = turns(self.body)
        spoke = max((n for n, (role, _) in enumerate(merged) if role == "assistant"), default=-1)
        return "\n".join(plain_text(content) for _, content in merged[spoke + 1 :])

    @property
    def results(self):
        """Every tool result of the conversation, oldest first."""
        return [
            ToolResult(block) for sent in self.messages for block in of_type(blocks(sent["content"]), "tool_result")
        ]


class ToolResult:
    def __init__(self, block):
        self.id = block["tool_use_id"]
        self.content = blocks(block.get("content"))
        self.text = plain_text(self.content)
        self.is_error = bool(block.get("is_error"))

    def __repr__(self):
        return f"ToolResult({self.text!r}, is_error={self.is_error})"


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.answer = answer
        self.connections = set()
        self.holds = []
        self.crashes = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def drop_connections(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop(self):
        self.shutdown()
        self.drop_connections()
        for hold in self.holds:
            hold.release()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):  # A client may hang up at any time.
            self.crashes.append(sys.exception())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionAbortedError
        request = Request(self.command, self.path, self.headers, raw, self.client_address[1])
        answer = self.server.answer(request)
        if isinstance(answer, Drop):
            self.close_connection = True
        elif isinstance(answer, Response):
            self.send_whole(answer)
        else:
            self.send_reply(answer, request.body)

    do_GET = do_HEAD = do_PUT = do_DELETE = do_POST

    def start(self, status, headers):
        self.send_response(status)
        for name, value in ({"request-id": "req_fake"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def send_whole(self, response):
        data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        headers = {"content-type": "application/json", "content-length": str(len(data))}
        self.start(response.status, headers | response.headers)
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_reply(self, reply, body):
        if isinstance(reply.fault, Hold) and reply.fault.at is None:
            self.hold(reply.fault)
        if body.get("stream"):
            self.start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | reply.headers)
            self.stream(events(reply, body), reply)
        else:
            self.send_whole(Response(message(reply, body), headers=reply.headers))
        self.close_connection |= reply.then_drop

    def stream(self, all_events, reply):
        fault = reply.fault
        faulty = all_events[fault.at] if fault and fault.at is not None else None
        for event in all_events:
            match fault if event is faulty else None:
                case Hold():
                    self.hold(fault)
                case Cut(clean=True):
                    break
                case Cut():
                    raise ConnectionAbortedError
                case ErrorEvent():
                    self.chunk(sse({"type": "error", "error": {"type": fault.type, "message": fault.message}}))
                    break
            self.chunk(sse(event))
            if reply.pace:
                time.sleep(reply.pace)
        self.chunk(b"")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def hold(self, hold):
        self.server.holds.append(hold)
        hold.reached.set()
        hold.released.wait()
