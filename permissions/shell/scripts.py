"""What the little languages of sed, awk and jq can do besides printing."""

from __future__ import annotations

import re

from permissions.shell.model import Arg, Touch, Usage

_BRACKET = r"\[\^?+\]?+(?:\[:[a-z]+:\]|[^\]\n])*+\]"
_SED_ADDRESS = r"[\s;{}!,~+$0-9]*+"
_AWK_STRING = r'"(?:[^"\\\n]|\\.)*+"'
# Only where nothing but a regular expression can stand: elsewhere a slash may divide.
_AWK_REGEX = r'(?:^|(?<=[~(,{};&|!]))\s{0,9}/(?:[^/\\\n"\[]|\\.|\[[^\]/"\n\\]{0,99}\])++/'


def check_sed(script: str, usage: Usage) -> None:
    if not _read_sed(script, usage):
        usage.needs("exact", "its script is not understood")


def _read_sed(script: str, usage: Usage) -> bool:
    at = 0

    def take(pattern: str) -> str:
        nonlocal at
        found = re.compile(pattern).match(script, at)
        at = found.end() if found else at
        return found[0] if found else ""

    def delimited(mark: str, is_regex: bool) -> bool:
        mark = re.escape(mark)
        return bool(
            take(
                rf"(?s)(?:\\.|{_BRACKET}|[^\\\[\n{mark}])*+{mark}" if is_regex else rf"(?s)(?:\\.|[^\\{mark}])*+{mark}"
            )
        )

    while True:
        take(_SED_ADDRESS)
        command = take(r"(?s).")
        if command in ("/", "\\"):
            if not delimited(take(".") or "/" if command == "\\" else "/", True):
                return False
            take("[IM]*")
            continue
        if command in ("s", "y"):
            mark = take(r"[^\\\n\[]")
            if not (mark and delimited(mark, command == "s") and delimited(mark, False)):
                return False
            command = "e" if "e" in take(r"[gpiImMe0-9 \t]*") else take("w") or "p"
        if command == "":
            return True
        if command == "e":
            usage.needs("exact", "its script runs a command")
            return True
        if command in "wWrR":
            usage.touches.append(Touch("write" if command in "wW" else "read", Arg(take(r"[^\n]*").lstrip())))
            if command in "wW":
                usage.needs("rule", "its script writes a file")
        elif command in "aic#":
            take(r"[^\n]*" if command == "#" else r"(?s)(?:\\.|[^\n])*+")
        elif command in ":btT":
            take(r"[ \t]*[\w.-]*")
        elif command not in "pPdDnNgGhHxlqQzF=":
            return False


def check_awk(script: str, usage: Usage) -> None:
    if len(script) > 10_000:
        usage.needs("exact", "its program is too long to check")
        return
    # A quote or comment inside a regular expression could pass code off as a string, so then nothing is skipped.
    code = re.sub(f"{_AWK_STRING}|{_AWK_REGEX}", " ", script)
    if "#" in code or ("/" in code and '"' in script):
        code = script
    if re.search(r"system|getline|@", code) or "|" in code.replace("||", ""):
        usage.needs("exact", "its program can run commands")
    if re.search(r"ARGV|ENVIRON", code):
        usage.needs("rule", "its program reads the environment or chooses its own files")
    if _redirects(code):
        usage.needs("rule", "its program writes a file")
        names = re.findall(r'>\s*(?:"([^"\\]*)"\s*(?=[;}\n]|$))?', script[script.index("print") :])
        usage.touches += [Touch("write", Arg(name)) for name in names if name] or [Touch("write", Arg("\0"))]


def _redirects(code: str) -> bool:
    printing, depth = False, 0
    for token in re.findall(r"print|[();}>]", code):
        if token == ">" and printing and (depth <= 0 or '"' in code):
            return True
        printing = token == "print" or (printing and (token not in ";}" or '"' in code))
        depth = 0 if token == "print" else depth + (token == "(") - (token == ")")
    return False


def check_jq(script: str, usage: Usage) -> None:
    if re.search(r'(?<![\w."$])env\b|\$\s*ENV\b|\b(?:import|include)\s*"', script):
        usage.needs("rule", "its filter reads the environment or other files")
