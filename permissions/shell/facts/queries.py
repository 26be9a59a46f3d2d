"""The forms in which a program that can do anything only answers a question. In all other forms it stays unfamiliar.

Each form is matched against a command's words, joined by spaces. A blank inside a word is written as `_`.
"""

from __future__ import annotations

_VERSIONED = (
    r"node|npm|npx|pnpm|yarn|bun|deno|tsc|python[\d.]*|pip[\d.]*|uv|ruff|ruby|gem|perl|php|java|javac|rustc|cargo|rustup"
    r"|gcc|g\+\+|cc|clang|make|cmake|ninja|just|swift|elixir|mix|dotnet|docker|podman|gh|curl|wget|psql|sqlite3"
    r"|claude|codex|brew|aws|mysql|redis-cli|protoc|shellcheck|golangci-lint|tree-sitter|pandoc|yq|nvim|vim"
)
# To BSD's ps the letter e means "show the environment", and Linux's falls back to that reading of what it cannot parse.
_PS_FIELDS = r"(?!\S*env)[\w%,=+-]+"
_PS_COMMON = rf"-f?p[\d,]*|[\d,]+|--sort[= ]{_PS_FIELDS}|--no-headers?|--forest"
_GO_PACKAGE = r"[\w.][\w./-]*"  # No `@version`, which would fetch it.

QUERIES = (
    rf"(?:{_VERSIONED}) --version|(?:node|npm|pnpm|yarn|bun|tsc|ruby|perl|php) -v|(?:python[\d.]*|rustc|cargo) -V",
    r"(?:javac?|ffmpeg|ffprobe) -version|(?:go|docker|podman|zig|openssl|gh) version|(?:ssh|tmux) -V",
    r"(?:node|npm|python[\d.]*|uv|ruff|make|docker|curl|claude|codex) --help|go help(?: [a-z.]+){0,2}",
    # Only gh's own commands. An alias or an extension would be run, and be given the flag.
    r"gh(?: api(?: graphql)?| (?:auth|issue|label|pr|release|repo|run|search|workflow)(?: (?:list|view|create|edit))?)?"
    r" --help",
    r"whoami|arch|tty|uptime(?: -[ps])?|nproc(?: --all)?|hostname(?: -[fsiI])?|sw_vers(?: --?\w+)?",
    r"lscpu|vm_stat|locale|mount|umask|ulimit(?: -[HS]?[a-z])*|lsb_release(?: -[acdirs]+)*|kill -0(?: [1-9]\d*)+",
    r"sysctl(?: -n)?(?: (?:hw|machdep\.cpu|vm)(?:\.\w+)+)+",
    r"(?:id|groups|uname|getconf|free)(?: [\w-]+)*",
    rf"ps(?: (?:-?[auxwfjlrcmA]+|-?[Aaxw]*o {_PS_FIELDS}|{_PS_COMMON}))*",
    rf"ps(?: (?:-[Aefw]+|-e[Ffl]?[HL]?|-e?o {_PS_FIELDS}|{_PS_COMMON}))*",
    r"pgrep(?: (?:-[lafxcinov]+|[^- ]\S*))+",
    r"lsof(?: (?:-[nPtal]+|-[nPtal]*i ?[46]?(?i:tcp|udp)?(?::[\d,-]+)?|-s ?\w+:\w+|-p ?[\d,]+|-c \w[\w.-]*))+",
    r"ss(?: -[tulnpax46]+)+|netstat(?: -[tulnpav]+)+",
    r"go env(?: -json)?(?: (?!\w*(?:PROXY|AUTH))[A-Z][A-Z\d_]*)+",
    rf"go doc(?: -(?:all|short|src|u|c|cmd))*(?: {_GO_PACKAGE}){{0,2}}",
    rf"go mod (?:graph|why(?: -m)?(?: {_GO_PACKAGE})+)",
    rf"go list(?: (?:-m|-json|-deps|-e|-f \S+))*(?: {_GO_PACKAGE})*",
    r"npm (?:ls|list)(?: (?:--depth[= ]\d+|--(?:all|json|long|parseable|global|omit=\w+)|-[gal]|[\w@][\w@/.-]*))*",
    r"npm (?:root|prefix)(?: -g)?|npm config get (?:prefix|cache)",
    r"pip3? (?:list(?: --format[= ]\w+)?|check|show(?: \w[\w.-]*)+)",  # `uv pip` would start the project's .venv.
    r"(?:docker|podman) (?:ps|images)(?: (?:-[aqs]+|--all|--quiet|--(?:format|filter)[= ]\S+))*",
)

