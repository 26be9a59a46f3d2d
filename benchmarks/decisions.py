"""Permission decisions, in process.

No call is made twice, so no answer and no parse comes from a cache.
"""

from itertools import count
from statistics import median, quantiles

from benchmarks.rig.clock import timed
from benchmarks.rig.scratch import Scratch
from benchmarks.rig.table import Row, Target
from permissions import Policy, parse_rule

TARGETS = {50: Target(0.5), 2000: Target(2)}

RULES = [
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


def measure(options):
    numbers = count()
    with Scratch() as scratch:
        scratch.write("src/app.py", "")
        for size, target in TARGETS.items():
            policy = Policy(rules(size), root=scratch.project, home=scratch.home, state=scratch.home / ".reins")
            times = [
                (tool, timed(policy.decide, tool, {field: text.format(n=next(numbers))}))
                for tool, field, text in CALLS * 200
            ]
            commands = [took for tool, took in times if tool == "Bash"]
            yield Row(f"{size:,} rules: any call", [median(took for _, took in times)], target=target)
            yield Row(f"{size:,} rules: a command", [median(commands)], target=target)
            yield Row(f"{size:,} rules: a command, 95th percentile", [quantiles(commands, n=20)[-1]])


def rules(size):
    shapes = (RULES[n % len(RULES)] for n in range(size))
    return [parse_rule(text.format(n=n), behavior) for n, (behavior, text) in enumerate(shapes)]
