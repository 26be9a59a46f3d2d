"""Where the dollars went. The API prices whole requests, so each is shared out by the size of what it held."""

from __future__ import annotations

import time
from collections import defaultdict

from agent.core import blocks
from agent.core.history import Entry
from agent.core.session import Session
from agent.model.catalogue import ModelInfo
from agent.model.usage import READS, UNCACHED, WRITES, Ledger, Shares, Source, Usage, cost_by_kind
from agent.text import to_json, tokens
from tools.text import Json, plural

MOST_ROWS = 8

Row = tuple[float, str]


class Sources:
    """Charges the input of each request of one conversation to the tools and files that filled it."""

    def __init__(self, session: Session, ledger: Ledger) -> None:
        self._session = session
        self._ledger = ledger
        self._revision = -1
        self._shares = Shares()
        self._entries_seen = 0
        self._open_calls: dict[str, Source] = {}

    def charge(self, model: ModelInfo, reported: Json, rewritten: int) -> None:
        """`rewritten` is how many of the tokens written were old ones, which a miss had lost."""
        if not (costs := cost_by_kind(model, reported)):
            return
        new, usage = self._new_text(), Usage().add(reported)
        paid_in_full = usage.input_tokens + usage.cache_creation_input_tokens
        is_cached = paid_in_full > usage.input_tokens or usage.cache_read_input_tokens
        fresh = paid_in_full - rewritten if is_cached else min(sum(new.values()), paid_in_full)
        dollars = costs[WRITES] + costs[UNCACHED]
        for_new = dollars * fresh / max(paid_in_full, 1)
        self._shares.charge(new, for_new, dollars - for_new + costs[READS])

    def _new_text(self) -> dict[Source, int]:
        """In estimated tokens."""
        history, sizes = self._session.history, defaultdict[Source, int](int)
        if history.revision != self._revision:
            self._revision, self._entries_seen, self._shares = history.revision, 0, Shares()
            self._ledger.shares.append(self._shares)
            prefix = self._session.context.prefix.frozen
            sizes["System prompt and tools", ""] = (len(prefix.system) + len(to_json(prefix.tools))) // 4
        for entry in history.entries[self._entries_seen :]:
            for block in entry.content:
                if (part := blocks.outline(block)).type == "tool_use":
                    source = self._open_calls[part.id] = self._source_of(blocks.decode(block))
                else:
                    source = self._open_calls.pop(part.tool_use_id, (_speaker(entry), ""))
                sizes[source] += blocks.estimate_tokens(block)
        self._entries_seen = len(history.entries)
        return sizes

    def _source_of(self, call: Json) -> Source:
        match call.get("input"):
            case {"file_path": str(path)} | {"notebook_path": str(path)}:
                return str(call.get("name")), path.removeprefix(f"{self._session.workspace.root}/")
        return str(call.get("name")), ""


def _speaker(entry: Entry) -> str:
    if entry.role == "assistant":
        return "Replies and thinking"
    return "Instructions and notes" if entry.is_meta else "Prompts"


def statement(ledger: Ledger) -> dict[str, list[Row]]:
    """The tables of `/cost`, by heading. An empty one is left out."""
    by_tool, by_file = defaultdict[str, float](float), defaultdict[str, float](float)
    for shares in ledger.shares:
        for (tool, file), dollars in shares.dollars().items():
            by_tool[tool] += dollars
            if file:
                by_file[file] += dollars
    by_tool[f"Keeping the cache warm ({plural(ledger.warmings, 'request')})"] = ledger.warming_dollars
    all_input = sum(ledger.by_kind.get(kind, 0) for kind in (WRITES, READS, UNCACHED))
    by_tool["Summaries, side requests and broken attempts"] = all_input - sum(by_tool.values())
    tables = {
        "By kind": _largest(ledger.by_kind, len(ledger.by_kind)),
        "Input by source (estimated)": _largest(by_tool, len(by_tool)),
        "Input by file (estimated)": _largest(by_file, MOST_ROWS),
        "Cache misses, and what each added": [
            (
                miss.dollars,
                f"{time.strftime('%H:%M', time.localtime(miss.time))}, {tokens(miss.tokens)} tokens: {miss.reason}",
            )
            for miss in ledger.misses
        ],
    }
    return {heading: rows for heading, rows in tables.items() if rows}


def _largest(amounts: dict[str, float], most: int) -> list[Row]:
    rows = sorted(((dollars, name) for name, dollars in amounts.items() if dollars >= 0.00005), reverse=True)
    rest = rows[most:]
    return [*rows[:most], (sum(dollars for dollars, _ in rest), plural(len(rest), "other"))] if rest else rows