# A project can make these start a program of its own choice: the files in which it does so, and how that looks.
LAUNCHERS = {
    **dict.fromkeys(["cargo", "rustc", "rustup"], ("rust-toolchain rust-toolchain.toml", r"path|/|\\")),
    **dict.fromkeys(
        ["yarn", "pnpm"],
        (
            ".yarnrc .yarnrc.yml .npmrc .corepack.env pnpm-workspace.yaml package.json",
            r"(?i)yarn-?path|plugins\W*:|registry\s*=|pnpmfile|COREPACK_|configDep"
            r'|"packageManager"\s*:\s*"[^"]*:',
        ),
    ),
}

# What `gh` may be given. A host of the caller's choice, a browser and a request with a body are all left out.
_REPOSITORY = r"(?:[\w.-]+|\{owner\}|:owner)/(?:[\w.-]+|\{repo\}|:repo)"
_GH_FILTER = r"(?:--jq|-q|--template)[= ](?!\S*(?:(?<![a-zA-Z.])env|ENV))\S+"  # Its jq can read the environment.
_GH_OPTION = (
    rf"{_GH_FILTER}|(?:-R|--repo)[= ][\w-]+/[\w.-]+|-[Lsbal] [^- ]\S*"
    r"|--(?:json|limit|state|status|branch|base|head|author|assignee|label|search|workflow|job|commit|event|user|attempt"
    r"|milestone|interval|color)[= ][^- ]\S*"
    r"|--(?:comments|log|log-failed|exit-status|verbose|required|watch|name-only|patch|draft|all|yaml|compact)"
)
_GH_API_OPTION = rf"{_GH_FILTER}|--paginate|--slurp|(?:-X|--method)[= ]GET"
_GH_RESOURCE = (
    r"pulls|issues|commits|compare|statuses|check-runs|check-suites|actions/(?:runs|jobs|workflows)|releases|tags"
    r"|branches|labels|milestones|git/(?:refs?|tags)|contents|readme"
)
FORGE_QUERIES = (
    r"gh auth status",
    rf"gh run list(?: (?:{_GH_OPTION}|-w \w\S*))*|gh search (?:issues|prs|repos)(?: (?:{_GH_OPTION}|\w\S*))*",
    r"(?!.*(?i:mutation|subscription))gh api graphql"
    rf"(?: (?:(?:-f|--raw-field) \w+=\S*|-F \w+=[\w-]+|{_GH_API_OPTION}))+",
    r"gh (?:(?:pr|issue|run|repo|release|workflow) (?:list|view|status|diff|checks)|run watch|label list)"
    rf"(?: (?:{_GH_OPTION}|#?\w[\w.-]*(?:/[\w.-]+)?|https://github\.com/[\w./-]+))*",
    rf"gh api(?: (?:{_GH_API_OPTION}))* (?!\S*(?:/\.\.|_method))"
    rf"/?repos/{_REPOSITORY}(?:/(?:{_GH_RESOURCE})(?:/[\w./-]*)?)?(?:\?\S*)?"
    rf"(?: (?:{_GH_API_OPTION}))*",
)
# The answers to these hold the text of files, which no Read rule filters.
FORGE_CONTENT = (
    r"^gh (?:pr diff|workflow view)|/(?:files|compare|contents|readme)\b"
    r"|/commits/(?![\w./-]*/(?:check-runs|check-suites|status|statuses)(?:[? ]|$))"
    r"|^gh api graphql.*(?:Blob|object_*\(|file_*\()"
)
