"""Programs that only read, or whose file operands are known. Lists of flags are separated by spaces."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from permissions.shell.model import Shape
from permissions.shell.options import Syntax


class Program(Struct, frozen=True):
    status: Literal["read-only", "edits", "rule"] = "read-only"
    """What lets its ordinary forms run: nothing, acceptEdits mode, or an allow rule."""
    operands: str = "text"
    """The role of each operand, the last one repeating: text, read, write, list or stat."""
    valued: str = ""
    """Flags whose value is not a file."""
    attached: str = ""
    paired: str = ""
    reads: str = ""
    """Flags whose value is a file to read."""
    writes: str = ""
    changes: str = ""
    """Flags under which it writes the operands that it would otherwise read."""
    bare_on_bsd: str = ""
    """Flags that take a value in the GNU program, and none in that of macOS."""
    clusters: bool = True
    """False where `-abc` is one flag."""
    name_lists: str = ""
    """Flags whose value is a file that names further files."""
    replaces_first: str = ""
    """Flags that take the place of the first operand, such as a pattern or a script."""
    recursive: str = ""
    """Flags that make it descend into folders, or `always`."""
    follows: str = ""
    """Flags that make it follow links as it descends."""
    here: bool = False
    """Without a file operand it works on the current directory."""
    unsafe: str = ""
    """Flags that need an allow rule."""
    exact: str = ""
    """Flags that need an exact allow rule."""
    others: str = ""
    """Flags that other code looks at, and harmless ones that could pass for an abbreviation."""

    @property
    def syntax(self) -> Syntax:
        valued = f"{self.valued} {self.reads} {self.writes} {self.name_lists}"
        others = f"{self.unsafe} {self.exact} {self.recursive} {self.follows} {self.others}"
        return Syntax(valued, self.attached, self.paired, others, self.clusters)


_GREP = Program(
    operands="text read",
    valued="-e --regexp -m --max-count -A -B -C --after-context --before-context --context -d --directories "
    "-D --devices --include --exclude --exclude-dir --label --group-separator",
    reads="-f --file --exclude-from",
    replaces_first="-e --regexp -f --file",
    recursive="-r -R --recursive --dereference-recursive",
    follows="-R --dereference-recursive -S",
)
_AWK = Program(
    operands="text read",
    valued="-F --field-separator -v --assign -e --source -i --include -l --load -W",
    reads="-f --file -E --exec",
    replaces_first="-f --file -e --source -E --exec",
    unsafe="-f --file -E --exec -i --include -l --load -W -o -p -d -D "
    "--pretty-print --profile --dump-variables --debug",
)
_FD = Program(
    operands="text list",
    valued="-e --extension -t --type -d --max-depth --min-depth --exact-depth -E --exclude -S --size -c --color "
    "-j --threads -o --owner --changed-within --changed-before --max-results --format --path-separator --and "
    "--search-path --base-directory -C",
    reads="--ignore-file",
    here=True,
    unsafe="--base-directory -C",
    others="--ignore",
)
_CHECKSUM = Program(operands="read", valued="-a --algorithm", unsafe="-c --check")
_COPY_FLAGS = "-t --target-directory -S --suffix"
_SOURCE = Program("rule", "read text")

PROGRAMS: dict[str, Program] = {
    **dict.fromkeys(["echo", "pwd", "which", "type", "basename", "dirname", "seq", "sleep", "tr"], Program()),
    **dict.fromkeys(["true", "false", ":", "read", "test", "[", "[[", "set", "find", "git"], Program()),
    **dict.fromkeys(["break", "continue", "exit", "return", "shift", "wait"], Program()),
    "cd": Program(operands="read"),
    "ls": Program(operands="list", valued="-I --ignore --hide --width --tabsize --time-style --sort", here=True),
    "du": Program(
        operands="list",
        valued="-d --max-depth -B --block-size -t --threshold --exclude",
        reads="-X --exclude-from",
        name_lists="--files0-from",
        here=True,
    ),
    "tree": Program(
        operands="list", valued="-L -I -P --filelimit --charset", writes="-o", unsafe="-o -R --fromfile", here=True
    ),
    "stat": Program(operands="stat", valued="-c --format --printf"),
    "realpath": Program(operands="stat", valued="--relative-to --relative-base"),
    "cat": Program(operands="read"),
    "head": Program(operands="read", valued="-n --lines -c --bytes"),
    "tail": Program(operands="read", valued="-n --lines -c --bytes -s --sleep-interval --pid"),
    "wc": Program(operands="read", name_lists="--files0-from"),
    "nl": Program(operands="read", valued="-b -d -f -h -i -l -n -s -v -w"),
    "cut": Program(operands="read", valued="-b --bytes -c --characters -d --delimiter -f --fields --output-delimiter"),
    "cmp": Program(operands="read read text", valued="-i --ignore-initial -n --bytes"),
    "comm": Program(operands="read", valued="--output-delimiter"),
    "diff": Program(
        operands="read",
        valued="-C -U -F -I -L --label -W --width -x --exclude -S -D --ignore-matching-lines",
        reads="-X --exclude-from --from-file --to-file",
        recursive="always",  # Even without -r it compares the files directly inside a folder.
        follows="always",
        others="--recursive",
    ),
    "od": Program(operands="read", valued="-A --address-radix -j --skip-bytes -N --read-bytes -t --format"),
    "hexdump": Program(operands="read", valued="-e --format -n --length -s --skip", reads="-f --format-file"),
    "xxd": Program(operands="read write", valued="-c -cols -g -l -len -o -s -seek", clusters=False),
    "strings": Program(operands="read", valued="-n --bytes -t --radix -e --encoding"),
    "column": Program(operands="read", valued="-s --separator -c --output-width -o --output-separator -N"),
    "paste": Program(operands="read", valued="-d --delimiters"),
    "tac": Program(operands="read", valued="-s --separator"),
    "fold": Program(operands="read", valued="-w --width"),
    "join": Program(operands="read", valued="-t -1 -2 -j -a -v -e -o"),
    **dict.fromkeys(["expand", "unexpand"], Program(operands="read", valued="-t --tabs")),
    "fmt": Program(operands="read", valued="-w --width"),
    "shuf": Program(
        operands="read",
        valued="-n --head-count -i --input-range",
        reads="--random-source",
        writes="-o --output",
        unsafe="-o --output",
    ),
    **dict.fromkeys(["expr", "cal", "numfmt"], Program()),
    "rev": Program(operands="read"),
    **dict.fromkeys(["md5sum", "sha1sum", "sha256sum", "sha512sum", "b2sum", "cksum", "shasum"], _CHECKSUM),
    "readlink": Program(operands="stat"),
    "df": Program(),
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "rg": Program(
        operands="text read",
        valued="-e --regexp -g --glob --iglob -t --type -T --type-not --type-add -m --max-count -A -B -C --context "
        "--after-context --before-context -d --max-depth -j --threads -M --max-columns -r --replace -E --encoding "
        "--color --colors --sort --sortr --max-filesize --engine --pre --pre-glob --hostname-bin",
        reads="-f --file --ignore-file",
        replaces_first="-e --regexp -f --file --files --type-list",
        recursive="always",
        follows="-L --follow",
        exact="--pre --hostname-bin -z --search-zip",
        others="--files --ignore",
    ),
    "fd": _FD,
    "fdfind": _FD,
    "sed": Program(
        operands="text read",
        valued="-e --expression -l --line-length",
        bare_on_bsd="-l",
        attached="-i -I",
        reads="-f --file",
        replaces_first="-e --expression -f --file",
        unsafe="-f --file",
        others="--in-place",
    ),
    **dict.fromkeys(["awk", "mawk"], _AWK),
    "sort": Program(
        operands="read",
        valued="-k --key -t --field-separator -S --buffer-size --parallel --compress-program",
        reads="--random-source",
        writes="-o --output -T --temporary-directory",
        name_lists="--files0-from",
        unsafe="-o --output -T --temporary-directory",
        exact="--compress-program",
    ),
    "uniq": Program(operands="read write", valued="-f --skip-fields -s --skip-chars -w --check-chars"),
    "jq": Program(
        operands="text read",
        valued="--indent -L",
        paired="--arg --argjson --slurpfile --rawfile --argfile",
        unsafe="-f --from-file -L --run-tests",
    ),
    "file": Program(
        operands="read",
        valued="-e --exclude -F --separator -P --parameter",
        reads="-m --magic-file",
        name_lists="-f --files-from",
        unsafe="-m --magic-file -f --files-from -C --compile",
    ),
    "printf": Program(),
    "date": Program(valued="-d --date -s --set -v", attached="-I", reads="-f --file", unsafe="-s --set"),
    "mkdir": Program("edits", "write", valued="-m --mode"),
    "touch": Program("edits", "write", valued="-d --date -t -r --reference"),
    "rm": Program("edits", "write", recursive="-r -R --recursive"),
    "rmdir": Program("edits", "write", others="--parents"),
    "tee": Program("edits", "write"),
    "mv": Program("edits", "read", valued=_COPY_FLAGS, recursive="always", others="--no-target-directory"),
    "cp": Program(
        "edits",
        "read",
        valued=_COPY_FLAGS,
        bare_on_bsd="-S",
        recursive="-r -R --recursive -a --archive",
        follows="-L --dereference",
        others="--no-target-directory --parents --link --symbolic-link",
    ),
    "ln": Program("rule", "read", valued=_COPY_FLAGS, recursive="always", others="--no-target-directory --symbolic"),
    "chmod": Program("rule", "write", reads="--reference", recursive="-R --recursive"),
    "base64": Program(
        operands="read", valued="-w --wrap -b", reads="-i --input", writes="-o --output", unsafe="-o --output"
    ),
    "source": _SOURCE,
    ".": _SOURCE,
    "tar": Program(
        "rule",
        "read",
        valued="-f --file -C --directory --exclude --strip-components --transform --xform -b --owner --group --mode "
        "--mtime -I --use-compress-program --to-command --checkpoint-action -F --info-script --new-volume-script "
        "--rsh-command --rmt-command",
        reads="-X --exclude-from --add-file",
        writes="-g --listed-incremental --index-file",
        name_lists="-T --files-from",
        recursive="always",
        follows="-h --dereference",
        exact="-I --use-compress-program --to-command --checkpoint-action -F --info-script --new-volume-script "
        "--rsh-command --rmt-command",
        others="--create --append --update --extract --get --list --delete --remove-files --checkpoint --to-stdout",
    ),
}

# Programs that take a script among their arguments.
SCRIPTED = ("sed", "awk", "mawk", "jq")

# Programs that pass on some of their input lines unchanged, with the flags under which that holds.
LINE_FILTERS = {
    "sort": "-r -u -z -V -f",
    "uniq": "",
    "head": "-n",
    "tail": "-n",
    "grep": "-v -i -E -F -e -w -x -z --color",
}

# Commands, as written, whose output is surely a number or nothing.
COUNTERS = (
    r"wc -[lcwm](?: *< *\S+)?",
    r"grep(?: --color=auto| -[iEFvwx]+)* -[iEFvwx]*c[iEFvwx]* "
    r"""(?:\w+|'[^'-][^']*'|"[^"$`\\-][^"$`]*")(?: \w[\w./-]*)?""",
    r"stat (?:-c ?%[sY]|-f ?%[zm]) \w[\w./-]*",
    r"git rev-list --count [\w./@^~]+",
    r"""date(?: -u)? ['"]?\+(?:%[sNYmdHMSj])+['"]?""",
    r"seq(?: [0-9]+)+|echo [0-9]+|nproc|true",
)
_REVISION = r"(?:HEAD|FETCH_HEAD|ORIG_HEAD|main|master|develop|(?:origin|upstream)/[\w/-]+|@\{u\w*\}|\0)[~^\d]*"
_RANGE = r"[\w\0][\w\0./@~^-]*|--all|--reverse|--first-parent|--(?:no-)?merges|-n ?\d+|-\d+|--max-(?:count|parents)=\d+"
# Commands, once their words are expanded, whose output has a known shape.
PRINTS: dict[Shape, str] = {
    "digits": r"wc -[lcwm]|id -[ug]|stat (?:-c ?%[sXYZW]|-f ?%[zamcB]) [\w./][^ ]*|pgrep(?: -[fxnoc]+)* [^- \0][^-\0]*"
    r"|lsof (?:-ti ?|-t -i ?)(?:tcp)?:\d+|getconf _NPROCESSORS_ONLN|date(?: -u)? \+(?:%[FYmdHMSs]-?)+"
    r"|jq (?:-r )?(?:\.[\w.]*\|_?)?length(?: \w[\w./-]*)?|awk END_?\{_?print_NR_?\}(?: \w[\w./-]*)?",
    "counted": r"(?:wc -[lcwm]|du -s[km]?)(?: [\w.][\w./-]*)+",
    "commit": rf"git (?:merge-base(?: --fork-point)?|rev-list)(?: (?:{_RANGE}))+"
    rf"|git rev-parse(?: --short(?:=\d+)?| --verify| -q)* {_REVISION}"
    rf"|git log(?: (?:{_RANGE}))* --(?:format=|pretty=(?:t?format:)?)%[Hh](?: (?:{_RANGE}))*(?: --(?: [\w./-]+)+)?",
    "ref": r"git (?:describe(?: --(?:tags|always|abbrev=\d+|exact-match))*(?: HEAD[~^\d]*)?|branch --show-current"
    r"|rev-parse --abbrev-ref (?:HEAD|origin/HEAD|@\{u\w*\})"
    r"|symbolic-ref(?: --short| -q)* HEAD|tag(?: --sort=[\w:-]+)?)",
    "folder": r"go env GO(?:PATH|ROOT|MODCACHE)|go list(?: -m)? -f \{\{_?\.Dir_?\}\} [\w./-]+"
    r"|npm (?:root|prefix)(?: -g)?|brew --prefix(?: \w[\w@.-]*)?|rustc --print sysroot",
    "temporary": r"mktemp(?: -[dq])*(?: -t [\w-][\w.-]*| /tmp/[\w-][\w.-]*)?"
    r"|mktemp --suffix[= ]\.(?:py|js|ts|go|sh|md|txt|log)",
}
# Filters that only take the blanks off a number.
TRIMMERS = ("tr -d ' '", 'tr -d " "', "tr -d '[:space:]'", "tr -d '\\n'", "xargs")

