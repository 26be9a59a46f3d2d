"""From a line of input to the request for it, and from its results to a line of output."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.batch.journal import MOST_PAUSES, is_paused
from agent.core.blocks import as_blocks
from agent.features.server_tools.declare import WantedTools, declare
from agent.model.assembly import text_of
from agent.model.catalogue import describe
from agent.model.client import Model
from agent.model.request import Conversation, build_request
from agent.model.server_blocks import is_call, is_result, log_line, sources
from agent.model.transport import ApiError
from agent.model.usage import Ledger, Usage
from agent.text import to_json
from permissions import Policy
from tools.files.text import encoding_of
from tools.text import Json

SET_ELSEWHERE = ("tools", "mcp_servers", "stream")
"""Tools come from `serverTools` alone, where the user's rules reach them."""

_UNFINISHED = {
    "pause_turn": f"The server paused this turn more than {MOST_PAUSES} times.",
    "max_tokens": "The answer reached the output limit, and is cut short.",
    "model_context_window_exceeded": "The answer filled the context window, and is cut short.",
    "refusal": "The model refused to answer.",
    "schema_enforcement_failed": "The model could not produce output that fits the schema.",
}
_NOT_RUN = {
    "canceled": "The batch was cancelled before this request ran.",
    "expired": "The batch expired before this request ran.",
    "missing": "The batch ended without a result for this request.",
}


class PromptLine(Struct, forbid_unknown_fields=True):
    prompt: str | list[Json] | None = None
    system: str | None = None
    model: str | None = None
    params: Json = {}
    """Fields of the Messages API, as in the API's own batch format."""
    custom_id: str | int | None = None
    id: str | int | None = None

    @property
    def messages(self) -> list[Json]:
        return self.params.get("messages") or [{"role": "user", "content": self.prompt}]


def read_lines(path: Path) -> dict[int, PromptLine]:
    """By line number. Blank lines are passed over, and any other fault stops the run before it costs anything."""
    data = path.read_bytes()
    encoding = encoding_of(data)
    try:
        text = data[len(encoding.mark) :].decode(encoding.codec)
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None
    lines = {}
    for number, written in enumerate(text.split("\n"), 1):
        try:
            if written.strip():
                lines[number] = _parse(written)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}:{number}:{error.colno}: each line must be JSON. {error.msg}.") from None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise UserError(f"{path}:{number}: {error}") from None
    if not lines:
        raise UserError(f"{path} holds no prompts")
    return lines


def _parse(written: str) -> PromptLine:
    value = msgspec.json.decode(to_json(json.loads(written)))  # The round trip mends half an emoji.
    line = PromptLine(value) if isinstance(value, str) else msgspec.convert(value, PromptLine)
    has_prompt = bool(line.prompt.strip() if isinstance(line.prompt, str) else line.prompt)
    if has_prompt == bool(line.params.get("messages")):
        raise ValueError("a line needs either a `prompt` or `params.messages`")
    if field := next((name for name in SET_ELSEWHERE if name in line.params), None):
        raise ValueError(f"`params.{field}` cannot be set here; tools come from --server-tools or serverTools")
    msgspec.convert(line.messages, list[Json])
    line.model = line.model or msgspec.convert(line.params.get("model"), str | None)
    return line


class Requests:
    def __init__(
        self, lines: dict[int, PromptLine], model: Model, system: str, wanted: WantedTools, policy: Policy
    ) -> None:
        """Raises UserError for a model or a tool that cannot be had."""
        self.lines = lines
        self._system = system
        self._models = {
            name: model.sibling(name) if name else model for name in {line.model for line in lines.values()}
        }
        if other := next((one for one in self._models.values() if one.info.provider), None):
            raise UserError(f"{other.platform.title} has no Message Batches API")
        self._declared = {name: declare(wanted, model, policy) for name, model in self._models.items()}
        self.betas = sorted({*model.tuning.betas, *(beta for one in self._declared.values() for beta in one.betas)})
        self.warnings = list(dict.fromkeys(text for one in self._declared.values() for text in one.warnings))

    def params(self, number: int, paused: list[Json]) -> Json:
        """`paused` holds the results so far of a turn that the server paused."""
        line = self.lines[number]
        model, declared = self._models[line.model], self._declared[line.model]
        system = self._system if line.system is None else line.system
        frame = replace(Conversation.single(system, "", declared.tools), fields=declared.fields)
        own_limit = line.params.get("max_tokens")  # A thinking budget has to stay below it.
        tuning = replace(model.tuning, max_output=own_limit) if isinstance(own_limit, int) else model.tuning
        params: Json = msgspec.json.decode(build_request(model.info, tuning, frame).body)
        del params["stream"]
        params |= line.params | {"model": model.info.id, "messages": line.messages}
        if content := as_blocks(_content(paused)):
            params["messages"] = [*line.messages, {"role": "assistant", "content": content}]
        for result in paused:
            if container := result["message"].get("container"):
                params["container"] = container["id"]
        return params

    def answer(self, number: int, results: list[Json]) -> Json:
        line, last, content = self.lines[number], results[-1], _content(results)
        model, ledger, usage = self._models[line.model].info, Ledger(), Usage()
        for message in (result["message"] for result in results if "message" in result):
            model = describe(message["model"])  # The settings may have changed since it was submitted.
            ledger.record(model, message["usage"], batched=True)
            usage.add(message["usage"])
        reason = last.get("message", {}).get("stop_reason")
        error = _error(last, reason)
        if reason in ("refusal", "schema_enforcement_failed"):
            content = []
        return {
            "line": number,
            "custom_id": line.id if line.custom_id is None else line.custom_id,
            "status": "paused" if is_paused(last) else last["type"],
            "is_error": bool(error),
            "error": error,
            "result": text_of(content),
            "sources": [{"title": source.text, "url": source.link} for source in sources(content)],
            "server_tool_calls": [log_line(block) for block in content if is_call(block) or is_result(block)],
            "stop_reason": reason,
            "model": model.id,
            "usage": usage,
            "cost_usd": ledger.dollars,
            "content": content,
        }


def _content(results: list[Json]) -> list[Json]:
    return [block for result in results for block in result.get("message", {}).get("content", ())]


def _error(result: Json, reason: str | None) -> str | None:
    if result["type"] == "succeeded":
        return _UNFINISHED.get(reason or "")
    return _NOT_RUN.get(result["type"]) or ApiError.from_body(result.get("error")).explain()
