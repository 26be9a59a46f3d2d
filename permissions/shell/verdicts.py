"""Judges a shell command, part by part."""

from __future__ import annotations

from permissions.judge import Findings, Judge
from permissions.verdict import Part, ShellProfile


def judge_command(judge: Judge, command: str, shell: ShellProfile | None) -> list[Part]:
    limit = next((rule for rule in judge.book.rules if rule.is_limit), None)
    why = "the command cannot be analysed"
    return [judge.settle("command", command, Findings(guard=why if limit else "", guarded=limit, otherwise=why))]
