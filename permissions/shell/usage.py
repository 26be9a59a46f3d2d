"""Works out what one program does with its arguments, from the tables in `facts`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise, product

from msgspec.structs import replace

from permissions.shell.facts.file_users import FILE_USERS
from permissions.shell.facts.programs import PROGRAMS, SAFE_SET_OPTIONS, Program
from permissions.shell.git import git_usage, is_revision
from permissions.shell.invocation import Invocation, from_table
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Touch, Usage, is_usual_name, program_name
from permissions.shell.options import read_options
from permissions.shell.queries import query_usage
from permissions.shell.scripts import check_awk, check_jq, check_sed
from permissions.shell.searches import find_usage, grep_reach, rg_reach, split_fd, with_names
from permissions.shell.transfers import copy, remote_copy, remove, tar, zip_files

_FILE_TESTS = "-e -f -d -r -w -x -s -L -h -b -c -g -k -p -u -G -N -O -S"
_MOST_COMPUTED = 4


def usage_of(args: list[Arg], cwd: str | None, piped: bool = False) -> Usage:
    """`piped` says that standard input comes from a pipe or a file."""
    name = program_name(args[0].text)
    program = PROGRAMS.get(name)
    if program is None:
        return _query(name, args, cwd) or _unfamiliar(name, args[1:], cwd, piped)
    if name == "git":
        usage = git_usage(args, cwd)
    elif name == "find":
        usage = find_usage(args[1:], cwd)
    else:
        usage = _tabled(name, program, args[1:], cwd, piped)
    has_unsafe_forms = program.unsafe or program.exact or name in ("git", "find", "uniq", "xxd", "set")
    unknown = [arg for arg in args[1:] if not arg.known and not _is_judged_by_name(arg, usage)]
    if unknown and has_unsafe_forms and not _reads_whatever_they_hold(args, cwd, piped):
        usage.needs("rule", f"{unknown[0].described} is known only at run time, and could be an unsafe option")
    if not is_usual_name(args[0].text) and not (usage.status == "read-only" and _is_system_program(args[0].text)):
        usage.needs("rule", "")
    return usage


def _query(name: str, args: list[Arg], cwd: str | None) -> Usage | None:
    if not is_usual_name(args[0].text) and not _is_system_program(args[0].text):
        return None
    if any(arg.shape == "ref" for arg in args) and not _takes_any_ref(name, args):
        return None
    found = [query_usage(name, words[1:], cwd) for words in _with_values(args)]
    return found[0] if found and all(found) else None


def _takes_any_ref(name: str, args: list[Arg]) -> bool:
    """A branch may be named `env`, which is a filter to gh, or `example.org/a/b`, which is a repository elsewhere."""
    filters = (value for flag, value in pairwise(args) if flag.text in ("--jq", "-q", "--template"))
    return name == "gh" and args[1].text in ("pr", "run", "release") and all(value.known for value in filters)


def _is_system_program(word: str) -> bool:
    folder, _, name = word.rpartition("/")
    return folder in ("/bin", "/usr/bin") and is_usual_name(name)


def _is_judged_by_name(arg: Arg, usage: Usage) -> bool:
    """Each name of a listing is looked at later, as a file and as a possible option."""
    if arg.listing and arg.listing.some_of:
        return any(touch.arg is arg and touch.access in ("read", "write") for touch in usage.touches)
    return arg.listing is not None


def _reads_whatever_they_hold(args: list[Arg], cwd: str | None, piped: bool) -> bool:
    statuses = {usage_of(words, cwd, piped).status for words in _with_values(args)}
    return statuses == {"read-only"}


def _with_values(args: list[Arg]) -> Iterator[list[Arg]]:
    """The command with no value, one and two for each computed number or revision. Nothing if a word is anything else.

    Those can be no option, but when there are none or several, the other words change their meaning.
    """
    unknown = [arg for arg in args if not arg.known]
    count = sum(arg.text.count(UNKNOWN) for arg in unknown)
    if count > _MOST_COMPUTED or not all(arg.shape in ("digits", "commit") or is_revision(arg) for arg in unknown):
        return
    for values in map(iter, product(("1", "", "1\n1"), repeat=count)):
        words: list[Arg] = []
        for arg in args:
            text = "".join(next(values) if char == UNKNOWN else char for char in arg.text) if count else arg.text
            words += map(Arg, text.split() if arg.splits else [text])
        yield words


def _tabled(name: str, program: Program, args: list[Arg], cwd: str | None, piped: bool) -> Usage:
    call = Invocation(program, args, cwd, piped)
    if name in _SPECIAL:
        _SPECIAL[name](call)
    if flag := call.options.first(program.bare_on_bsd):
        bsd = replace(program, valued=" ".join(set(program.valued.split()) - {flag}), bare_on_bsd="")
        other = _tabled(name, bsd, args, cwd, piped)
        call.usage.touches += other.touches
        call.usage.needs("exact" if other.status == "exact" else "rule", f"{flag} means something else on macOS")
    return call.usage


def _unfamiliar(name: str, args: list[Arg], cwd: str | None, piped: bool) -> Usage:
    if name not in FILE_USERS:
        return Usage(understood=False)
    call = Invocation(FILE_USERS[name], args, cwd, piped)
    if name in REFINEMENTS:
        REFINEMENTS[name](call)
    return Usage(touches=call.usage.touches, understood=False, files_for_restrictions=True)


def _grep(call: Invocation) -> None:
    recurses = any(arg.text.startswith(("rec", UNKNOWN)) for arg in call.options.values("-d --directories"))
    if not recurses and not call.options.first(call.program.recursive):
        return
    reach = Reach(follows_links=bool(call.options.first(call.program.follows)))
    grep_reach(call.options, reach)
    _search(call, reach, True)


def _rg(call: Invocation) -> None:
    reach = Reach(follows_links=bool(call.options.first(call.program.follows)))
    rg_reach(call.options, reach)
    lists = bool(call.options.first("--files --type-list"))
    for touch in _search(call, reach, lists or not call.piped):
        if lists:
            touch.access, touch.reach = "list", None


def _search(call: Invocation, reach: Reach, default_here: bool) -> list[Touch]:
    files = call.files
    if not files and default_here:
        files = [Touch("read", Arg("."))]
        call.usage.touches += files
    for touch in files:
        touch.reach = reach
    return files


def _fd(call: Invocation) -> None:
    own, commands = split_fd(call.args)
    options = read_options(own, call.program.syntax)
    call.usage = from_table(call.program, options)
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


def _sed(call: Invocation) -> None:
    in_place = call.options.first("-i -I --in-place")
    if in_place and (separate := _separate_suffix(call)):
        call.options.operands.remove(separate)
        call.options.flags.append((in_place, separate))
        call.usage = from_table(call.program, call.options)
    scripts = call.scripts("-e --expression")
    if all(arg.known for arg in scripts):
        check_sed("\n".join(arg.text for arg in scripts), call.usage)
    elif not all(map(_only_picks_lines, scripts)):
        call.usage.needs("rule", "its script is known only at run time")
    if in_place:
        suffixes = ["", *(arg.text for arg in call.options.values("-i -I --in-place"))]
        for file in [touch.arg for touch in call.files]:
            for suffix in [""] if file.listing else suffixes:
                name = suffix.replace("*", file.text) if "*" in suffix else file.text + suffix
                call.usage.touches.append(Touch("write", file.with_text(name)))
        if call.usage.status == "read-only":
            call.usage.status, call.usage.why = "edits", "it edits files in place"


def _only_picks_lines(script: Arg) -> bool:
    """As `"$first,+10p"` does, whatever the number is."""
    return (script.known or script.shape == "digits") and not script.text.strip(f"0123456789,+~$;!{{}} pqd={UNKNOWN}")


def _separate_suffix(call: Invocation) -> Arg | None:
    """As on macOS: `-i ''` or `-i .bak`. No script looks like that, but after `-e` a file may, as in `-i .env`."""
    operands = call.options.operands
    if len(operands) < 3 or call.options.first(call.program.replaces_first):
        return None
    return operands[0] if re.fullmatch(r"(?:\.[\w.-]+|~)?", operands[0].text) else None


def _is_foreign_text(script: Arg) -> bool:
    """The name of a file, a branch or a tag comes with a repository, and can be a whole program."""
    return script.listing is not None or script.shape == "ref"


def _awk(call: Invocation) -> None:
    for script in call.scripts("-e --source"):
        check_awk(script.text, call.usage)
        if _is_foreign_text(script):
            call.usage.needs("rule", "its program is known only at run time")
    if any(arg.text.startswith("inplace") for arg in call.options.values("-i --include")):
        call.usage.touches += [Touch("write", touch.arg) for touch in call.files]


def _jq(call: Invocation) -> None:
    if call.options.first("--args --jsonargs") and call.options.first("-n --null-input"):
        call.usage.touches = []
    call.usage.touches += [Touch("read", arg) for arg in call.options.values("--slurpfile --rawfile --argfile")]
    for script in call.options.operands[:1]:
        if call.options.first("-f --from-file"):
            call.usage.touches.append(Touch("read", script))
        elif _is_foreign_text(script):
            call.usage.needs("rule", "its filter is known only at run time")
        else:
            check_jq(script.text, call.usage)


def _uniq(call: Invocation) -> None:
    if len(call.options.operands) > 1 or any(arg.listing for arg in call.args):
        call.usage.needs("rule", "its second operand is a file to write")


def _xxd(call: Invocation) -> None:
    _uniq(call)
    if call.options.operands and call.options.leading < len(call.options.flags):
        call.usage.needs("rule", "it takes an option after its input for a file to write")


def _strings(call: Invocation) -> None:
    for arg in (arg for arg in call.args if arg.text.startswith("@")):  # A file of options, which can name others.
        call.usage.touches += [Touch("read", arg.with_text(arg.text[1:])), Touch("read", Arg(UNKNOWN, arg.shown))]


def _tree(call: Invocation) -> None:
    if any(re.fullmatch("-[A-Za-z]*[oR][A-Za-z]*", arg.text) for arg in call.args):  # In `-Lo 1 out`, o is a flag too.
        call.usage.needs("rule", "it writes its output to a file")


def _date(call: Invocation) -> None:
    has_time = any(not arg.text.startswith("+") for arg in call.options.operands)
    if has_time and not call.options.first("-r -j --reference"):
        call.usage.needs("rule", "it sets the clock")


def _printf(call: Invocation) -> None:
    if call.args and call.args[0].text.startswith(("-v", UNKNOWN, f"-{UNKNOWN}")):
        call.usage.needs("rule", "with -v it sets a variable")


def _set(call: Invocation) -> None:
    if not call.args or not all(re.fullmatch("[-+][euxo]+", a.text) or a.text in SAFE_SET_OPTIONS for a in call.args):
        call.usage.needs("rule", "it changes or shows the shell's settings")


def _test(call: Invocation) -> None:
    pairs = zip(call.args, call.args[1:], strict=False)
    call.usage.touches = [Touch("stat", arg) for flag, arg in pairs if flag.text in _FILE_TESTS.split() and arg.text]


def _diff(call: Invocation) -> None:
    for touch in call.usage.touches:
        touch.reach = Reach(follows_links=True, max_depth=None if call.options.first("-r --recursive") else 1)


def _mkdir(call: Invocation) -> None:
    for touch in call.files:
        touch.folder = True


def _chmod(call: Invocation) -> None:
    mode_given = call.options.first("--reference -r -w -x -X -s -t -N -E -C -i -I")
    if not mode_given and call.files and not call.files[0].arg.splits:
        call.usage.touches.remove(call.files[0])


def _source(call: Invocation) -> None:
    if not call.args or not call.args[0].known or call.args[0].text.startswith(("/dev/", "/proc/")):
        call.usage.opaque = "the script that it runs is known only at run time"


_SPECIAL: dict[str, Callable[[Invocation], None]] = {
    **dict.fromkeys(["grep", "egrep", "fgrep"], _grep),
    **dict.fromkeys(["awk", "mawk"], _awk),
    **dict.fromkeys(["test", "[", "[["], _test),
    **dict.fromkeys(["fd", "fdfind"], _fd),
    **dict.fromkeys(["source", "."], _source),
    **dict.fromkeys(["rm", "rmdir"], remove),
    "rg": _rg,
    "sed": _sed,
    "jq": _jq,
    "uniq": _uniq,
    "xxd": _xxd,
    "strings": _strings,
    "tree": _tree,
    "date": _date,
    "printf": _printf,
    "set": _set,
    "diff": _diff,
    "mkdir": _mkdir,
    "chmod": _chmod,
    "cp": copy,
    "mv": lambda call: copy(call, moves=True),
    "ln": lambda call: copy(call, links=True),
    "tar": tar,
}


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
    if prints or call.options.first("-o --out"):
        for touch in call.files:
            touch.access = "read"


def _textutil(call: Invocation) -> None:
    """Without another place, each result lands beside its input."""
    if (formats := call.options.values("-convert")) and not call.options.first("-output -stdout"):
        ending = [*formats, *call.options.values("-extension")][-1].text
        results = (file.arg.with_text(f"{os.path.splitext(file.arg.text)[0]}.{ending}") for file in call.files)
        call.usage.touches += [Touch("write", result) for result in results]


def _compresses(call: Invocation) -> None:
    """The result replaces its input, unless it is printed."""
    if call.options.first("-c --stdout --to-stdout -l --list -t --test"):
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
    **dict.fromkeys(["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"], _compresses),
    **dict.fromkeys(["rsync", "scp"], remote_copy),
    "zip": zip_files,
    "ditto": _ditto,
    "cpmac": copy,
    "mvmac": lambda call: copy(call, moves=True),
    "textutil": _textutil,
    "install": _install,
    "dd": _dd,
    "xattr": _xattr,
    "plistbuddy": _plist_buddy,
    "defaults": _defaults,
}
