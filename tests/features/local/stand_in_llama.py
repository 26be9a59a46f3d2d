"""Behaves as llama-server does until its model is loaded, and notes how it was started in $HOME/started.json."""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

arguments = sys.argv[1:]
if "--cache-list" in arguments:
    sys.exit(print(f"number of models in cache: 1\n   1. {os.environ.get('CACHED', 'some/other:Q8_0')}"))

Path.home().joinpath("started.json").write_text(json.dumps({"arguments": arguments, "env": dict(os.environ)}))
if "CRASH" in os.environ:
    sys.exit("0.00.001 I srv init: starting\n\x1b[31m0.00.002 E llama_model_load: unknown architecture\x1b[0m")
if "STUBBORN" in os.environ:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "--hf-repo" in arguments and sys.stdout.isatty():
    print("\x1b[1A\rDownloading m.gguf ───╴      42%\x1b[K\x1b[1B\r", end="", flush=True)

loading = iter([503, 503])
answers = {
    "/props": {"default_generation_settings": {"n_ctx": int(os.environ["LLAMA_ARG_CTX_SIZE"])}},
    "/v1/models": {"data": [{"id": "stand-in"}]},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        print("A long line in the log. " * 1000)
        self.send_response(next(loading, 200))
        self.end_headers()
        self.wfile.write(json.dumps(answers.get(self.path, {})).encode())


host, port = (arguments[arguments.index(flag) + 1] for flag in ("--host", "--port"))
HTTPServer((host, int(port)), Handler).serve_forever()
