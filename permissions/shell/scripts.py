"""What the little languages of sed, awk and jq can do besides printing."""

from __future__ import annotations

import re

from permissions.shell.model import UNKNOWN, Arg, Touch, Usage

_BRACKET = r"\[\^?+\]?+(?:\[:[a-z]+:\]|[^\]\n])*+\]"
_SED_ADDRESS = r"[\s;{}!,~+$0-9]*+"
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_AWK_TOKEN = rf"{_STRING}|#[^\n]*|\\\n|[ \t]+|[A-Za-z_]\w*|\+\+|--|\n|."
# Awks disagree about a slash inside brackets, so such a regular expression does not match.
_AWK_REGEX = r"/(?:[^/\\\n\[]|\\.|\[\^?+\]?+(?:\[:[a-z]+:\]|\\[^\]/]|[^\]\[/\n\\])*+\])++/"
# After these, one awk divides where another begins a regular expression.
_AWK_UNCLEAR = ("++", "--", "/", "length", "getline", "case", "default", "delete", "do", "else", "exit", "in", "if()")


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
        inside = rf"{_BRACKET}|[^\\\[\n{mark}]" if is_regex else rf"[^\\{mark}]"
        return bool(take(rf"(?s)(?:\\.|{inside})*+{mark}"))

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
    tokens = _awk_tokens(script)
    if tokens is None:  # Code could pass for a string here, so all of the text counts.
        code = script
        targets = [UNKNOWN] if ">" in script.partition("print")[2] else []
    else:
        code = "".join('""' if token[0] == '"' else token for token in tokens)
        targets = _awk_outputs(tokens)
    if re.search(r"system[\s\\]*+\(|getline|@", code) or "|" in code.replace("||", ""):
        usage.needs("exact", "its program can run commands")
    if re.search(r"ARGV|ENVIRON|SYMTAB", code):
        usage.needs("rule", "its program reads the environment or chooses its own files")
    if targets:
        usage.needs("rule", "its program writes a file")
        usage.touches += [Touch("write", Arg(name)) for name in targets]


def _awk_tokens(script: str) -> list[str] | None:
    """Without blanks and comments, and with `/` for a regular expression. None if awks could read it differently."""
    tokens, at, last = [], 0, "\n"
    opened: list[str] = []  # What stood before each open parenthesis.
    while found := re.compile(_AWK_TOKEN).match(script, at):
        token, at = found[0], found.end()
        if token == '"' or (token == "/" and last in _AWK_UNCLEAR) or (token[0] == "#" and token[-1] == "\\"):
            return None
        if token[0] in " \t#" or token == "\\\n":
            continue
        if token == "/" and (last in ("print", "printf", "return") or not re.match(r'[\w.")\]]', last)):
            if not (regex := re.compile(_AWK_REGEX).match(script, at - 1)) or (opened and last == "\n"):
                return None
            at = regex.end()
        tokens.append(token)
        if token == "(":
            opened.append(last)
        last = "if()" if token == ")" and opened and opened.pop() in ("if", "while", "for") else token
    return tokens


def _awk_outputs(tokens: list[str]) -> list[str]:
    """The files that `print` is redirected to."""
    names, printing, depth = [], False, 0
    for index, token in enumerate(tokens):
        if token in ("print", "printf"):
            printing, depth = True, 0
        elif token == ">" and printing and depth <= 0 and tokens[index + 1 : index + 2] != [">"]:
            name, end, *_ = [*tokens[index + 1 : index + 3], ";", ";"]
            literal = name[0] == '"' and "\\" not in name and end in ";}\n"
            names.append(name[1:-1] if literal else UNKNOWN)
        elif token in ";}" or (token == "\n" and depth <= 0 and re.match(r'[\w")\]]', tokens[index - 1])):
            printing = False
        depth += (token == "(") - (token == ")")
    return names


def check_jq(script: str, usage: Usage) -> None:
    code = script if "\\(" in script or "#" in script else re.sub(_STRING, '""', script)
    if re.search(r'(?<![\w."$])env\b|\$\s*ENV\b|\b(?:import|include)\s*"', code):
        usage.needs("rule", "its filter reads the environment or other files")
