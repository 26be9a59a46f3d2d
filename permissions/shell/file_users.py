"""Which files the programs of `facts.file_users` touch, where their rows cannot say it."""

from __future__ import annotations

from collections.abc import Callable

from permissions.shell.invocation import Invocation
from permissions.shell.model import UNKNOWN, Arg, Touch
from permissions.shell.transfers import copy, remove


def _ditto(call: Invocation) -> None:
    """A folder's contents are merged into the target, and a file lands inside it."""
    if len(call.files) < 2:
        return
    *sources, target = call.files
    target.access, target.reach = "write", None
    if call.options.first("-x"):
        target.folder, target.copy_of = True, Arg(UNKNOWN)
    elif not call.options.first("-c"):
        call.usage.touches = [touch for touch in call.usage.touches if touch is not target]
        for source in (touch.arg for touch in sources):
            if call.is_folder(source) or not source.known:
                call.usage.touches.append(Touch("write", target.arg, folder=True, copy_of=source))
            else:
                inside = f"/{source.text.rpartition('/')[2]}" if call.is_folder(target.arg) or sources[1:] else ""
                call.usage.touches.append(Touch("write", target.arg.with_text(target.arg.text + inside)))


def _install(call: Invocation) -> None:
    if not call.options.first(call.program.changes):
        copy(call)


def _dd(call: Invocation) -> None:
    outputs = (arg for arg in call.options.operands if arg.text.startswith("of="))
    call.usage.touches = [Touch("write", arg.with_text(arg.text.removeprefix("of="))) for arg in outputs]


def _xattr(call: Invocation) -> None:
    names_and_values = 2 if call.options.first("-w") else 1 if call.options.first("-d -p") else 0
    call.usage.touches = call.files[names_and_values:]


def _converts(call: Invocation) -> None:
    """plutil and sips change their input only when the result has no other place."""
    call.usage.touches = [touch for touch in call.usage.touches if touch.arg.text != "-"]
    prints = any(arg.text == "raw" for arg in call.options.values("-extract"))
    if prints or call.options.first(call.program.writes):
        for touch in call.files:
            touch.access = "read"


def _plist_buddy(call: Invocation) -> None:
    commands = call.options.values("-c")
    if commands and all(arg.text.lower().startswith("print") for arg in commands):
        for touch in call.files:
            touch.access = "read"


def _defaults(call: Invocation) -> None:
    """A domain may be the path of a property list, with or without its ending."""
    if len(call.options.operands) > 1 and "/" in call.options.operands[1].text:
        verb, domain = call.options.operands[:2]
        file = domain.with_text(domain.text.removesuffix(".plist") + ".plist")
        call.usage.touches.append(Touch("read" if verb.text in ("read", "read-type", "export") else "write", file))


REFINEMENTS: dict[str, Callable[[Invocation], None]] = {
    **dict.fromkeys(["trash", "srm", "unlink", "shred"], remove),
    **dict.fromkeys(["plutil", "sips"], _converts),
    "ditto": _ditto,
    "install": _install,
    "dd": _dd,
    "xattr": _xattr,
    "plistbuddy": _plist_buddy,
    "defaults": _defaults,
}
