"""Times permission decisions with 50 and with 2,000 rules: python benchmarks/decisions.py

No call is made twice, so no answer and no parse comes from a cache.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from pathlib import Path

from permissions import Decision, Policy, Rule, parse_rule

TARGETS_MS = {50: 0.5, 2000: 2.0}
ROUNDS = 200

RULES: list[tuple[Decision, str]] = [
    ("allow", "Bash(npm run task{n} *)"),
    ("allow", "Bash(tool{n}:*)"),
    ("allow", "Bash(git sub{n} *)"),
    ("allow", "Edit(src/part{n}/**)"),
    ("allow", "WebFetch(domain:host{n}.example.com)"),
    ("allow", "mcp__server{n}"),
    ("ask", "Bash(docker verb{n} *)"),
    ("deny", "Bash(git push --flag{n} *)"),
    ("deny", "Read(**/*.secret{n})"),
    ("deny", "Edit(/generated{n}/**)"),
]
CALLS = [
    ("Bash", "command", "npm run task0 -- --shard {n}"),
    ("Bash", "command", "git log --oneline -{n} && git diff --stat | tail -5"),
    ("Bash", "command", "cd src && grep -n 'case {n}' app.py | head -20"),
    ("Bash", "command", "git commit -m \"$(cat <<'EOF'\nFix case {n}\n\nWith details.\nEOF\n)\""),
    ("Bash", "command", "timeout 60 tool1 --seed {n} > out{n}.log 2>&1"),
    ("Bash", "command", "git push origin topic{n} --flag7"),
    ("Read", "file_path", "src/file{n}.py"),
    ("Edit", "file_path", "src/part3/file{n}.py"),
    ("WebFetch", "url", "https://host{n}.example.org/page"),
    ("mcp__server5__search", "query", "{n}"),
]


def rules(count: int) -> list[Rule]:
    shapes = (RULES[n % len(RULES)] for n in range(count))
    return [parse_rule(text.replace("{n}", str(n)), behavior) for n, (behavior, text) in enumerate(shapes)]


def measure(policy: Policy, first: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"all calls": [], "Bash only": []}
    for n in range(first, first + ROUNDS):
        for tool, field, text in CALLS:
            input = {field: text.replace("{n}", str(n))}
            start = time.perf_counter()
            policy.decide(tool, input)
            times["all calls"].append((time.perf_counter() - start) * 1000)
            if tool == "Bash":
                times["Bash only"].append(times["all calls"][-1])
    return times


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        (root / "src").mkdir(parents=True)
        (root / "src" / "app.py").touch()
        for count, target in TARGETS_MS.items():
            policy = Policy(rules(count), root=root, home=Path(folder, "home"), state=Path(folder, "state"))
            for name, times in measure(policy, first=count * ROUNDS).items():
                median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
                print(f"{count:5} rules, {name}: median {median:.3f} ms (target {target}), 95% {p95:.3f} ms")
                missed |= median >= target
    return missed


if __name__ == "__main__":
    sys.exit(main())
