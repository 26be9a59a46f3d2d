"""Which key stands for which action: the defaults, with the user's `keybindings.json` files on top."""

from __future__ import annotations

from difflib import get_close_matches
from pathlib import Path

import msgspec
from msgspec import Struct
from prompt_toolkit.keys import ALL_KEYS, KEY_ALIASES

from agent import UserError
from agent.settings.files import line_of, read_json

FILE = "keybindings.json"
SHIFT_ENTER, CTRL_ENTER = "f23", "f24"
"""prompt_toolkit has no names for these two, so they borrow those of keys that keyboards lack."""

DEFAULTS: dict[str, dict[str, str]] = {
    "Global": {"ctrl+o": "app:toggleTranscript", "ctrl+t": "app:toggleTodos", "ctrl+l": "app:redraw"},
    "Chat": {
        "enter": "chat:submit",
        "ctrl+q": "chat:queue",
        "ctrl+j": "chat:newline",
        "alt+enter": "chat:newline",
        "shift+enter": "chat:newline",
        "escape": "chat:cancel",
        "shift+tab": "chat:cycleMode",
        "alt+p": "chat:modelPicker",
        "up": "history:previous",
        "down": "history:next",
        "ctrl+r": "history:search",
        "ctrl+g": "chat:externalEditor",
        "ctrl+x ctrl+e": "chat:externalEditor",
        "ctrl+s": "chat:stash",
        "ctrl+v": "chat:imagePaste",
    },
    "Task": {"ctrl+b": "task:background", "ctrl+x ctrl+b": "task:background"},
    "Help": {},
    "Autocomplete": {
        "tab": "autocomplete:accept",
        "escape": "autocomplete:dismiss",
        "up": "autocomplete:previous",
        "ctrl+p": "autocomplete:previous",
        "down": "autocomplete:next",
        "ctrl+n": "autocomplete:next",
    },
    "HistorySearch": {},
    "Confirmation": {},
    "Select": {},
    "Transcript": {},
}
"""Where two contexts are active and bind one key, the later one wins."""

_READ_SINGLE_KEYS = ("Confirmation", "Select", "Transcript")
_RESERVED = {"c-c": "app:interrupt transcript:exit historySearch:cancel", "c-d": "app:exit"}
_ANSWERS = (("y", "confirm:yes"), ("n", "confirm:no"))
# What Claude Code has and Reins lacks is no fault of the file.
_OTHER_CONTEXTS = (
    "Settings Tabs ThemePicker Attachments Footer MessageSelector DiffDialog ModelPicker Plugin Scroll Doctor"
)
_OTHER_ACTIONS = (
    "chat:killAgents chat:fastMode chat:thinkingToggle confirm:previousField confirm:toggleExplanation "
    "transcript:toggleShowAll historySearch:cycleScope permission theme tabs attachments footer messageSelector diff "
    "modelPicker plugin settings voice scroll selection doctor"
)
_MODIFIERS = {"control": "ctrl", **dict.fromkeys(("opt", "option", "meta"), "alt")}
_MODIFIERS |= dict.fromkeys(("command", "super", "win"), "cmd")
_NAMES = {"esc": "escape", "return": "enter", "del": "delete"}
_SPECIAL = {"space": " ", "s-enter": SHIFT_ENTER, "c-enter": CTRL_ENTER, "c-space": "c-@", "c-s--": "c-_", "c--": "c-_"}


class Binding(Struct):
    context: str
    keys: tuple[str, ...]
    """As prompt_toolkit names them."""
    label: str
    action: str | None
    """None takes the key's meaning away."""


class _Block(Struct):
    context: str
    bindings: dict[str, str | None]


class _File(Struct):
    bindings: list[_Block]


class _Unsupported(UserError):
    pass


