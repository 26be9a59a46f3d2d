"""The API's prompt cache, as its documentation describes it. A token is four bytes of JSON.

api.cache = PromptCache()    # from now on, each reply's usage says what was read and written
"""

import hashlib
import json
import threading
import time

from tests.support.conversation import blocks

LOOK_BACK = 20
LEAST_TOKENS = 512


class PromptCache:
    def __init__(self, five_minutes=300.0):
        """A test may shorten the five minutes, and the hour shrinks with them."""
        self.lifetimes = {"5m": five_minutes, "1h": 12 * five_minutes}
        self.entries = {}
        """By the digest of a prefix: when it was last used, and its lifetime."""
        self.usages = []
        self._lock = threading.Lock()

    def usage(self, body):
        """Serve one request."""
        prefixes, now = list(_prefixes(body)), time.monotonic()
        marks = [at for at, (_, size, lifetime) in enumerate(prefixes) if lifetime and size >= LEAST_TOKENS]
        with self._lock:
            self.entries = {key: kept for key, kept in self.entries.items() if now < kept[0] + self.lifetimes[kept[1]]}
            held = [at for at, (key, _, _) in enumerate(prefixes) if key in self.entries]
            hit = max((at for at in held if any(0 <= mark - at < LOOK_BACK for mark in marks)), default=-1)
            for key in (prefixes[at][0] for at in held if at <= hit):
                self.entries[key] = now, self.entries[key][1]
            read = cached = prefixes[hit][1] if hit >= 0 else 0
            written = dict.fromkeys(self.lifetimes, 0)
            for key, size, lifetime in (prefixes[at] for at in marks if at > hit):
                self.entries[key] = now, lifetime
                written[lifetime] += size - cached
                cached = size
            usage = {
                "input_tokens": prefixes[-1][1] - cached,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": cached - read,
                "cache_creation": {f"ephemeral_{name}_input_tokens": count for name, count in written.items()},
            }
            self.usages.append(usage)
        return usage


def _prefixes(body):
    """For each block: the digest and the tokens of all up to it, and the lifetime of its mark if it has one."""
    tools = [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]
    opening = [*tools, *blocks(body.get("system"))]
    parts = [*opening, *(block for message in body["messages"] for block in blocks(message["content"]))]
    digest, size = hashlib.sha256(body["model"].encode()), 0
    for at, part in enumerate(parts):
        if at == len(opening):  # Thinking and effort are written into the prompt, at least before the messages.
            digest.update(json.dumps([body.get("thinking"), body.get("output_config", {}).get("effort")]).encode())
        content = {key: value for key, value in part.items() if key != "cache_control"}
        encoded = json.dumps(content, sort_keys=True, ensure_ascii=False).encode(errors="replace")
        digest.update(encoded)
        size += len(encoded) // 4
        mark = part.get("cache_control") or (body.get("cache_control") if at == len(parts) - 1 else None)
        yield digest.digest(), size, mark and mark.get("ttl", "5m")
