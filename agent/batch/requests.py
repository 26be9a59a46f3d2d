"""From a line of input to the request for it, and from its results to a line of output."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from agent.batch.journal import MOST_PAUSES, is_paused
from agent.batch.prompts import Line
from agent.core.blocks import as_blocks
from agent.model.assembly import text_of
from agent.model.catalogue import describe
from agent.model.client import Model
from agent.model.request import Conversation, build_request
from agent.model.server_blocks import is_call, is_result, one_line, sources
from agent.model.server_tools import Declared, Wanted, declare
from agent.model.transport import ApiError
from agent.model.usage import Ledger, Usage
from permissions import Policy
from tools.base import Json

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


class Requests:
    def __init__(
        self, lines: dict[int, Line], model: Model, system: str, wanted: Wanted | None, policy: Policy
    ) -> None:
        """Raises UserError for a model or a tool that cannot be had."""
        self.lines = lines
        self._system = system
        self._models = {
            name: model.sibling(name) if name else model for name in {line.model for line in lines.values()}
        }
        self._declared = {
            name: declare(wanted, model, policy) if wanted else Declared() for name, model in self._models.items()
        }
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
            "server_tool_calls": [one_line(block) for block in content if is_call(block) or is_result(block)],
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
