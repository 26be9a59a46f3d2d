"""What is known about a command's output before it runs: that it is a number, a revision or a list of files."""

from __future__ import annotations

import os
import re

from msgspec.structs import replace

from permissions.git_layout import top_of
from permissions.shell.facts.programs import GIT_READERS, LINE_FILTERS, PRINTS, PROGRAMS
from permissions.shell.git import is_revision, pathspec_filter
from permissions.shell.git_setup import has_plain_refs, moves_its_work_tree
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Step, as_line, is_usual_name
from permissions.shell.options import Options, flag_set, read_options

Output = Listing | Arg | bool
"""Names of files, text that is known or has a shape, or just True for anything else."""

_PLAIN_GREP = "-i -E -F -w -x -v -e -m -s -a -I --color"
_PLAIN_CURL = (
    r"-[sSLkfI]+|--(?:silent|fail|location|insecure)|-(?:o|w|m|X|H|d)|--(?:output|write-out|max-time|connect-timeout)"
)
_CURL_VALUED = ("-o", "--output", "-w", "--write-out", "-m", "--max-time", "--connect-timeout", "-X", "-H", "-d")
_FIRST_FIELD = {
    "numbered": r"cut -d ?: -f ?1|cut -f ?1 -d ?:|awk -F ?: \{ ?print \$1 ?\}",
    "counted": r"awk \{ ?print \$1 ?\}|cut -d +-f ?1",
}
_LONGEST = 500


def output_of(steps: list[Step], stdin: Output) -> Output:
    """`steps` are those of one simple command."""
    if len(steps) != 1 or not steps[0].args or steps[0].kept or os.sep in steps[0].args[0].text:
        return True
    step = steps[0]
    if step.usage.lists:
        return step.usage.lists
    if not is_usual_name(step.args[0].text):
        return True
    if (isinstance(stdin, Listing) or (isinstance(stdin, Arg) and stdin.shape)) and _passes_lines(step):
        return stdin
    return _shaped(step, stdin) or _folder(step) or _names(step) or True


def _options(step: Step) -> Options:
    return read_options(step.args[1:], PROGRAMS[step.program].syntax)


def _only(options: Options, flags: str) -> bool:
    return all(flag in flag_set(flags) or flag[1:].isdigit() for flag, _ in options.flags)


def _passes_lines(step: Step) -> bool:
    return step.program in LINE_FILTERS and not step.usage.touches and _only(_options(step), LINE_FILTERS[step.program])


def _shaped(step: Step, stdin: Output) -> Arg | None:
    if any(arg.splits and not is_revision(arg) for arg in step.args) or len(step.args) > _LONGEST:
        return None
    line = " ".join(arg.text for arg in step.args)
    if isinstance(stdin, Arg) and stdin.shape in _FIRST_FIELD and re.fullmatch(_FIRST_FIELD[stdin.shape], line):
        return Arg(UNKNOWN, shape="digits")
    if step.program == "grep" or (step.program == "rg" and _searches_one_file(step)):
        return _grep_output(step)
    if step.program == "curl":
        return Arg(UNKNOWN, shape="digits") if _prints_status(step.args[1:]) else None
    if len(line) > _LONGEST or not all(arg.known or is_revision(arg) for arg in step.args):
        return None
    for shape, form in PRINTS.items():
        if re.fullmatch(form, as_line(step.args)) and (shape != "ref" or (step.cwd and has_plain_refs(step.cwd))):
            return Arg(UNKNOWN, tainted=shape != "digits", shape=shape)
    return None


def _searches_one_file(step: Step) -> bool:
    files = [os.path.join(step.cwd or UNKNOWN, touch.arg.text) for touch in step.usage.touches]
    return len(files) == 1 and UNKNOWN not in files[0] and os.path.isfile(files[0])


def _grep_output(step: Step) -> Arg | None:
    """With one file, no name comes before the count or the line's number."""
    options = _options(step)
    if len(step.usage.touches) > 1 or any(arg.text.startswith(UNKNOWN) for arg in options.operands):
        return None
    if options.first("-c") and _only(options, f"-c {_PLAIN_GREP}"):
        return Arg(UNKNOWN, shape="digits")
    if options.first("-n") and _only(options, f"-n {_PLAIN_GREP}"):
        return Arg(UNKNOWN, tainted=True, shape="numbered")
    return None


def _prints_status(args: list[Arg]) -> bool:
    """One address, whose body goes to a file."""
    values, addresses = {}, []
    words = ("-o" if re.fullmatch("-[sSLkf]+o", arg.text) else arg.text for arg in args)
    for word in words:
        if not word.startswith(("-", UNKNOWN)):
            addresses.append(word)
        elif not re.fullmatch(_PLAIN_CURL, word) or (word in values and word != "-H"):
            return False
        elif word in _CURL_VALUED:
            values[word] = next(words, "")
    written = [values[flag] for flag in ("-w", "--write-out") if flag in values]
    dropped = [values[flag] for flag in ("-o", "--output") if flag in values] == ["/dev/null"]
    only_code = len(written) == 1 and re.fullmatch(
        r"%\{(?:http_code|response_code|size_download)\}(?:\\n)?", written[0]
    )
    return len(addresses) == 1 and dropped and bool(only_code)


