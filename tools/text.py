"""Text that can be encoded."""


def mend(text: str) -> str:
    """Join surrogate pairs, and put U+FFFD for lone halves and stray bytes, which UTF-8 and the API both refuse."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
