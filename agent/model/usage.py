"""Tokens used, and what they cost."""

from __future__ import annotations

from msgspec import Struct


class Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
