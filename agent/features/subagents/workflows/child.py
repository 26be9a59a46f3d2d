"""The process in which a script runs: `python -I child.py CPU_SECONDS MEMORY_BYTES`.

For each line that comes in, the script runs until it can go no further, and one line goes out.
"""

import os
import resource
import sys

import quickjs  # type: ignore[import-untyped]


def main() -> None:
    seconds, memory = map(int, sys.argv[1:])
    with open(os.path.join(os.path.dirname(__file__), "runtime.js"), encoding="utf-8") as file:
        runtime = file.read()
    # The engine has no way to a file, a socket or a program. Were it to find one, the system would refuse.
    for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        resource.setrlimit(kind, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    context = quickjs.Context()
    context.set_memory_limit(memory)
    exchange = context.eval(runtime)
    for line in sys.stdin.buffer:
        exchange(line.decode())
        while context.execute_pending_job():
            pass
        sys.stdout.buffer.write(exchange().encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
