"""One program's arguments, read by its entry in the table of programs."""

from __future__ import annotations

import os
from typing import Literal, cast

from permissions.shell.facts.programs import Program
from permissions.shell.model import UNKNOWN, Arg, Reach, Touch, Usage
from permissions.shell.options import Options, read_options


class Invocation:
    def __init__(self, program: Program, args: list[Arg], cwd: str | None, piped: bool) -> None:
        self.program, self.args, self.cwd, self.piped = program, args, cwd, piped
        self.options = read_options(args, program.syntax)
        self.usage = from_table(program, self.options)

    @property
    def files(self) -> list[Touch]:
        """The touches that come from operands."""
        operands = set(map(id, self.options.operands))
        return [touch for touch in self.usage.touches if id(touch.arg) in operands]

    def scripts(self, flags: str) -> list[Arg]:
        given = self.options.first(self.program.replaces_first)
        return self.options.values(flags) if given else self.options.operands[:1]

    def is_folder(self, arg: Arg) -> bool:
        return arg.text.endswith("/") or (arg.known and os.path.isdir(os.path.join(self.cwd or "/", arg.text)))


def from_table(program: Program, options: Options) -> Usage:
    usage = Usage(program.status)
    if flag := options.first(program.unsafe):
        usage.needs("rule", f"with {flag} it is not read-only")
    if flag := options.first(program.exact):
        usage.needs("exact", f"{flag} can run another program")
    roles = program.operands.split()[bool(options.first(program.replaces_first)) :]
    reach = None
    if program.recursive == "always" or options.first(program.recursive):
        reach = Reach(follows_links=program.follows == "always" or bool(options.first(program.follows)))
    for index, arg in enumerate(options.operands):
        role = roles[min(index, len(roles) - 1)]
        if role == "text" and arg.splits and roles[-1] != "text":  # Its later words would be files.
            role = roles[-1]
        if role == "read" and options.first(program.changes):
            role = "write"
        if role != "text" and arg.text not in ("", "-"):
            usage.touches.append(Touch(cast('Literal["read"]', role), arg, reach))
    if program.here and not usage.touches:
        usage.touches.append(Touch("list", Arg(".")))
    usage.touches += [Touch("read", arg) for arg in options.values(f"{program.reads} {program.name_lists}")]
    usage.touches += [Touch("write", arg) for arg in options.values(program.writes)]
    usage.touches += [
        Touch("read", Arg(UNKNOWN, f"the files in {a.shown}")) for a in options.values(program.name_lists)
    ]
    if roles[-1] != "text":
        values = (value for _, value in options.flags if value and value.shape != "digits")
        usage.touches += [Touch("read", value) for value in values if value.splits]
    return usage
