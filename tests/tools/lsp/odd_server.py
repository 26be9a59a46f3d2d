"""A language server that pushes a diagnostic for each `bad`, and misbehaves as its first argument says."""

import json
import os
import signal
import sys
import time

MANNER = sys.argv[1]


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.flush()


def publish(document, text):
    time.sleep(1 if MANNER == "slow" else 0)
    lines = [(n, line) for n, line in enumerate(text.split("\n")) if "bad" in line]
    found = [
        {"range": {"start": {"line": n, "character": line.index("bad")}}, "message": "is bad"} for n, line in lines
    ]
    send(method="textDocument/publishDiagnostics", params={"uri": document["uri"], "diagnostics": found})


with open(sys.argv[2], "a") as pids:
    print(os.getpid(), file=pids)
if MANNER == "deaf":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(100)
seen = {"env": dict(os.environ), "cwd": os.getcwd()}
while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    method, params = message.get("method", "answer"), message.get("params")
    seen[method] = params or message.get("result")
    if method == "initialize":
        print("a banner on the wrong stream")
        sys.stdout.flush()
        send(id="ask", method="workspace/configuration", params={"items": [{"section": "a.b"}, {"section": "c"}]})
        send(id=message["id"], result={"capabilities": {"hoverProvider": True}})
    elif method == "textDocument/didOpen":
        publish(params["textDocument"], params["textDocument"]["text"])
    elif method == "textDocument/didChange":
        publish(params["textDocument"], params["contentChanges"][0]["text"])
    elif method == "textDocument/hover":
        if MANNER == "crash":
            sys.exit("out of ideas")
        if MANNER == "huge":
            print(f"Content-Length: {2**40}\r\n\r", flush=True)
        while MANNER == "flood":
            send(method="window/logMessage", params={"type": 3, "message": "x"})
        send(id=message["id"], result={"contents": json.dumps(seen)})
    elif method == "textDocument/definition":
        send(id=message["id"], result=[{"nonsense": 1}])
    elif method == "shutdown":
        send(id=message["id"], result=None)
    elif "id" in message and method != "answer":
        send(id=message["id"], error={"code": -32601, "message": "not here"})
