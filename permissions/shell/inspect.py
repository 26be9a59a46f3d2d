"""Facts about a command that the Bash tool needs."""

from __future__ import annotations

from permissions.verdict import ShellProfile


def viewed_file(command: str, shell: ShellProfile | None = None) -> str | None:
    return None


def exit_one_is_normal(command: str, shell: ShellProfile | None = None) -> bool:
    return False


def is_read_only(command: str, shell: ShellProfile | None = None) -> bool:
    return False