# Programs for which exit status 1 is an answer, not a failure.
ANSWER_WITH_ONE = ("grep", "egrep", "fgrep", "rg", "diff", "cmp", "test", "[", "[[", "find", "git diff", "git grep")

# The options of `set` that change neither parsing nor expansion.
SAFE_SET_OPTIONS = ("pipefail", "errexit", "nounset", "xtrace")

# File types of ripgrep. With any other type, a search is taken to reach every file.
RG_TYPES = {
    "c": "*.[chH] *.[chH].in *.cats",
    "css": "*.css *.scss",
    "go": "*.go",
    "html": "*.htm *.html *.ejs",
    "java": "*.java *.jsp *.jspx *.properties",
    "js": "*.js *.jsx *.vue *.cjs *.mjs",
    "json": "*.json composer.lock *.sarif",
    "md": "*.markdown *.md *.mdown *.mdwn *.mkd *.mkdn *.mdx",
    "py": "*.py *.pyi",
    "rust": "*.rs",
    "ts": "*.ts *.tsx *.cts *.mts",
    "yaml": "*.yaml *.yml",
}

# Tests of `find` that take one value.
FIND_VALUED = (
    "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -ilname -type -xtype -maxdepth "
    "-mindepth -size -perm -user -group -uid -gid -mtime -atime -ctime -mmin -amin -cmin -newer -anewer -cnewer "
    "-newermt -samefile -inum -links -used -fstype -printf -fprint -fprint0 -fls -files0-from"
)

