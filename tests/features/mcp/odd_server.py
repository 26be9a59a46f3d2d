"""A stdio server that misbehaves in ways that the official package would not allow. Its argument says how."""

import json
import os
import signal
import subprocess
import sys
import time

HABIT = sys.argv[1]
TOOLS = [
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("a.b", "a_b", "long" * 30, "pid", "die", "huge")),
    {"name": "flood"},
    {"name": "cut", "inputSchema": {"properties": {"$top": {"type": "int", "required": True}}, "required": ["$top"]}},
    {"name": "either", "inputSchema": {"oneOf": [{"properties": {"x": {}}}, {"properties": {"y": {}}}]}},
    {"description": "It has no name."},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(name, arguments):
    if name == "pid":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        return f"{os.getpid()} {subprocess.Popen(['sleep', '60']).pid}"
    if name == "die":
        sys.exit("out of cheese")
    if name == "huge":
        return "x" * 33 * 2**20
    for _ in range(1500 if name == "flood" else 0):
        send(method="notifications/tools/list_changed")
        print("noise", "x" * 1000, file=sys.stderr)
    return f"{name} {json.dumps(arguments)} lists={lists}" + " \ud83d" * (name == "cut")


print("Starting up...", flush=True)
lists = 0
for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params", {})
    if HABIT == "mute":
        continue
    if method == "initialize":
        info = {"name": "odd", "version": "0"}
        result = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}, "prompts": {}}, "serverInfo": info}
        send(id=request["id"], result=result)
    elif method == "tools/list":
        lists += 1
        page = {"tools": TOOLS[3:]} if params.get("cursor") else {"tools": TOOLS[:3], "nextCursor": "more"}
        send(id=request["id"], result=page)
    elif method == "tools/call":
        send(
            id=request["id"], result={"content": [{"type": "text", "text": call(params["name"], params["arguments"])}]}
        )
    elif method == "server/discover" and HABIT == "touchy":
        sys.exit("expected initialize")
    elif "id" in request and (method, HABIT) != ("server/discover", "deaf"):
        send(id=request["id"], error={"code": -32601, "message": "unknown"})
time.sleep(60 if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN else 0)
