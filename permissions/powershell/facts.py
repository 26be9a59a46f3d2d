"""What is known about PowerShell, as tables. Names are in lower case."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


def _by_alias(table: dict[str, str]) -> dict[str, str]:
    return {alias: cmdlet for cmdlet, aliases in table.items() for alias in aliases.split()}


ALIASES = _by_alias({
    "clear-content": "clc", "clear-item": "cli", "clear-itemproperty": "clp", "clear-variable": "clv",
    "convert-path": "cvpa", "copy-item": "copy cpi", "enter-pssession": "etsn", "export-alias": "epal",
    "export-csv": "epcsv", "foreach-object": "% foreach", "format-custom": "fc", "format-hex": "fhx",
    "format-list": "fl", "format-table": "ft", "format-wide": "fw", "get-alias": "gal", "get-childitem": "dir gci",
    "get-command": "gcm", "get-content": "gc type", "get-item": "gi", "get-itemproperty": "gp",
    "get-itempropertyvalue": "gpv", "get-job": "gjb", "get-location": "gl pwd", "get-member": "gm",
    "get-module": "gmo", "get-process": "gps", "get-psdrive": "gdr", "get-unique": "gu", "get-variable": "gv",
    "group-object": "group", "import-alias": "ipal", "import-csv": "ipcsv", "import-module": "ipmo",
    "invoke-command": "icm", "invoke-expression": "iex", "invoke-history": "ihy r", "invoke-item": "ii",
    "invoke-restmethod": "irm", "invoke-webrequest": "iwr", "measure-object": "measure", "move-item": "mi move",
    "move-itemproperty": "mp", "new-alias": "nal", "new-item": "ni", "new-module": "nmo", "new-psdrive": "ndr",
    "new-pssession": "nsn", "new-variable": "nv", "out-host": "oh", "pop-location": "popd", "push-location": "pushd",
    "receive-job": "rcjb", "remove-item": "del erase rd ri", "remove-itemproperty": "rp", "remove-job": "rjb",
    "remove-module": "rmo", "remove-variable": "rv", "rename-item": "ren rni", "rename-itemproperty": "rnp",
    "resolve-path": "rvpa", "select-object": "select", "select-string": "sls", "set-alias": "sal", "set-item": "si",
    "set-itemproperty": "sp", "set-location": "cd chdir sl", "set-psbreakpoint": "sbp", "set-variable": "set sv",
    "start-job": "sajb", "start-process": "saps", "stop-job": "spjb", "stop-process": "spps", "wait-job": "wjb",
    "where-object": "? where", "write-output": "echo",
})  # fmt: skip

KIN = _by_alias({
    "add-content": "ac", "compare-object": "compare diff", "copy-item": "cp", "get-childitem": "ls",
    "get-content": "cat", "get-process": "ps", "move-item": "mv", "remove-item": "rm rmdir", "sort-object": "sort",
    "start-process": "start", "start-sleep": "sleep", "stop-process": "kill", "tee-object": "tee",
    "write-output": "write",
})  # fmt: skip
"""Aliases on Windows alone. Elsewhere they are programs, which rules on the cmdlet still mean."""

KNOWN_KEYWORDS = (
    "break",
    "continue",
    "do",
    "exit",
    "for",
    "foreach",
    "function",
    "if",
    "return",
    "throw",
    "try",
    "while",
)
CLAUSES = {"if": "elseif|else", "try": "catch|finally"}
KEYWORDS = (
    *KNOWN_KEYWORDS, "assembly", "base", "begin", "catch", "class", "clean", "command", "configuration", "data",
    "default", "define", "dynamicparam", "else", "elseif", "end", "enum", "filter", "finally", "from", "hidden", "in",
    "inlinescript", "interface", "module", "namespace", "parallel", "param", "private", "process", "public",
    "sequence", "static", "switch", "trap", "until", "using", "var", "workflow",
)  # fmt: skip
OPERATORS = (
    "eq|ne|gt|ge|lt|le|like|notlike|match|notmatch|contains|notcontains|in|notin|replace|split|join|f|and|or|xor|not"
    "|is|isnot|band|bor"
)
"""Without `-as`, which runs the constructor of a type named by any text."""

SAFE_TYPES = (
    "array", "bool", "byte", "char", "datetime", "decimal", "double", "guid", "hashtable", "int", "long", "math",
    "ordered", "pscustomobject", "regex", "string", "timespan", "version",
)  # fmt: skip
SAFE_STATICS = ("[math]", "[string]", "[datetime]", "[guid]", "[timespan]")
SAFE_METHODS = (
    "adddays", "addhours", "addminutes", "addseconds", "contains", "containskey", "endswith", "equals", "indexof",
    "lastindexof", "padleft", "padright", "split", "startswith", "substring", "tolower", "tostring", "toupper", "trim",
    "trimend", "trimstart",
)  # fmt: skip
"""Without `Replace`: on a file object, it overwrites another file."""
STEERING_VARIABLES = r"ps\w*|home|executioncontext|host|_reins\w*"

PURE = (
    "compare-object", "convertfrom-csv", "convertfrom-json", "convertfrom-stringdata", "convertto-csv",
    "convertto-json", "format-custom", "format-list", "format-table", "format-wide", "get-alias", "get-culture",
    "get-date", "get-location", "get-member", "get-process", "get-random", "get-timezone", "get-unique", "get-uptime",
    "group-object", "join-path", "join-string", "measure-object", "new-guid", "new-timespan", "out-host", "out-null",
    "out-string", "select-object", "sort-object", "split-path", "start-sleep", "where-object", "write-error",
    "write-host", "write-information", "write-output", "write-verbose", "write-warning",
)  # fmt: skip
"""They change nothing and open no file, whatever their parameters. Their script blocks are judged apart."""
FILTERS = ("sort-object", "where-object")
"""What they pass on is part of what they were given."""
RUN_BLOCKS = ("foreach-object", "invoke-command", "measure-command", "start-job", "start-threadjob")
BLOCK_PARAMETERS = ("begin", "end", "expression", "process", "scriptblock")
OPAQUE = (
    "add-member", "add-type", "clear-variable", "enter-pssession", "exec", "import-alias", "import-module",
    "import-pssession", "invoke-expression", "invoke-history", "invoke-item", "new-alias", "new-module", "new-object",
    "new-psdrive", "new-variable", "register-engineevent", "register-objectevent", "remove-alias", "remove-variable",
    "set-alias", "set-item", "set-psbreakpoint", "set-variable", "start-process", "switch-process", "trace-command",
    "update-formatdata", "update-typedata",
)  # fmt: skip
"""They run code that the command does not show, or change what names mean."""
LOOKING_VERBS = ("get-", "test-")
"""Only for these does "don't ask again" save a rule that takes any parameters."""
VERBS = (
    "add", "clear", "compress", "convert", "convertfrom", "convertto", "expand", "export", "get", "import", "install",
    "invoke", "new", "out", "publish", "register", "remove", "restart", "set", "start", "stop", "test", "write",
)  # fmt: skip
MOVES = ("set-location", "push-location", "pop-location", "cd..", "cd\\", "cd~")

COMMON = "erroraction=ea warningaction=wa informationaction=infa progressaction=proga verbose=vb! debug=db!"
SETS_VARIABLE = r"(?:out|error|warning|information|pipeline)v\w*|[oewip]v|pi\w*"


class Cmdlet(Struct, frozen=True):
    """One that works on the files in its Path or LiteralPath."""

    access: Literal["read", "write", "list", "stat"]
    positional: str
    parameters: str
    """Other names follow `=`, and `!` marks a switch."""
    target: str = ""
    """The parameter that says where the files end up."""


_CHOICE = "filter include exclude force!"
_CHANGE = "whatif=wi! confirm=cf! passthru!"
_TEXT = f"value encoding nonewline! asbytestream! {_CHOICE} {_CHANGE}"
CMDLETS = {
    "add-content": Cmdlet("write", "path value", _TEXT),
    "clear-content": Cmdlet("write", "path", f"{_CHOICE} {_CHANGE}"),
    "convert-path": Cmdlet("stat", "path", "force!"),
    "copy-item": Cmdlet("read", "path destination", f"recurse! container! {_CHOICE} {_CHANGE}", "destination"),
    "export-alias": Cmdlet("write", "path name", f"as description scope append! force! noclobber! {_CHANGE}"),
    "export-clixml": Cmdlet("write", "path", f"inputobject depth encoding force! noclobber! {_CHANGE}"),
    "export-csv": Cmdlet(
        "write", "path delimiter", f"inputobject encoding append! force! noclobber! notypeinformation=nti! {_CHANGE}"
    ),
    "format-hex": Cmdlet("read", "path", "count offset"),
    "get-childitem": Cmdlet(
        "list", "path filter", f"recurse=s=r! depth name! file=af! directory=ad! hidden=ah=h! attributes {_CHOICE}"
    ),
    "get-content": Cmdlet(
        "read", "path", f"totalcount=first=head tail=last readcount raw! encoding delimiter asbytestream! {_CHOICE}"
    ),
    "get-filehash": Cmdlet("read", "path algorithm", ""),
    "get-item": Cmdlet("stat", "path", _CHOICE),
    "import-clixml": Cmdlet("read", "path", "first skip"),
    "import-csv": Cmdlet("read", "path delimiter", "header encoding useculture!"),
    "move-item": Cmdlet("write", "path destination", f"{_CHOICE} {_CHANGE}", "destination"),
    "new-item": Cmdlet("write", "path", f"name itemtype=type value=target force! {_CHANGE}"),
    "out-file": Cmdlet("write", "path encoding", f"inputobject append! force! noclobber! nonewline! width {_CHANGE}"),
    "pop-location": Cmdlet("stat", "", "passthru!"),
    "push-location": Cmdlet("list", "path", "passthru!"),
    "remove-item": Cmdlet("write", "path", f"recurse! {_CHOICE} {_CHANGE}"),
    "rename-item": Cmdlet("write", "path newname", f"force! {_CHANGE}", "newname"),
    "resolve-path": Cmdlet("stat", "path", "relative! force!"),
    "select-string": Cmdlet(
        "read",
        "pattern path",
        "simplematch! casesensitive! quiet! list! raw! noemphasis! notmatch! allmatches! include exclude encoding "
        "context culture",
    ),
    "set-content": Cmdlet("write", "path value", _TEXT),
    "set-itemproperty": Cmdlet("write", "path name value", f"inputobject {_CHOICE} {_CHANGE}"),
    "set-location": Cmdlet("list", "path", "passthru!"),
    "start-transcript": Cmdlet(
        "write", "path", f"append! force! noclobber! includeinvocationheader! useminimalheader! {_CHANGE}"
    ),
    "tee-object": Cmdlet("write", "path", "inputobject append! encoding"),
    "test-path": Cmdlet("stat", "path", "pathtype=type isvalid! olderthan newerthan filter include exclude"),
}
PATHS = "path=filepath literalpath=pspath=lp"
HERE_BY_DEFAULT = ("get-childitem", "new-item")
GIVE_TEXT = ("get-content", "out-string", "convertto-json", "get-process")
"""Select-String searches their output itself, where it would open the files that Get-ChildItem gives."""


def canonical(name: str) -> str:
    """The cmdlet that a name stands for, in lower case. PowerShell also tries a name with `Get-` before it."""
    name = name.lower()
    module, _, bare = name.rpartition("\\")
    name = bare if module.startswith("microsoft.powershell.") and "/" not in module else name
    return ALIASES.get(name) or (f"get-{name}" if f"get-{name}" in CMDLETS else name)


def kin(name: str) -> str:
    return KIN.get(name.lower()) or canonical(name)


def is_cmdlet(name: str) -> bool:
    """For a canonical name. Programs have dashes too, so other modules' cmdlets are told by their verbs."""
    is_tabled = name in CMDLETS or name in (*PURE, *RUN_BLOCKS, *OPAQUE, *MOVES, *ALIASES.values())
    return is_tabled or ("-" in name and "/" not in name and name.partition("-")[0] in VERBS)
