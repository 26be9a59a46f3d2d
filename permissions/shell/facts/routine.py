"""The commands that "don't ask again" allows with any arguments, because no argument makes them do worse.

Each row is a regular expression for a command's first words. Every other command is offered only as it was written.
"""

from __future__ import annotations

_NAME = r"[a-z][a-z0-9-]*"
_TASK = r"(?:test|build|lint|check|typecheck|type-check|format|fmt|bench|coverage|e2e)s?(?:[:_-][\w:-]+)?"

OPEN_ENDED = (
    # They run the project's own code, whatever their arguments.
    r"pytest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|mypy|pyright|pylint|eslint|tsc",
    r"(?:go|dotnet|swift|mix|deno|flutter|dart|zig|playwright) test|(?:dotnet|swift) build|mix compile",
    r"cargo (?:build|check|test|bench|doc|clippy|fmt)",
    rf"(?:npm|pnpm|yarn|bun) run {_TASK}|(?:npm|bun) test|(?:pnpm|yarn) {_TASK}",
    rf"(?:\./)?(?:[\w-]+/)*(?<=/)(?:run[_-])?{_TASK}(?:\.\w+)?",
    # They add to the project, and take nothing away.
    r"mkdir|touch|git (?:add|commit)|ruff format|black",
    # They only look.
    r"pbcopy|pbpaste|ps|pgrep|lsof|df|uname|id|whoami|git (?:status|ls-files|rev-parse|ls-tree|rev-list|merge-base)",
    r"gh (?:pr|issue|run|repo|release|workflow) (?:list|view|status|diff|checks)",
    rf"gh search {_NAME}",
    r"(?:docker|podman) (?:ps|images|logs|version)|docker compose (?:ps|logs)",
    rf"kubectl logs|kubectl (?:get|describe) (?!secret){_NAME}",
    rf"aws s3 ls|aws {_NAME} (?:describe|list)-{_NAME}",
    r"(?:npm|pnpm) (?:ls|list|view|outdated)|brew (?:list|info|search)|systemctl status",
)
# With a word known only at run time, these can already be given any option.
GIT_HISTORY = r"git (?:diff|log|show|blame)"
# With one of these a command does less than it would without, so the flag must stay in the rule.
REHEARSALS = ("--dry-run", "--check", "--diff", "--noEmit", "--no-run", "--collect-only", "--help", "--version")
