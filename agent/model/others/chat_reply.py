"""A reply of OpenAI's Chat Completions, told in the stream events of the Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from msgspec import Struct

from agent.model.assembly import UNPARSED, parse_input
from agent.model.body import HANG_UP_SECONDS, LAST_EVENT_SECONDS, BodyReader
from agent.model.others.chat_request import CHAT_MARK, REASONING_FIELDS
from agent.model.others.events import call_started, extended, new_id, started, stopped
from agent.model.transport import ApiError
from agent.model.usage import count_in
from tools.text import Json

_STOP_REASONS = {"length": "max_tokens", "model_length": "max_tokens", "content_filter": "refusal"}
_FAILURES = ("error", "abort", "insufficient_system_resource")


class ChunkReader(BodyReader):
    """Gives each chunk as it came. A whole completion is one chunk."""

    def __init__(self, stall_seconds: float) -> None:
        super().__init__(stall_seconds)
        self._has_finished = False

    def _events_of(self, value: Json) -> Iterator[Json]:
        if value.get("error") or value.get("object") == "error":
            yield from super()._events_of(value | {"type": "error"})
        elif "choices" in value or ("usage" in value and "type" not in value):
            self._had_events = True
            match value.get("choices"):
                case [{"finish_reason": str(reason)}, *_] if reason:
                    self._has_finished = True
            if self._has_finished:
                self.timeout = HANG_UP_SECONDS if value.get("usage") else LAST_EVENT_SECONDS
            yield value | {"type": "chunk"}


class _Call(Struct):
    id: str = ""
    """As the server gave it."""
    name: str = ""
    index: int | None = None
    """That of its block, which starts once the name is known."""
    arguments: list[str] = []

    def is_whole(self) -> bool:
        return UNPARSED not in parse_input("".join(self.arguments))

    def is_repeated_by(self, given_id: str, name: object, arguments: str) -> bool:
        """vLLM has sent a whole call again with the finish reason."""
        if not (given_id and (given_id, name) == (self.id, self.name) and arguments.startswith("{")):
            return False
        return self.is_whole() and parse_input(arguments) == parse_input("".join(self.arguments))

    def is_followed_by(self, given_id: str, arguments: str) -> bool:
        """For a piece with this call's name and index. On some servers, neither an index nor an id is one call's."""
        has_new_id = given_id not in ("", self.id)
        if not any(self.arguments):
            return has_new_id
        return (has_new_id or bool(arguments.strip())) and self.is_whole()


class ChatReply:
    def __init__(self, model: str, tool_names: Mapping[str, str], prompt_estimate: int) -> None:
        """`tool_names` leads from the names that the server was given to our own."""
        self.finish_reason = ""
        self._model = model
        self._tool_names = tool_names
        self._prompt_estimate = prompt_estimate
        self._has_started = False
        self._ends_in_counts = False
        self._indexes = count()
        self._prose: tuple[int, str | None] | None = None
        """The open block of text or thinking, and for thinking the field that it comes in."""
        self._calls: dict[object, _Call] = {}
        self._open_calls: list[_Call] = []
        self._details: list[Json] = []
        self._usage: Json | None = None
        self._characters = 0

    def feed(self, chunk: Json) -> list[Json]:
        if chunk["type"] == "error":
            return [chunk]
        try:
            return list(self._events_of(chunk))
        except (KeyError, TypeError, AttributeError):
            raise ApiError.garbled("the stream held a malformed chunk") from None

    def finish(self) -> Iterator[Json]:
        """The counts of tokens follow the finish reason, so the message ends only with the stream."""
        # Some servers give no finish reason. Their reply is taken if it shows in another way that it is whole.
        has_whole_calls = self._calls and all(call.name and call.is_whole() for call in self._calls.values())
        if not (self.finish_reason or self._ends_in_counts or has_whole_calls):
            return
        yield from self._end_prose()
        yield from (stopped(call.index) for call in self._open_calls if call.index is not None)
        has_calls = any(call.index is not None for call in self._calls.values())
        reason = _STOP_REASONS.get(self.finish_reason, "tool_use" if has_calls else "end_turn")
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": reason, "stop_sequence": None},
            "usage": self._counts(),
        }
        yield {"type": "message_stop"}

    def _events_of(self, chunk: Json) -> Iterator[Json]:
        if not self._has_started:
            self._has_started = True
            heading = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": self._model}
            yield {"type": "message_start", "message": heading | {"content": [], "stop_reason": None, "usage": {}}}
        self._usage = chunk.get("usage") or self._usage
        self._ends_in_counts = bool(chunk.get("usage") and not chunk.get("choices"))
        for choice in (chunk.get("choices") or [])[:1]:
            if choice.get("error"):
                raise ApiError.from_body(choice)
            if (reason := choice.get("finish_reason")) in _FAILURES:
                raise ApiError.garbled(f"the server broke off its reply ({reason})", most_retries=2)
            yield from self._delta(choice.get("delta") or choice.get("message") or {})
            self.finish_reason = str(reason or self.finish_reason)

    def _delta(self, delta: Json) -> Iterator[Json]:
        if field := next(
            (field for field in REASONING_FIELDS if isinstance(delta.get(field), str) and delta[field]), ""
        ):
            yield from self._write(delta[field], field)
        for detail in delta.get("reasoning_details") or ():
            self._keep_detail(detail)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, str):
            yield from self._write(content, None)
        else:
            for part in content:
                yield from self._write("".join(inner.get("text", "") for inner in part.get("thinking", ())), "")
                yield from self._write(part.get("text", ""), None)
        for position, piece in enumerate(delta.get("tool_calls") or ()):
            yield from self._call(piece, position)

    def _write(self, text: str, field: str | None) -> Iterator[Json]:
        """Text, or with `field` reasoning."""
        kind = "text" if field is None else "thinking"
        if not (self._prose and self._prose[1] == field):
            if not (text := text.lstrip("\n")):
                return
            yield from self._end_prose()
            if field is None:
                yield from self._put_details()
            self._prose = next(self._indexes), field
            yield started(self._prose[0], {"type": kind, kind: ""} | ({} if field is None else {"signature": ""}))
        if text:
            self._characters += len(text)
            yield extended(self._prose[0], kind, text)

    def _end_prose(self) -> Iterator[Json]:
        if self._prose:
            (index, field), self._prose = self._prose, None
            if field is not None:
                yield extended(index, "signature", CHAT_MARK + field)
            yield stopped(index)

    def _keep_detail(self, detail: Json) -> None:
        """OpenRouter streams each detail in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            whole = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: whole}
        else:
            self._details.append(dict(detail))

    def _put_details(self) -> Iterator[Json]:
        if self._details:
            details, self._details = self._details, []
            yield from self._opaque({"reasoning_details": details})

    def _opaque(self, kept: Json) -> Iterator[Json]:
        """What the server wants back is stored as thinking, and so goes to no other provider."""
        yield started(index := next(self._indexes), {"type": "redacted_thinking", "data": CHAT_MARK + json.dumps(kept)})
        yield stopped(index)

    def _call(self, piece: Json, position: int) -> Iterator[Json]:
        function, given_id = piece.get("function") or {}, str(piece.get("id") or "")
        name, arguments = function.get("name"), _as_text(function.get("arguments"))
        call = self._calls.setdefault(key := piece.get("index", position), _Call())
        if call.is_repeated_by(given_id, name, arguments):
            return
        if name and call.name and (name != call.name or call.is_followed_by(given_id, arguments)):
            call = self._calls[key] = _Call()
        call.id = call.id or given_id
        call.arguments.append(arguments)
        self._characters += len(arguments)
        if call.index is None and name:
            yield from self._start_call(call, name, piece.get("extra_content"))
            arguments = "".join(call.arguments)
        if call.index is not None and arguments:
            yield extended(call.index, "partial_json", arguments)

    def _start_call(self, call: _Call, name: str, extra_content: object) -> Iterator[Json]:
        yield from self._end_prose()
        last = self._open_calls[-1] if self._open_calls else None
        if last and last.index is not None and last.is_whole():  # Else the server interleaves its calls.
            self._open_calls.pop()
            yield stopped(last.index)
        call_id = call.id if re.fullmatch(r"[\w-]+", call.id, re.ASCII) else new_id("toolu")  # Anthropic's rule.
        yield from self._put_details()
        if extra_content:  # Gemini's signature of the reasoning behind this call.
            yield from self._opaque({"call": call_id, "extra_content": extra_content})
        call.name, call.index = name, next(self._indexes)
        self._open_calls.append(call)
        yield call_started(call.index, call_id, self._tool_names.get(name, name))

    def _counts(self) -> Json:
        if not (prompt := count_in(self._usage, "prompt_tokens")):  # A budget and compaction need some number.
            return {"input_tokens": self._prompt_estimate, "output_tokens": self._characters // 4}
        details = (self._usage or {}).get("prompt_tokens_details")
        read = min(count_in(details, "cached_tokens") or count_in(self._usage, "prompt_cache_hit_tokens"), prompt)
        written = min(count_in(details, "cache_write_tokens"), prompt - read)
        # Some providers count reasoning in the total alone.
        output = max(count_in(self._usage, "completion_tokens"), count_in(self._usage, "total_tokens") - prompt)
        return {
            "input_tokens": prompt - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
            "output_tokens": output,
        }


def _as_text(arguments: Any) -> str:
    return json.dumps(arguments) if isinstance(arguments, dict) else str(arguments or "")
