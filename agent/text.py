"""Making text safe for where it is going: JSON, or a terminal."""

from __future__ import annotations

import os
import re
from typing import Any

import msgspec

from tools.text import replace_surrogates

# Control characters other than tab and newline, and the marks that reorder text on screen.
_ACTIVE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def escape_controls(text: str) -> str:
    """Text that a terminal shows and does not obey. Each control character becomes a visible stand-in."""

    def visible(found: re.Match[str]) -> str:
        code = ord(found[0])
        return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"

    if text.isprintable():
        return text
    return re.sub(_ACTIVE, visible, replace_surrogates(text).replace("\r\n", "\n"))


def to_json(value: Any) -> bytes:
    """Compact JSON, whatever bytes a file name or a command put into the strings."""
    try:
        return msgspec.json.encode(value, enc_hook=os.fspath)
    except UnicodeEncodeError:
        return msgspec.json.encode(_encodable(value), enc_hook=os.fspath)


def _encodable(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return replace_surrogates(str(value))
    if isinstance(value, msgspec.Struct):
        return {field.encode_name: _encodable(getattr(value, field.name)) for field in msgspec.structs.fields(value)}
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list | tuple) else value


def shorten(text: str, limit: int) -> str:
    """The start and the end of a text that is too long."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"


def new_uuid() -> str:
    """A version 4 UUID. The `uuid` module would add `platform` to every start."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


def tokens(number: int) -> str:
    if number >= 999_950:
        return f"{number / 1e6:.1f}M".replace(".0", "")
    return f"{number / 1000:.1f}k".replace(".0", "") if number >= 1000 else str(number)


def money(dollars: float, places: int | None = 4) -> str:
    """None is for a price or a limit, which is shown as it was given."""
    if places is None:
        return f"${dollars:.6f}".rstrip("0").rstrip(".")
    return "<$0.01" if places == 2 and 0 < dollars < 0.005 else f"${dollars:.{places}f}"
