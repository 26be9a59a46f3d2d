"""What cp, mv, ln, rsync and archivers read and where it lands, and what rm removes."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import partial

from msgspec.structs import replace

from permissions.shell.invocation import Invocation, from_table
from permissions.shell.model import UNKNOWN, Arg, Reach, Touch, base_name
from permissions.shell.options import Options, read_options
from permissions.shell.searches import grep_reach


def copy(call: Invocation, moves: bool = False, links: bool = False) -> None:
    sources, targets = call.files, call.options.values("-t --target-directory")
    into = bool(targets) or len(sources) > 2
    if not targets and len(sources) > 1:
        last = sources.pop()
        call.usage.touches = [touch for touch in call.usage.touches if touch is not last]
        targets = [last.arg]
    links = links or bool(call.options.first("-s -l --link --symbolic-link"))
    for target in targets or [Arg(".")]:
        is_folder = into or (call.is_folder(target) and not call.options.first("-T --no-target-directory"))
        for source in sources:
            name = source.arg.text if call.options.first("--parents") else base_name(source.arg.text.rstrip("/"))
            inside = target.with_text(f"{target.text}/{name}") if source.arg.known else target
            copied = source.arg if source.reach or source.arg.listing else None
            call.usage.touches.append(Touch("write", inside if is_folder else target, copy_of=copied, links=links))
            if not is_folder and not links and not os.path.lexists(os.path.join(call.cwd or "/", target.text)):
                call.usage.touches.append(Touch("write", inside, copy_of=copied, in_new_folder=True))
            if is_folder and source.reach and source.arg.text.endswith("/") and not (moves or links):
                call.usage.touches.append(Touch("write", target, copy_of=copied))  # macOS copies only its contents.
    if moves:
        call.usage.touches += [Touch("write", source.arg, source.reach) for source in sources]


def remote_copy(call: Invocation) -> None:
    """rsync and scp. An operand such as `host:path` is on another machine."""
    if len(call.files) < 2:
        return
    *sources, target = call.files
    if not call.options.first("--include --include-from -f --filter"):  # These could take an exclusion back.
        for source in sources:
            _exclude(call.options, source)
    remote = [touch for touch in call.files if re.match("[^/]+:", touch.arg.text)]
    if not remote:
        copy(call)
        return
    target.access, target.reach = "write", None
    call.usage.touches = [touch for touch in call.usage.touches if all(touch is not other for other in remote)]


def zip_files(call: Invocation) -> None:
    """The words from `-x` to the next flag are patterns for whole paths, in which `*` also matches a slash."""
    patterns: list[Arg] = []
    excluding = False
    for arg in call.args:
        if arg.text.startswith("-"):
            excluding = arg.text in ("-x", "--exclude")
        elif excluding:
            patterns.append(arg)
    call.usage.touches = [touch for touch in call.usage.touches if all(touch.arg is not other for other in patterns)]

    def is_packed(folder: str, path: str, is_folder: bool) -> bool:
        stored = os.path.normpath(os.path.join(folder, path)) + ("/" if is_folder else "")
        whole = [pattern.text for pattern in patterns if not is_folder or pattern.text.endswith("*")]
        return not any(fnmatchcase(stored, pattern.removeprefix("./")) for pattern in whole)

    for touch in call.files[:1]:
        touch.reach = None
    for member in call.files[1:]:
        if member.reach:
            member.reach = replace(member.reach, choose=partial(is_packed, member.arg.text))
        if call.options.first("-m --move"):
            call.usage.touches.append(Touch("write", member.arg, member.reach))


def remove(call: Invocation) -> None:
    for touch in call.files:
        touch.removes = True


def tar(call: Invocation) -> None:
    args = call.args
    if args and re.fullmatch("[A-Za-z]+", args[0].text):  # `tar czf a.tgz`: each letter takes its value in turn.
        rest, valued = args[1:], call.program.syntax.valued.split()
        args = [a for c in args[0].text for a in [Arg(f"-{c}"), *([rest.pop(0)] if rest and f"-{c}" in valued else [])]]
        args += rest
    call.options = options = read_options(args, call.program.syntax)
    call.usage = usage = from_table(call.program, options)
    archives = [arg for arg in options.values("-f --file") if arg.text != "-"]
    folders = [Arg(".")]
    for arg in options.values("-C --directory"):
        folders.append(arg.with_text(os.path.join(folders[-1].text, arg.text)))
    packs = options.first("-c --create -r --append -u --update")
    members = call.files
    taken = set(map(id, members))
    usage.touches = [touch for touch in usage.touches if id(touch) not in taken]
    first_move = next((i for i, arg in enumerate(args) if arg.text.startswith(("-C", "--dir"))), len(args))
    after_move = set(map(id, args[first_move:]))
    usage.touches += [Touch("write" if packs or options.first("--delete") else "read", arg) for arg in archives]
    if options.first("-x --extract --get") and not options.first("-O --to-stdout"):
        renames = options.first("--strip-components --transform --xform -P")
        contents = archives[0] if archives and not renames else Arg(UNKNOWN)
        usage.touches.append(Touch("write", folders[-1], folder=True, copy_of=contents, unpacks=True))
    for member in members if packs else ():
        _exclude(options, member)
        moved = len(folders) == 2 and id(member.arg) in after_move
        for folder in folders[moved:]:
            path = os.path.join(folder.text, member.arg.text)
            arg = member.arg if folder is folders[0] else member.arg.with_text(path)
            usage.touches.append(Touch("write" if options.first("--remove-files") else "read", arg, member.reach))


def _exclude(options: Options, touch: Touch) -> None:
    """Leave out of a walk the files and folders whose names `--exclude` gives."""
    excludes = [(flag, arg) for arg in options.values("--exclude") for flag in ("--exclude", "--exclude-dir")]
    grep_reach(Options(list(excludes)), touch.reach or Reach())
