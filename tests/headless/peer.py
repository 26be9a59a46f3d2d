"""A client that speaks the control protocol as the TypeScript one does."""

import json

STREAM = ("--output-format", "stream-json", "--verbose", "--input-format", "stream-json")


class Peer:
    """A client with one MCP server of its own, whose tools all answer `42`."""

    def __init__(self, process):
        self.process, self.tools, self.callbacks, self.asked = process, ["add"], [], []
        self.passed = []
        """The lines that came while another was awaited."""

    def send(self, line):
        self.process.stdin.write(json.dumps(line) + "\n")
        self.process.stdin.flush()

    def until(self, kind):
        while (line := json.loads(self.process.stdout.readline()))["type"] != kind:
            self.passed.append(line)
            if line["type"] == "control_request":
                self._answer(line)
        return line

    def request(self, subtype, **fields):
        self.send({"type": "control_request", "request_id": "r", "request": {"subtype": subtype, **fields}})
        return self.until("control_response")["response"]

    def ask(self, subtype, **fields):
        answer = self.request(subtype, **fields)
        assert answer["subtype"] == "success", answer
        return answer["response"]

    def heard(self, subtype):
        return [line for line in self.passed if line.get("request", line).get("subtype") == subtype]

    def say(self, text, **more):
        self.send({"type": "user", "message": {"role": "user", "content": text}, **more})

    def turn(self, text="go", **more):
        self.say(text, **more)
        return self.until("result")

    def _answer(self, line):
        request, response = line["request"], {}
        if request["subtype"] == "hook_callback":
            self.callbacks.append(request["callback_id"])
        elif request["subtype"] == "can_use_tool":
            self.asked.append(request["tool_name"])
            response = {"behavior": "allow"}
        else:
            about = {"name": "sums", "version": "1"}
            results = {
                "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
                "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in self.tools]},
                "tools/call": {"content": [{"type": "text", "text": "42"}]},
            }
            response = {"mcp_response": {"result": results.get(request["message"]["method"], {})}}
        outcome = {"subtype": "success", "request_id": line["request_id"], "response": response}
        self.send({"type": "control_response", "response": outcome})


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
