"""When a call gives nearly the long text that it gave last time, the model is sent only the difference.

The earlier text is taken from the history itself, so a difference never refers to something that the model lacks.
"""

from __future__ import annotations

from collections import Counter

from msgspec import Raw, Struct

from agent.core import blocks
from agent.core.feature import Feature
from agent.core.history import Entry
from agent.core.session import Session
from agent.features.repeats import notes
from agent.text import to_json
from tools.base import Result
from tools.text import Json, replace_surrogates

LONG = 2000
"""Characters. A shorter result costs too little to be worth the model's looking back."""


class _Key(Struct, frozen=True):
    """Calls with equal keys are the same call."""

    tool: str
    subject: str
    """The file or the command."""
    options: bytes = b""


class _Shortened(Struct):
    """A result that was sent as a difference."""

    call_id: str
    text: str
    sent: int
    """Characters in all the differences since the text was last sent whole."""
    reply: int


class Repeats(Feature):
    def __init__(self, session: Session) -> None:
        self._session = session
        # A local server may drop the start of a long prompt unasked, and `context_management` asks the API to.
        may_forget = session.requested.is_local or "context_management" in session.model.tuning.extra_body
        self._is_on = session.config.get("shortenRepeats", bool, True) and not may_forget
        self._start_afresh()

    def shorten(self, call_id: str, result: Result) -> str:
        if not (self._is_on and isinstance(result.content, str) and len(result.content) >= LONG):
            return ""
        self._catch_up()
        if not (key := self._open.get(call_id)):
            return ""
        text, (earlier, chain) = replace_surrogates(result.content), self._earlier(key)
        sent = chain.sent if chain else 0
        room = len(text) // 2 - (0 if text == earlier else sent)
        if key.tool != "Read":
            note = self._for_command(call_id, earlier, text, result.is_error, room)
        elif chain and chain.reply == self._replies - 1:
            return ""  # Asking again at once is how the model gets the whole.
        else:
            note = notes.for_read(earlier, text) if earlier else self._for_range(key, text)
        if not 0 < len(note) <= room:
            return ""
        self._shortened[key] = _Shortened(call_id, text, sent if text == earlier else sent + len(note), self._replies)
        return note

    def _for_command(self, call_id: str, earlier: str, text: str, failed: bool, room: int) -> str:
        if not earlier:
            return ""
        try:
            whole = self._session.workspace.output_file(f"{call_id}.whole.txt")
            if 0 < len(note := notes.for_command(earlier, text, whole, failed=failed)) <= room:
                whole.write_bytes(text.encode())
        except OSError:  # Output that cannot be saved is sent whole.
            return ""
        return note

    def _for_range(self, key: _Key, text: str) -> str:
        """After a difference the model would have to work out the line numbers, so then it gets the lines."""
        whole_file = _Key(key.tool, key.subject)
        if whole_file in self._in_this_reply:
            return ""
        earlier, chain = self._earlier(whole_file)
        return "" if chain and chain.sent else notes.for_range(earlier, text)

    def _earlier(self, key: _Key) -> tuple[str, _Shortened | None]:
        """What the model knows this call to have given last time. Empty if that cannot be told."""
        if key not in self._latest:
            return "", None
        block = blocks.decode(self._latest[key])
        if (chain := self._shortened.get(key)) and chain.call_id == block["tool_use_id"]:
            return chain.text, chain
        text = block.get("content")
        return (text if isinstance(text, str) and not text.startswith(notes.OPENING) else ""), None

    def _start_afresh(self) -> None:
        self._revision = self._session.history.revision
        self._entries_seen = self._replies = 0
        self._open: dict[str, _Key] = {}
        self._in_this_reply = Counter[_Key]()
        self._latest: dict[_Key, Raw] = {}
        self._shortened: dict[_Key, _Shortened] = {}

    def _catch_up(self) -> None:
        history = self._session.history
        if history.revision != self._revision:
            self._start_afresh()
        for entry in history.entries[self._entries_seen :]:
            if entry.role == "assistant":
                self._take_calls(entry)
                continue
            for block in entry.content:
                if key := self._open.pop(blocks.outline(block).tool_use_id, None):
                    self._latest[key] = block
        self._entries_seen = len(history.entries)

    def _take_calls(self, entry: Entry) -> None:
        self._replies += 1
        keys = {call["id"]: key for call in blocks.calls_in(entry.content) if (key := _key(call))}
        self._in_this_reply = Counter(keys.values())
        for call_id, key in keys.items():
            if self._in_this_reply[key] == 1:
                self._open[call_id] = key
            else:  # They may end in any order, so "last time" would have no clear meaning.
                self._latest.pop(key, None)


def _key(call: Json) -> _Key | None:
    match call:
        case {"caller": {"tool_id": str()}}:  # The result goes to the model's program.
            return None
        case {"name": "Read", "input": {"file_path": str(path), **rest}}:
            options = sorted((name, value) for name, value in rest.items() if value)
            return _Key("Read", path, to_json(options) if options else b"")
        case {"name": "Bash" | "PowerShell" as shell, "input": {"command": str(command)}}:
            return _Key(shell, command)
    return None
