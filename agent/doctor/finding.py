"""One line of the doctor's report."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

MARKS = {"ok": "✔", "note": "•", "warning": "!", "error": "✘"}


class Finding(Struct):
    level: Literal["ok", "note", "warning", "error"]
    subject: str
    text: str