def _folder(step: Step) -> Arg | None:
    words = [arg.text for arg in step.args]
    if not step.cwd or any(UNKNOWN in word for word in words):
        return None
    match words:
        case ["pwd"] | ["pwd", "-L"]:
            return Arg(step.cwd)
        case ["pwd", "-P"]:
            return Arg(os.path.realpath(step.cwd))
        case ["realpath", path] | ["readlink", "-f", path] if not path.startswith("-"):
            file = os.path.join(step.cwd, path)
            is_stable = os.path.exists(file) and not re.match("/(?:proc|dev)/", os.path.normpath(file))
            return Arg(os.path.realpath(file)) if is_stable else None
        case ["git", "rev-parse", "--show-toplevel"]:
            top = top_of(os.path.realpath(step.cwd))
            return Arg(top) if top and not moves_its_work_tree(top) and ".git" not in step.cwd.split("/") else None
        case ["dirname" | "basename" as program, path] if re.fullmatch(r"/?[\w.][\w.@+-]*(?:/[\w.@+-]+)*", path):
            return Arg(os.path.basename(path) if program == "basename" else os.path.dirname(path) or ".")
    return None


def _names(step: Step) -> Listing | None:
    """Every file that it could name. Which of them it will is decided by their content or their history."""
    if not step.cwd or not all(arg.known for arg in step.args):
        return None
    if step.program == "ls":
        return _listed_by_ls(step.cwd, _options(step))
    if step.program == "git" and step.args[1:] and step.args[1].text == "diff":
        return _changed_files(step.cwd, step.args[2:])
    if step.program == "git" and step.args[1:] and step.args[1].text == "grep":
        return _matching_files(step.cwd, step.args[2:])
    if step.program in ("grep", "rg") and step.usage.status == "read-only" and (touches := step.usage.touches):
        options = _options(step)
        plain = (
            f"-l -r -R -n -S -t -g --files-with-matches --include --exclude --exclude-dir --type --glob {_PLAIN_GREP}"
        )
        if options.first("-l --files-with-matches") and _only(options, plain):
            reach = touches[0].reach or Reach(max_depth=0)
            return Listing(step.cwd, [touch.arg.text for touch in touches], reach, lambda _, folder: not folder, True)
    return None


def _listed_by_ls(cwd: str, options: Options) -> Listing | None:
    """The entries of another folder are printed without it, and so name other files."""
    names = [arg.text for arg in options.operands]
    if not _only(options, "-t -r -S -d -A -G --color"):
        return None
    if not names:
        return Listing(cwd, ["."], Reach(bool(options.first("-A")), max_depth=1), lambda name, _: name != ".", True)
    exists = os.path.lexists if options.first("-d") else os.path.isfile
    if all(exists(os.path.join(cwd, name)) for name in names):
        return Listing(cwd, names, Reach(max_depth=0), some_of=True)
    return None


def _matching_files(cwd: str, args: list[Arg]) -> Listing | None:
    options = read_options(args, GIT_READERS["grep"].syntax)
    specs = [arg.text for arg in options.operands[1:]]
    # An operand that is no path would be a commit, whose name comes before each file's.
    are_paths = all(re.fullmatch(r"[\w*][\w*./-]*", s) and ("*" in s or os.path.exists(f"{cwd}/{s}")) for s in specs)
    if not (options.first("-l") and _only(options, "-l -i -w -E -F -I --") and are_paths):
        return None
    return Listing(cwd, ["."], Reach(ignore_files=(".gitignore",), tracked=True), pathspec_filter(specs), True)


def _changed_files(cwd: str, args: list[Arg]) -> Listing | None:
    """The names count from the top of the working tree."""
    options = read_options(args, GIT_READERS["diff"].syntax)
    if not options.first("--name-only") or not _only(options, "--name-only --cached --staged --diff-filter -z --"):
        return None
    texts = [arg.text for arg in args]
    specs = texts[texts.index("--") + 1 :] if "--" in texts else []
    if top_of(real := os.path.realpath(cwd)) != real or any(spec.startswith((":", "/")) for spec in specs):
        return None
    # A file that another commit holds may be an ignored one by now, as after `git rm --cached .env`.
    in_index = len(options.operands) == len(specs) and not options.first("--cached --staged")
    reach = Reach(ignore_files=(".gitignore",), tracked=True)
    return Listing(cwd, ["."], reach if in_index else replace(reach, ignore_files=()), pathspec_filter(specs), True)
