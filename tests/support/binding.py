"""Signatures that tie a thinking block to everything before it.

A signature spells out what it vouches for, so checking one needs no memory of earlier requests.
"""

import hashlib
import json

from tests.support.conversation import THINKING, blocks, references, tools_by_name, turns
from tests.support.models import facts


def seal(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


class Prefix:
    """A running digest of a conversation, blind to the changes that the API lets pass."""

    def __init__(self, body):
        tools = {name: _essence(tool) for name, tool in tools_by_name(body).items()}
        self.deferred = {name: tool for name, tool in tools.items() if tool.get("defer_loading")}
        loaded = {name: tool for name, tool in tools.items() if name not in self.deferred}
        self.head = seal(_visible(body.get("system")), loaded)
        self.model = seal(body.get("model"))
        self.messages = self.last_thought = ""

    def add(self, role, block):
        if block["type"] in THINKING:
            if self.can_read(block):
                self.last_thought = seal(signature_of(block))
        elif block["type"] == "compaction" and block.get("signature"):
            self.messages = block["signature"].partition(".")[2]  # It stands in for the messages it summarised.
        elif _visible([block]):
            loaded = [self.deferred.get(name) for name in references(block)]
            self.messages = seal(self.messages, role, _essence(block), loaded)

    def can_read(self, thought):
        return signature_of(thought).startswith(self.model)

    def signature(self, thought, position):
        parts = self.model, seal(thought.get("thinking")), str(position), self.head, self.messages, self.last_thought
        return ".".join(parts)


def signature_of(thought):
    return thought.get("signature") or thought.get("data") or ""


def sign(body, content):
    """The blocks of a reply to `body`, with its thinking and compaction signed."""
    prefix = Prefix(body)
    for role, earlier in turns(body):
        for block in earlier:
            prefix.add(role, block)
    signed, position = [], 0
    for block in content:
        if block["type"] in THINKING:
            field = "signature" if block["type"] == "thinking" else "data"
            block = {field: prefix.signature(block, position)} | block
            position += 1
        elif block["type"] == "compaction" and "compaction" in body and block["content"]:
            block = block | {"signature": f"{seal(block['content'])}.{prefix.messages}"}
        prefix.add("assistant", block)
        signed.append(block)
    return signed


def thinking_faults(body):
    """Thinking that was forged or edited, or that now follows a different conversation."""
    dropping = (body.get("thinking") or {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
    binds = facts(body["model"]).binds and not dropping
    prefix, merged = Prefix(body), turns(body)
    latest = max((n for n, (role, _) in enumerate(merged) if role == "assistant"), default=None)
    for n, (role, content) in enumerate(merged):
        next_position = 0
        for b, block in enumerate(content):
            where = f"messages.{n}.content.{b}"
            if block["type"] in THINKING and signature_of(block).count(".") != 5:
                yield f"{where}: Invalid `signature` in `thinking` block"
            elif block["type"] in THINKING and prefix.can_read(block):
                _, words, position, head, messages, previous = signature_of(block).split(".")
                filtered = n == latest and int(position) not in (0, next_position)
                if words != seal(block.get("thinking")) or filtered:
                    yield f"{where}: `thinking` or `redacted_thinking` blocks cannot be modified."
                next_position = int(position) + 1
                if binds and (change := _change(prefix, head, messages, previous)):
                    yield (
                        f"{where}: Invalid `signature` in `thinking` block. "
                        f"The block is bound to a different conversation. ({change})"
                    )
            prefix.add(role, block)


def _change(prefix, head, messages, previous):
    if head != prefix.head:
        return "The system prompt or the tools changed."
    if messages != prefix.messages:
        return "An earlier message changed."
    if prefix.last_thought not in ("", previous):
        return "A thinking block before it was removed or put back."
    return None


def _visible(content):
    return [_essence(block) for block in blocks(content) if block["type"] != "text" or block["text"].strip()]


def _essence(block):
    kept = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
    if block.get("type") == "tool_result":
        return kept | {"content": _visible(block.get("content")), "is_error": bool(block.get("is_error"))}
    return kept
