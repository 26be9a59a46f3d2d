"""Works out what one program does with its arguments, from the tables in `facts`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Literal, cast

from permissions.shell.facts.programs import PROGRAMS, SAFE_SET_OPTIONS, Program
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Touch, Usage, base_name
from permissions.shell.options import Options, read_options

_FILE_TESTS = "-e -f -d -r -w -x -s -L -h -b -c -g -k -p -u -G -N -O -S"


def usage_of(args: list[Arg], cwd: str | None, piped: bool = False) -> Usage:
    """`piped` says that standard input comes from a pipe or a file."""
    name = base_name(args[0].text)
    program = PROGRAMS.get(name)
    if program is None:
        return Usage(understood=False)
    if name == "git":
        from permissions.shell.git import git_usage

        usage = git_usage(args, cwd, _from_table)
    elif name == "find":
        from permissions.shell.searches import find_usage

        usage = find_usage(args[1:], cwd)
    else:
        call = _Call(program, args[1:], cwd, piped)
        _SPECIAL.get(name, lambda call: None)(call)
        usage = call.usage
    has_unsafe_forms = program.unsafe or program.exact or name in ("git", "find", "uniq", "set")
    unknown = next((arg for arg in args[1:] if not arg.known and not arg.listing), None)
    if unknown and has_unsafe_forms:
        usage.needs("rule", f"{unknown.shown} is known only at run time, and could be an unsafe option")
    if "/" in args[0].text:
        usage.needs("rule", "")
    return usage


class _Call:
    def __init__(self, program: Program, args: list[Arg], cwd: str | None, piped: bool) -> None:
        self.program, self.args, self.cwd, self.piped = program, args, cwd, piped
        self.options = read_options(args, program.syntax)
        self.usage = _from_table(program, self.options)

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


def _from_table(program: Program, options: Options) -> Usage:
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
        usage.touches += [Touch("read", value) for _, value in options.flags if value and value.splits]
    return usage


def _grep(call: _Call) -> None:
    recurses = any(arg.text.startswith(("rec", UNKNOWN)) for arg in call.options.values("-d --directories"))
    if not recurses and not call.options.first(call.program.recursive):
        return
    from permissions.shell.searches import grep_reach

    reach = Reach(follows_links=bool(call.options.first(call.program.follows)))
    grep_reach(call.options, reach)
    _search(call, reach, True)


def _rg(call: _Call) -> None:
    from permissions.shell.searches import rg_reach

    reach = Reach(follows_links=bool(call.options.first(call.program.follows)))
    rg_reach(call.options, reach)
    lists = bool(call.options.first("--files --type-list"))
    for touch in _search(call, reach, lists or not call.piped):
        if lists:
            touch.access, touch.reach = "list", None


def _search(call: _Call, reach: Reach, default_here: bool) -> list[Touch]:
    files = call.files
    if not files and default_here:
        files = [Touch("read", Arg("."))]
        call.usage.touches += files
    for touch in files:
        touch.reach = reach
    return files


def _fd(call: _Call) -> None:
    from permissions.shell.searches import split_fd, with_names

    own, commands = split_fd(call.args)
    options = read_options(own, call.program.syntax)
    call.usage = _from_table(call.program, options)
    call.usage.touches += [Touch("list", arg) for arg in options.values("--search-path --base-directory -C")]
    roots = [touch.arg.text for touch in call.usage.touches if touch.access == "list"]
    everything = any(flag in ("-u", "-I", "--unrestricted") or flag.startswith("--no-ig") for flag, _ in options.flags)
    hidden = everything or bool(options.first("-H --hidden"))
    reach = Reach(
        hidden, () if everything else (".gitignore", ".ignore", ".fdignore"), False, bool(options.first("-L --follow"))
    )
    endings = tuple("." + arg.text.lower().lstrip(".") for arg in options.values("-e --extension")) or ("",)
    call.usage.elsewhere = bool(options.first("--base-directory -C"))
    listing = None
    if call.cwd and all(arg.known for arg in own) and not call.usage.elsewhere:
        listing = Listing(call.cwd, roots, reach, lambda path, _: path not in roots and path.lower().endswith(endings))
    for command in commands:
        marked = [arg.with_text(re.sub(r"\{(?:/|//|\.|/\.)\}", UNKNOWN, arg.text)) for arg in command]
        named = any("{}" in arg.text or not arg.known for arg in marked)
        call.usage.inner.append(with_names(marked if named else [*marked, Arg("{}")], "{}", listing))


def _sed(call: _Call) -> None:
    from permissions.shell.scripts import check_sed

    in_place = call.options.first("-i -I --in-place")
    if in_place and call.options.operands[2:] and not call.options.operands[0].text:  # As on macOS: -i ''.
        del call.options.operands[0]
        call.usage = _from_table(call.program, call.options)
    scripts = call.scripts("-e --expression")
    if all(arg.known for arg in scripts):
        check_sed("\n".join(arg.text for arg in scripts), call.usage)
    else:
        call.usage.needs("rule", "its script is known only at run time")
    if in_place:
        suffixes = ["", *(arg.text for arg in call.options.values("-i -I --in-place"))]
        names = [
            (t.arg, s.replace("*", t.arg.text) if "*" in s else t.arg.text + s) for t in call.files for s in suffixes
        ]
        call.usage.touches += [
            Touch("write", arg.with_text(name)) for arg, name in names if not arg.listing or name == arg.text
        ]
        if call.usage.status == "read-only":
            call.usage.status, call.usage.why = "edits", "it edits files in place"


def _awk(call: _Call) -> None:
    from permissions.shell.scripts import check_awk

    for script in call.scripts("-e --source"):
        check_awk(script.text, call.usage)


def _jq(call: _Call) -> None:
    from permissions.shell.scripts import check_jq

    if call.options.first("--args --jsonargs") and call.options.first("-n --null-input"):
        call.usage.touches = []
    call.usage.touches += [Touch("read", arg) for arg in call.options.values("--slurpfile --rawfile --argfile")]
    for script in call.options.operands[:1]:
        if call.options.first("-f --from-file"):
            call.usage.touches.append(Touch("read", script))
        else:
            check_jq(script.text, call.usage)


def _uniq(call: _Call) -> None:
    if len(call.options.operands) > 1 or any(arg.listing for arg in call.args):
        call.usage.needs("rule", "its second operand is a file to write")


def _tree(call: _Call) -> None:
    if any(re.fullmatch("-[A-Za-z]*[oR][A-Za-z]*", arg.text) for arg in call.args):  # In `-Lo 1 out`, o is a flag too.
        call.usage.needs("rule", "it writes its output to a file")


def _date(call: _Call) -> None:
    if any(not arg.text.startswith("+") for arg in call.options.operands) and not call.options.first(
        "-r -j --reference"
    ):
        call.usage.needs("rule", "it sets the clock")


def _printf(call: _Call) -> None:
    if call.args and call.args[0].text.startswith(("-v", UNKNOWN, f"-{UNKNOWN}")):
        call.usage.needs("rule", "with -v it sets a variable")


def _set(call: _Call) -> None:
    if not call.args or not all(re.fullmatch("[-+][euxo]+", a.text) or a.text in SAFE_SET_OPTIONS for a in call.args):
        call.usage.needs("rule", "it changes or shows the shell's settings")


def _test(call: _Call) -> None:
    pairs = zip(call.args, call.args[1:], strict=False)
    call.usage.touches = [Touch("stat", arg) for flag, arg in pairs if flag.text in _FILE_TESTS.split() and arg.text]


def _diff(call: _Call) -> None:
    for touch in call.usage.touches:
        touch.reach = Reach(follows_links=True, max_depth=None if call.options.first("-r --recursive") else 1)


def _mkdir(call: _Call) -> None:
    for touch in call.files:
        touch.folder = True


def _remove(call: _Call) -> None:
    for touch in call.files:
        touch.removes = True


def _chmod(call: _Call) -> None:
    mode_given = call.options.first("--reference -r -w -x -X -s -t")
    if not mode_given and call.files and not call.files[0].arg.splits:
        call.usage.touches.remove(call.files[0])


def _source(call: _Call) -> None:
    if not call.args or not call.args[0].known or call.args[0].text.startswith(("/dev/", "/proc/")):
        call.usage.opaque = "the script that it runs is known only at run time"


def _copy(call: _Call, moves: bool = False, links: bool = False) -> None:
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
            # A missing target may be a folder by the time this runs.
            missing = not os.path.lexists(os.path.join(call.cwd or "/", target.text.replace(UNKNOWN, "")))
            for arg in [inside] if is_folder else [target, inside] if missing and not links else [target]:
                copied = source.arg if source.reach or source.arg.listing else None
                call.usage.touches.append(Touch("write", arg, copy_of=copied, links=links))
    if moves:
        call.usage.touches += [Touch("write", source.arg, source.reach) for source in sources]


def _tar(call: _Call) -> None:
    from permissions.shell.searches import grep_reach

    args = call.args
    if args and re.fullmatch("[A-Za-z]+", args[0].text):  # `tar czf a.tgz`: each letter takes its value in turn.
        rest, valued = args[1:], call.program.syntax.valued.split()
        args = [a for c in args[0].text for a in [Arg(f"-{c}"), *([rest.pop(0)] if rest and f"-{c}" in valued else [])]]
        args += rest
    call.options = options = read_options(args, call.program.syntax)
    call.usage = usage = _from_table(call.program, options)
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
    excludes = [pair for arg in options.values("--exclude") for pair in (("--exclude", arg), ("--exclude-dir", arg))]
    for member in members if packs else ():
        grep_reach(Options(list(excludes)), member.reach or Reach())
        moved = len(folders) == 2 and id(member.arg) in after_move
        for folder in folders[moved:]:
            arg = (
                member.arg if folder is folders[0] else member.arg.with_text(os.path.join(folder.text, member.arg.text))
            )
            usage.touches.append(Touch("write" if options.first("--remove-files") else "read", arg, member.reach))


_SPECIAL: dict[str, Callable[[_Call], None]] = {
    **dict.fromkeys(["grep", "egrep", "fgrep"], _grep),
    **dict.fromkeys(["awk", "gawk", "mawk"], _awk),
    **dict.fromkeys(["test", "[", "[["], _test),
    **dict.fromkeys(["fd", "fdfind"], _fd),
    **dict.fromkeys(["source", "."], _source),
    **dict.fromkeys(["rm", "rmdir"], _remove),
    "rg": _rg,
    "sed": _sed,
    "jq": _jq,
    "uniq": _uniq,
    "tree": _tree,
    "date": _date,
    "printf": _printf,
    "set": _set,
    "diff": _diff,
    "mkdir": _mkdir,
    "chmod": _chmod,
    "cp": _copy,
    "mv": lambda call: _copy(call, moves=True),
    "ln": lambda call: _copy(call, links=True),
    "tar": _tar,
}
