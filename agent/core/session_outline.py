"""What a stored session is about, ours or Claude Code's, read without opening it as a conversation."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from agent.core.transcript import decode_line

TITLE_LENGTH = 200
_EDGE_BYTES = 16_384
_BLOCK_BYTES = 1 << 16
_PROMPTS_TRIED = 10
_FILLER = (
    "a again ahead and carry continue do go going good hello hey hi it keep next no now ok okay on please proceed "
    "resume retry sure thank thanks that there try y yeah yep yes you"
)
"""A prompt of these words alone does not tell one conversation from another."""
_NOT_TYPED = ("<system-reminder>", "<local-command-", "<task-notification>", "<bash-std", "<ide_", "[Request interrupt")
"""How the texts begin that Claude Code stores as the user's, though the user did not write them."""


class Said(Struct):
    """A prompt, or the words of a reply."""

    by_user: bool
    text: str


class _Part(Struct):
    type: str = ""
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] = ""
    model: str = ""


class _Line(Struct, rename="camel"):
    type: str = ""
    message: _Message | None = None
    is_meta: bool = False
    is_sidechain: bool = False
    is_compact_summary: bool = False


def said_in(line: bytes) -> Said | None:
    """None for all else: calls, their results, thinking, notes to the model and stored state."""
    found = decode_line(line, _Line) if b'"message"' in line else None
    if not (found and found.message and found.type in ("user", "assistant")):
        return None
    if found.is_meta or found.is_sidechain or found.is_compact_summary:
        return None
    content = found.message.content
    texts = [content] if isinstance(content, str) else [part.text for part in content if part.type == "text"]
    text = typed_words(texts) if found.type == "user" else "".join(texts).strip()
    return Said(found.type == "user", text) if text else None


def typed_words(texts: list[str]) -> str:
    """What the user wrote, of the texts of a stored prompt."""
    return "\n".join(_as_typed(text) for text in texts if not text.lstrip().startswith(_NOT_TYPED)).strip()


def _as_typed(text: str) -> str:
    if text.startswith("<command-") and (name := re.search("<command-name>(.*?)</", text)):
        arguments = re.search("<command-args>(.*?)</command-args>", text, re.DOTALL)
        return f"{name[1]} {arguments[1]}" if arguments else name[1]
    return text


def title_of(path: Path) -> str:
    """Empty if nothing was said in it."""
    return given_title(path) or " ".join(_opening_words(path)[: 2 * TITLE_LENGTH].split())[:TITLE_LENGTH]


def given_title(path: Path) -> str:
    """The name from the user or a hook, else the title or the summary that Claude Code made."""
    ends = _ends(path)
    if title := _last_value(ends, b'"customTitle":') or _last_value(ends, b'"aiTitle":'):
        return title
    # Claude Code has also put the summaries of other conversations at the top of a file.
    leaf = _last_value(ends, b'"leafUuid":', within=b'{"type":"summary"')
    is_own = not leaf or f'"uuid":"{leaf}"'.encode() in ends
    return _last_value(ends, b'"summary":', within=b'{"type":"summary"') if is_own else ""


def git_branch_of(path: Path) -> str:
    return _last_value(_ends(path), b'"gitBranch":')


def last_model_of(path: Path) -> str:
    lines = (decode_line(line, _Line) for line in lines_from_end(path) if b'"assistant"' in line)
    models = (line.message.model for line in lines if line and line.message and not line.is_sidechain)
    return next((model for model in models if model not in ("", "<synthetic>")), "")


def lines_from_end(path: Path) -> Iterator[bytes]:
    with suppress(OSError), path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        pieces: list[bytes] = []  # Of the line that is not whole yet, last first.
        while end:
            start = file.seek(max(end - _BLOCK_BYTES, 0))
            first, *later = file.read(end - start).split(b"\n")
            for line in reversed(later):
                yield b"".join([line, *reversed(pieces)])
                pieces = []
            pieces.append(first)
            end = start
        yield b"".join(reversed(pieces))


def _opening_words(path: Path) -> str:
    """The first prompt that names a subject. Failing that, a bare command, an answer or whatever there is."""
    prompts: list[str] = []
    answer = ""
    with suppress(OSError), path.open("rb", _BLOCK_BYTES) as file:
        for said in filter(None, map(said_in, file)):
            if not said.by_user:
                answer = answer or said.text
            elif names_a_subject(said.text):
                return said.text
            elif len(prompts := [*prompts, said.text]) == _PROMPTS_TRIED:
                break
    commands = [prompt for prompt in prompts if prompt.startswith("/") and prompt != "/clear"]
    return next(filter(None, [*commands, answer, *prompts]), "") or _last_value(_ends(path), b'"lastPrompt":')


def names_a_subject(prompt: str) -> bool:
    is_housekeeping = re.fullmatch(r"/[\w:-]+|/(?:model|effort|resume|compact) .*", prompt)
    return not is_housekeeping and not set(re.findall(r"\w+", prompt[:400].lower())) <= set(_FILLER.split())


def _ends(path: Path) -> bytes:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        head, size = file.read(_EDGE_BYTES), os.fstat(file.fileno()).st_size
        return head + os.pread(file.fileno(), _EDGE_BYTES, max(size - _EDGE_BYTES, len(head)))
    return b""


def _last_value(data: bytes, key: bytes, within: bytes = b"") -> str:
    """`within` is how the line with the key begins."""
    if within:
        data = data[data.rfind(within) :].partition(b"\n")[0] if within in data else b""
    start = data.rfind(key + b'"')
    found = re.match(rb'"(?:[^"\\\n]|\\.)*"', data[start + len(key) :]) if start >= 0 else None
    try:
        return msgspec.json.decode(found[0], type=str) if found else ""
    except ValueError:
        return ""