class Keymap:
    def __init__(self, paths: list[Path], actions: list[str]) -> None:
        """Later files win. A binding with a fault is left out, and the others hold."""
        self.faults: list[str] = []
        self.unused: list[str] = []
        """Bindings that are right for Claude Code, and have no effect here."""
        self._actions = actions
        self._bound: dict[str, dict[tuple[str, ...], Binding]] = {context: {} for context in DEFAULTS}
        for context, defaults in DEFAULTS.items():
            for written, action in defaults.items():
                self._add(context, written, action)
        for path in paths:
            self._read(path)
        if not self.labels("chat:submit", "chat:queue"):
            self.faults.append(f"{FILE} leaves no key for chat:submit, so Enter still sends.")
            self._add("Chat", "enter", "chat:submit")

    @property
    def bindings(self) -> list[Binding]:
        return [binding for bound in self._bound.values() for binding in bound.values()]

    def labels(self, *actions: str) -> list[str]:
        """The keys that set off one of the actions at the prompt."""
        hidden = [self._bound["Global"].get(keys) for keys in self._bound["Chat"]]
        return list(dict.fromkeys(one.label for one in self.bindings if one.action in actions and one not in hidden))

    def _read(self, path: Path) -> None:
        try:
            blocks = msgspec.convert(read_json(path) or {"bindings": []}, _File).bindings
        except UserError as error:
            self.faults.append(f"{error} Its keys are not used.")
            return
        except msgspec.ValidationError as error:
            self.faults.append(f"{path}: {error}. Its keys are not used.")
            return
        for block in blocks:
            if block.context not in (contexts := [*DEFAULTS, *_OTHER_CONTEXTS.split()]):
                self._blame(path, block.context, _unknown("context", block.context, contexts))
                continue
            for written, action in block.bindings.items():
                try:
                    self._check(block.context, action)
                    self._add(block.context, written, action)
                except _Unsupported as error:
                    self.unused.append(f"{written} in {block.context}: {error}")
                except UserError as error:
                    self._blame(path, written, f"{written}: {error}")

    def _blame(self, path: Path, text: str, cause: str) -> None:
        self.faults.append(f"{path}:{line_of(path, text) or 1}: {cause}")

    def _check(self, context: str, action: str | None) -> None:
        if context not in DEFAULTS:
            raise _Unsupported("Reins has no such context")
        if action is None or action in self._actions or action.startswith("command:"):
            return
        if {action, action.partition(":")[0]} & set(_OTHER_ACTIONS.split()):
            raise _Unsupported(f"Reins lacks {action}")
        raise UserError(_unknown("action", action, self._actions))

    def _add(self, context: str, written: str, action: str | None) -> None:
        if not (strokes := [_keystroke(part) for part in written.split()]):
            raise UserError("this names no key.")
        keys = tuple(key for keys, _ in strokes for key in keys)
        label = " ".join(label for _, label in strokes)
        if (action and action in _RESERVED.get(" ".join(keys), "").split()) or (" ".join(keys), action) in _ANSWERS:
            return  # That is what the key does anyway.
        if keys[0] in _RESERVED or "Ctrl+M" in label.split():
            raise UserError("Ctrl+C, Ctrl+D and Ctrl+M cannot be rebound.")
        if len(keys) > 1 and context in _READ_SINGLE_KEYS:
            raise _Unsupported("only single keys without Alt work there")
        self._bound[context][keys] = Binding(context, keys, label, action)


def _keystroke(written: str) -> tuple[list[str], str]:
    """What prompt_toolkit reads for a keystroke such as `alt+p`, and how it is shown."""
    *held, name = (
        [*written[:-1].split("+")[:-1], "+"] if written == "+" or written.endswith("++") else written.split("+")
    )
    modifiers = {_MODIFIERS.get(word.lower(), word.lower()) for word in held}
    if unknown := sorted(modifiers - {"ctrl", "alt", "shift", "cmd"}):
        raise UserError(f"{unknown[0]!r} is no modifier. Use ctrl, alt or shift.")
    if held or len(name) > 1:
        name = _NAMES.get(name.lower(), name.lower())
    if len(name) != 1 and not (name.isalnum() and name in (*ALL_KEYS, *KEY_ALIASES, "space")):
        raise UserError(f"there is no key named {name!r}.")
    words = [word.title() for word in ("ctrl", "alt", "shift") if word in modifiers]
    label = "+".join([*words, name.title() if words or len(name) > 1 else name]).replace("Escape", "Esc")
    key = ("c-" if "ctrl" in modifiers else "") + ("s-" if "shift" in modifiers else "") + name
    key = name.upper() if key == f"s-{name}" and len(name) == 1 and name.isalpha() else key
    key = _SPECIAL.get(key) or KEY_ALIASES.get(key, key)
    if "cmd" in modifiers or (len(key) > 1 and key not in ALL_KEYS):
        raise _Unsupported("terminals do not report this key")
    return ["escape", key] if "alt" in modifiers else [key], label


def _unknown(kind: str, name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, 1)
    return f"there is no {kind} {name!r}." + (f" Did you mean {close[0]}?" if close else "")
