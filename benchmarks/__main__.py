"""Run the benchmarks, and print their figures as one Markdown table. The status is 1 if any missed or failed."""

import argparse
import compileall
import importlib
import os
import platform
import re
import signal
import sys
import time
import traceback
from pathlib import Path

from benchmarks import peers
from benchmarks.rig.programs import PEERS
from benchmarks.rig.table import HEADER, line

NAMES = [
    "peers",
    "calls",
    "search",
    "large",
    "sessions",
    "editor",
    "interrupts",
    "idle",
    "extensions",
    "decisions",
    "snapshots",
    "sandbox",
    "agents",
    "bill",
]
BENCHMARKS = {name: importlib.import_module(f"benchmarks.{name}") for name in NAMES}


class Options(argparse.Namespace):
    def sizes(self, usual):
        return [usual] if self.small else [usual, usual * 10]


def title(name):
    return BENCHMARKS[name].__doc__.partition("\n")[0].removesuffix(".")


def parse():
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="benchmarks:\n" + "\n".join(f"  {name:12}{title(name)}" for name in NAMES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="which to run; by default, all")
    parser.add_argument("--small", action="store_true", help="leave out the tenfold sizes and the long wait")
    parser.add_argument("--install-peers", action="store_true", help=f"fetch them from npm into {peers.CACHE}")
    for peer in PEERS:
        parser.add_argument(f"--{peer.flag}", type=executable, metavar="PATH", help=f"use this copy of {peer.name}")
    options = parser.parse_args(namespace=Options())
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"there is no benchmark named {unknown[0]}; choose from {', '.join(NAMES)}")
    return options


def executable(path):
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{path} is not a program")
    return Path(path).absolute()


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else platform.machine()}"
    return f"{cores}, Linux, Python {platform.python_version()}. Load average at the start: {os.getloadavg()[0]:.1f}."


def report(name, options):
    """Prints a benchmark's rows as they come, and gives how many missed. One that fails does not stop the rest."""
    print(line(f"**{title(name)}** (`{name}`)"), flush=True)
    misses = 0
    try:
        for row in BENCHMARKS[name].measure(options):
            print(row, flush=True)
            misses += row.missed
    except Exception:
        traceback.print_exc()
        print(line("The rest", "", "", "", "**failed**"), flush=True)
        return misses + 1
    return misses


def main():
    options, began = parse(), time.monotonic()
    if sys.platform != "linux":
        sys.exit("The benchmarks need Linux, where they read each process's memory and CPU time.")
    if options.install_peers:
        peers.install()
    for package in ("agent", "tools", "permissions"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=2)
    print(machine(), *peers.versions(options))
    print(f"\n{HEADER}")
    misses = sum(report(name, options) for name in options.names or NAMES)
    print(f"\n{misses} missed or failed, in {time.monotonic() - began:.0f} s.", file=sys.stderr)
    return bool(misses)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the scratch folders go then too.
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
