"""Text and JSON, as every part passes them around."""

from __future__ import annotations

import re
import sys
from typing import Any


def replace_surrogates(text: str) -> str:
    """Join surrogate pairs, and put U+FFFD for lone halves and stray bytes, which UTF-8 and the API both refuse."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


Json = dict[str, Any]


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def single_spaced(text: str, limit: int = sys.maxsize) -> str:
    """The words on one line, with one space between them, and no more than `limit` characters."""
    return " ".join(text.split(maxsplit=limit)[:limit])[:limit].rstrip()


def plural(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}es" if noun.endswith(("s", "x", "ch", "sh")) else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    """Such as `0.4 s`, `2 min 5 s` or `3 h`. Whoever shows a running clock rounds it first."""
    if seconds < 60:
        return f"{seconds:g} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = (minutes // 60, "h"), (minutes % 60, "min"), (rest, "s")
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block, which nothing in `text` can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text}\n{fence}"