GIT_GLOBAL_EXACT = "-c --config-env --exec-path"
# In a repository's own config: what `status`, `diff` or `log` would run, apart from Git LFS and git's own monitor.
GIT_CONFIG_RUNS = (
    r"(?im)(?:^\ufeff?|\])[ \t]*(?:\[include|(?:fsmonitor|external|command|textconv|clean|process)"
    r"[ \t]*=(?![ \t]*(?:true|false|git-lfs (?:clean -- %f|filter-process))[ \t\r]*$))"
)
# And what it would run to reach a remote.
GIT_REMOTE_RUNS = r"(?i)(?:sshcommand|uploadpack|helper|askpass|gitproxy|vcs|insteadof)\s*=|::"
GIT_HOOKS_PATH = r'(?i)hookspath[ \t]*=[ \t]*"?([^"\0\r\n;#]*[^"\0\s;#])'
GIT_GLOBAL_HARMLESS = "-C --no-pager -P --no-optional-locks --literal-pathspecs --no-replace-objects --version"

_GIT_LOG = Program(
    operands="read",
    valued="-n --max-count --skip -S -G -L -I --grep --author --committer --since --until --after --before --date",
    attached="-U -M -C -B -l",
    reads="-O",
    writes="--output",
    unsafe="--output",
    exact="--ext-diff",
    others="--no-index",
)
GIT_READERS: dict[str, Program] = {
    **dict.fromkeys(["diff", "log", "show", "diff-tree", "diff-index", "diff-files", "rev-list"], _GIT_LOG),
    **dict.fromkeys(["whatchanged", "range-diff"], _GIT_LOG),
    "cat-file": Program(operands="read", unsafe="--batch --batch-command --textconv --filters", others="--batch-check"),
    "shortlog": Program(operands="read", writes="--output", unsafe="--output", exact="--ext-diff"),
    "ls-tree": Program(operands="stat"),
    **dict.fromkeys(["check-ignore", "check-attr", "show-ref", "show-branch", "name-rev", "cherry"], Program()),
    "count-objects": Program(),
    "status": Program(operands="read", attached="-u"),
    "blame": Program(
        operands="read",
        valued="-L --date --since --ignore-rev",
        reads="--contents -S --ignore-revs-file",
        writes="--output",
        unsafe="--output",
        exact="--ext-diff",
    ),
    "grep": Program(
        operands="text read",
        valued="-e -m --max-count -A -B -C --max-depth --threads",
        attached="-O",
        reads="-f",
        replaces_first="-e -f",
        exact="-O --open-files-in-pager",
        others="--no-index --no-exclude-standard",
    ),
    "ls-files": Program(operands="list", valued="-x --exclude", reads="-X --exclude-from", others="--others --ignored"),
    **dict.fromkeys(["rev-parse", "describe", "merge-base"], Program()),
}


