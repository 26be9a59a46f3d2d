"""Spots values that should never be written into a settings file."""

from __future__ import annotations

import re

_VALUE = r"""["']?(?![$*<{-])[^\s"'*)]"""
_SHAPES = (
    r"\b(?:sk|pk|rk)[-_][A-Za-z0-9_-]{16}",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|pypi-|AIza)[A-Za-z0-9_-]{16}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"\beyJ[A-Za-z0-9_-]{10,2000}+\.",
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY",
    r"://[^\s/:@]{1,200}+:(?![$*])[^\s/@]{1,200}+@",
    rf"(?i:\b(?:bearer|authorization:\s?(?:basic|token))\s{_VALUE}{{4}})",
    rf"(?i:(?:token|secret|passw(?:or)?d|_pwd|_pass|api[-_]?key|_key|credentials?)[\"']?(?:=|:\s){_VALUE})",
    rf"(?i:--(?:[a-z]{{1,20}}-)?(?:token|secret|password|api-?key)\s{_VALUE})",
    r"\b(?:curl|wget)\b.{0,200}?\s(?:-u\s?|--user[ =])[^\s:]{1,100}+:(?![$*])\S",
    r"\b(?:mysql\w{0,10}\b.{0,200}?\s-p[^\s*)]|sshpass -p\s?[^\s*)])",
)


def looks_secret(text: str) -> bool:
    """Whether text holds a known kind of key, a password in a URL or option, or a long random-looking word."""
    if re.search("|".join(_SHAPES), text):
        return True
    return any(_is_random(word) for word in re.findall(r"[A-Za-z0-9+]{24,}", text))


def _is_random(word: str) -> bool:
    mixed_case = word not in (word.lower(), word.upper())
    return sum(map(str.isdigit, word)) >= 3 and (mixed_case or len(word) >= 32) and not word.isdigit()
