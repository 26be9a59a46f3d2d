"""File bytes to text and back, with nothing lost. A byte-order mark names the codec; anything else is UTF-8."""

from __future__ import annotations

import codecs

from msgspec import Struct

from tools.base import ToolError


class Encoding(Struct, frozen=True):
    mark: bytes = b""
    codec: str = "utf-8"

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.codec == "utf-8" else "surrogatepass"

    def decode(self, data: bytes) -> str:
        """Text that `encode` turns back into the very same bytes."""
        try:
            return data[len(self.mark) :].decode(self.codec, self.errors)
        except UnicodeDecodeError as error:
            raise ToolError(f"The file is marked as {self.codec}, but is not valid: {error.reason}.") from None

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.codec, self.errors)
        except UnicodeEncodeError:
            raise ToolError("The new text holds half of a surrogate pair, which cannot be saved.") from None


# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
MARKED = (
    Encoding(codecs.BOM_UTF32_LE, "utf-32-le"),
    Encoding(codecs.BOM_UTF32_BE, "utf-32-be"),
    Encoding(codecs.BOM_UTF16_LE, "utf-16-le"),
    Encoding(codecs.BOM_UTF16_BE, "utf-16-be"),
    Encoding(codecs.BOM_UTF8),
)


def encoding_of(data: bytes) -> Encoding:
    return next((encoding for encoding in MARKED if data.startswith(encoding.mark)), Encoding())


def readable(data: bytes) -> str:
    """Text that is only to be read: lines end in LF, and bytes that do not decode become U+FFFD."""
    encoding = encoding_of(data)
    return data[len(encoding.mark) :].decode(encoding.codec, "replace").replace("\r\n", "\n")


def newline_of(text: str) -> str:
    """The ending that most lines have."""
    return "\r\n" if "\r" in text and text.count("\r\n") * 2 > text.count("\n") else "\n"


def with_newline(text: str, newline: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", newline)
