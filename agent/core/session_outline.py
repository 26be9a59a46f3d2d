"""What a stored session is about, ours or Claude Code's, read without opening it as a conversation."""

from __future__ import annotations

import re
from pathlib import Path

from msgspec import Struct

from agent.core.transcript import decode_line, ends_of, lines_from_end, lines_of
from tools.text import single_spaced

TITLE_LENGTH = 200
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


class _Facts(Struct, rename="camel"):
    """What single lines say of the whole session."""

    type: str = ""
    custom_title: str | None = None
    ai_title: str | None = None
    last_prompt: str | None = None
    git_branch: str | None = None
    summary: str | None = None
    leaf_uuid: str = ""


_KEYS = dict(zip(_Facts.__struct_fields__, _Facts.__struct_encode_fields__, strict=True))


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
    return given_title(path) or single_spaced(_opening_words(path), TITLE_LENGTH)


def given_title(path: Path) -> str:
    """The name from the user or a hook, else the title or the summary that Claude Code made."""
    ends = ends_of(path)
    if title := _last(ends, "custom_title").custom_title or _last(ends, "ai_title").ai_title:
        return title
    # Claude Code has also put the summaries of other conversations at the top of a file.
    found = _last(ends, "summary")
    is_own = not found.leaf_uuid or f'"uuid":"{found.leaf_uuid}"'.encode() in ends
    return (found.summary or "") if is_own else ""


def git_branch_of(path: Path) -> str:
    """That of the last message."""
    lines = (decode_line(line, _Facts) for line in lines_from_end(path) if b'"message"' in line)
    return next((line.git_branch or "" for line in lines if line and line.type in ("user", "assistant")), "")


def last_model_of(path: Path) -> str:
    lines = (decode_line(line, _Line) for line in lines_from_end(path) if b'"assistant"' in line)
    models = (line.message.model for line in lines if line and line.message and not line.is_sidechain)
    return next((model for model in models if model not in ("", "<synthetic>")), "")


def _opening_words(path: Path) -> str:
    """The first prompt that names a subject. Failing that, a bare command, an answer or whatever there is."""
    prompts: list[str] = []
    answer = ""
    for said in filter(None, map(said_in, lines_of(path))):
        if not said.by_user:
            answer = answer or said.text
        elif names_a_subject(said.text):
            return said.text
        elif len(prompts := [*prompts, said.text]) == _PROMPTS_TRIED:
            break
    commands = [prompt for prompt in prompts if prompt.startswith("/") and prompt != "/clear"]
    return (
        next(filter(None, [*commands, answer, *prompts]), "") or _last(ends_of(path), "last_prompt").last_prompt or ""
    )


def names_a_subject(prompt: str) -> bool:
    is_housekeeping = re.fullmatch(r"/[\w:-]+|/(?:model|effort|resume|compact) .*", prompt)
    return not is_housekeeping and not set(re.findall(r"\w+", prompt[:400].lower())) <= set(_FILLER.split())


def _last(ends: bytes, field: str) -> _Facts:
    """The last whole line that has a field. A key of that name within a call or its result does not count."""
    key = b'"%s"' % _KEYS[field].encode()
    lines = (decode_line(line, _Facts) for line in reversed(ends.split(b"\n")) if key in line) if key in ends else ()
    return next((line for line in lines if line and getattr(line, field) is not None), _Facts())