class GitListing(Struct, frozen=True):
    """The forms in which a git subcommand only lists."""

    flags: str
    """Every flag that such a form may have."""
    valued: str = ""
    with_operands: str = ""
    """Flags under which operands are patterns or keys, not things to create."""
    verbs: str = ""
    any_operands: bool = False


_REF_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
GIT_LISTINGS = {
    "branch": GitListing(
        f"-a --all -r --remotes -v --verbose -l --list --show-current --color --no-color --column -i {_REF_FILTERS}",
        "--sort --format",
        f"-l --list {_REF_FILTERS}",
    ),
    "tag": GitListing(
        f"-l --list -n --color --column -i {_REF_FILTERS}", "--sort --format", f"-l --list -n {_REF_FILTERS}"
    ),
    "for-each-ref": GitListing(_REF_FILTERS, "--sort --format --count", any_operands=True),
    "worktree": GitListing("--porcelain -v --verbose -z", verbs="list"),
    "submodule": GitListing("--cached --recursive", verbs="status"),
    "remote": GitListing("-v --verbose --all --push -n", verbs="get-url"),
    "config": GitListing(
        "-l --list --get --get-all --get-regexp --global --local --system --worktree --show-origin --show-scope "
        "--name-only --bool --int -z --null --all",
        "--type --default",
        "--get --get-all --get-regexp",
        "get list",
    ),
}
