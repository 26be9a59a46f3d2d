"""Variables and programs that rules treat specially, and the options that restrictions must understand."""

from __future__ import annotations

import os
import re

SAFE_VARIABLES = (
    "LANG", "TZ", "TERM", "NO_COLOR", "FORCE_COLOR", "CI", "DEBUG", "NODE_ENV", "RUST_BACKTRACE", "RUST_LOG",
    "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "GOOS", "GOARCH", "CGO_ENABLED",
    "GIT_TERMINAL_PROMPT", "GIT_OPTIONAL_LOCKS", "GIT_MERGE_AUTOEDIT", "GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER",
    "COLUMNS", "LINES", "COLORTERM", "CLICOLOR", "CLICOLOR_FORCE", "PY_COLORS", "LANGUAGE", "DO_NOT_TRACK",
    "PYTHONHASHSEED", "PYTHONIOENCODING", "PYTHONUTF8", "PYTHONFAULTHANDLER", "NODE_NO_WARNINGS",
    "NEXT_TELEMETRY_DISABLED", "GOMAXPROCS", "GO111MODULE", "GOTRACEBACK", "CARGO_TERM_COLOR", "CARGO_INCREMENTAL",
    "RUST_TEST_THREADS", "OMP_NUM_THREADS", "DEBIAN_FRONTEND", "LOG_LEVEL",
)  # fmt: skip
# With other values these name a program, an option or the production database.
SAFE_VALUES = {
    **dict.fromkeys(["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "AWS_PAGER"], r"cat|"),
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"], r"true|:|cat"),
    **dict.fromkeys(["MIX_ENV", "RAILS_ENV", "RACK_ENV", "APP_ENV"], r"test"),
    "NODE_OPTIONS": r"(?:--(?:max-old-space-size=\d+|no-warnings|experimental-vm-modules|enable-source-maps) ?)+",
    "GOFLAGS": r"-mod=(?:readonly|vendor)|-count=\d+",
    "GOWORK": r"off",
    "GOTOOLCHAIN": r"local",
}
# Even where they are not exported, these steer bash or zsh. Those of the last row are exported nearly everywhere.
_STEERING = (
    r"(?:CD|F|MAN|MAIL|MODULE_)?PATH|IFS|ENV|HOME|(?:OLD)?PWD|SHELL|TMP\w*|TMOUT|\w*IGNORE|GLOB\w*|HIST\w*|SAVEHIST"
    r"|R?PS\d|\w*PROMPT\w*|BASH\w*|ZSH\w*|Z[A-Z]+|COMP\w*|MAIL\w*|OPT(?:ARG|ERR|IND)|FUNC\w*|FCEDIT|DIRSTACK\w*"
    r"|E?[UG]ID|GROUPS|USERNAME|ARGV0|STTY|KEYBOARD_HACK|TEXTDOMAIN\w*|TERM\w*|TIMEF\w*|\w*NULLCMD|POSIXLY_CORRECT"
    r"|SHELLOPTS|(?:GIT|GH|LD|DYLD|SSH|XDG|NODE|NPM)_\w*|PYTHON\w+|\w*(?:PAGER|EDITOR|_PROXY)|VISUAL|LESS\w*|BROWSER"
)
# A CI runner sets these to files of its own.
SCRATCH_VARIABLES = (
    "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "GITHUB_EVENT_PATH",
)  # fmt: skip
# A shell runs these variables' values, or looks commands up in them.
CODE_VARIABLES = (
    "PS4", "PROMPT_COMMAND", "BASH_ENV", "BASH_CMDS", "BASH_ALIASES", "SHELLOPTS", "BASHOPTS", "ZDOTDIR", "NULLCMD",
    "READNULLCMD", "POSIXLY_CORRECT",
)  # fmt: skip
ZSH_CODE_VARIABLES = ("functions", "aliases", "galiases", "saliases", "commands", "options")
# Lower-case names that zsh ties to PATH and its like.
ZSH_VARIABLES = (
    *ZSH_CODE_VARIABLES, "path", "cdpath", "fpath", "manpath", "module_path", "mailpath", "prompt", "argv", "histchars",
)  # fmt: skip
# The shell evaluates whatever is assigned to these as arithmetic.
NUMERIC_VARIABLES = (
    "RANDOM", "SRANDOM", "SECONDS", "LINENO", "OPTIND", "HISTCMD", "UID", "EUID", "PPID", "BASHPID", "COLUMNS", "LINES",
    "EPOCHSECONDS", "SHLVL", "HISTSIZE", "?", "#", "$", "!",
)  # fmt: skip
# The shell fills these with text from the command line or from its input.
INPUT_VARIABLES = (
    "_", "REPLY", "OPTARG", "MAPFILE", "OLDPWD", "DIRSTACK", "FUNCNAME", "MATCH", "match", "reply", "argv",
)  # fmt: skip

INTERPRETERS = (
    "python", "pypy", "node", "nodejs", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua", "luajit",
    "rscript", "julia", "osascript", "tclsh", "expect", "eval", "source", ".",
)  # fmt: skip
# Their arguments name packages, targets and scripts, so a restriction's words there are no sign of a hidden command.
BUILD_TOOLS = (
    "npm", "pnpm", "yarn", "bun", "deno", "pip", "pip3", "pipx", "uv", "poetry", "pdm", "pipenv", "conda", "cargo",
    "rustup", "go", "make", "cmake", "ninja", "just", "bazel", "gradle", "gradlew", "mvn", "mvnw", "dotnet", "gem",
    "bundle", "rake", "composer", "mix", "swift", "brew", "apt", "apt-get", "apt-cache", "dnf", "yum", "apk", "pacman",
    "docker", "podman", "gh", "pytest", "tox", "tsc", "man",
)  # fmt: skip
# After these subcommands comes a script or a second subcommand.
TWO_LEVEL_COMMANDS = (
    "npm run", "pnpm run", "yarn run", "bun run", "docker compose", "docker container", "docker image", "uv pip",
    "git stash", "git remote", "git worktree", "git submodule", "go mod", "go tool", "gh", "aws", "gcloud", "az",
)  # fmt: skip

# Flags that take a value, by program or by program and subcommand. Restrictions need them to tell values from operands.
VALUED_FLAGS = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix",
    "git commit": "-m --message -F --file -C --reuse-message -c --author --date -t --template --fixup --trailer",
    "git push": "-o --push-option --repo --receive-pack --exec",
    "git checkout": "-b -B --orphan",
    "git switch": "-c -C --create",
    "git merge": "-m -F -s --strategy -X",
    "git tag": "-m --message -F -u",
    "git stash": "-m --message",
    "git clean": "-e --exclude",
    "git rebase": "--onto -x --exec -s -X",
    "docker": "-H --host -c --context --config -l --log-level --file -p --project-name --profile --env-file",
    "docker compose": "-f --file -p --project-name --profile --env-file --project-directory",
    "podman": "-c --connection --url --root --log-level",
    "kubectl": "-n --namespace --context --kubeconfig --cluster --user -s --server --as -o --output -l --selector -f",
    "helm": "-n --namespace --kube-context --kubeconfig -f --values --set",
    "npm": "--prefix -C -w --workspace --registry --loglevel --userconfig --cache --tag",
    "pnpm": "-C --dir -F --filter --registry --reporter",
    "yarn": "--cwd --registry",
    "uv": "--directory --project --cache-dir --config-file --color -p --python",
    "poetry": "-C --directory -P --project",
    "pip": "--python --proxy --log --cache-dir --timeout -i --index-url -r --requirement",
    "cargo": "--config -Z -C --color --manifest-path -p --package",
    "make": "-C --directory -f --file -I -o -W",
    "gh": "-R --repo -X --method -f -F -H --header -t --title -b --body --jq -q",
    "aws": "--profile --region --output --endpoint-url --query",
    "curl": "-X --request -H --header -d --data -o --output -u --user -A -F --form -T --upload-file -x -m -w -b -c -e",
    "systemctl": "-H --host -M --machine -t --type -p --property",
}
# Short flags whose value, if any, is the rest of the word: in `git commit -uno`, there is no -n.
ATTACHED_FLAGS = {"git commit": "-u -S", "git merge": "-S", "git rebase": "-S", "make": "-j -l"}
# Words that act as options without a dash, so that the subcommand may come after them.
BARE_OPTIONS = {"make": r"\w+=.*", "just": r"\w+=.*", "rake": r"\w+=.*", "cargo": r"\+.*", "rustup": r"\+.*"}
# Spellings of one flag, separated by `=`.
SYNONYMS = {
    "rm": "-r=-R=--recursive -f=--force",
    "chmod": "-R=--recursive",
    "chown": "-R=--recursive",
    "sed": "-i=--in-place",
    "git push": "-f=--force -d=--delete",
    "git commit": "-n=--no-verify -a=--all -m=--message",
    "git clean": "-f=--force",
    "git checkout": "-f=--force",
    "git branch": "-d=--delete -f=--force",
    "git add": "-f=--force -A=--all",
    "npm": "-g=--global",
    "gh": "-X=--method",
    "curl": "-X=--request -d=--data",
}
# Programs where `-abc` is one flag.
SINGLE_DASH_PROGRAMS = ("find", "go", "terraform", "tofu", "java", "openssl", "xcodebuild", "ffmpeg", "gcc", "clang")

# Homebrew and MacPorts install these GNU tools with a `g` before their names.
_GNU_TOOLS = """
    [ awk b2sum base32 base64 basename basenc cat chgrp chmod chown chroot cksum cmp comm cp csplit cut date dd df diff
    dircolors dirname du echo egrep env expand expr factor false fgrep find fmt fold grep head install join kill link ln
    locate ls make md5sum mkdir mkfifo mknod mktemp mv nice nl nohup nproc numfmt od paste patch printenv printf pwd
    readlink realpath rm rmdir sed seq sha1sum sha224sum sha256sum sha384sum sha512sum shred shuf sleep sort split stat
    stdbuf stty sum tac tail tar tee test time timeout touch tr true truncate tsort uname unexpand uniq unlink wc which
    whoami xargs yes
"""
OTHER_NAMES = {f"g{tool}": tool for tool in _GNU_TOOLS.split()} | {
    "bsdtar": "tar",
    "gnutar": "tar",
    "gnumake": "make",
    "rmtrash": "trash",
    "trash-put": "trash",
}
# Unrelated programs have these names too, so they are never taken to be harmless.
SHARED_NAMES = ("gdu", "gcp", "rmtrash")

_NAME = r"[a-z][a-z0-9-]*"
_TASK = r"(?:test|build|lint|check|typecheck|type-check|format|fmt|bench|coverage|e2e)s?(?:[:_-][\w:-]+)?"
_CHECKER = r"pytest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|mypy|pyright|pylint|flake8|eslint|tsc|playwright test"
_RUNNER = r"(?:uv|poetry|pdm|pipenv|hatch) run |(?:pnpm|bundle|yarn) exec |npx |bunx "
_PROJECT_BIN = r"(?:\./)?(?:\.?venv/bin|node_modules/\.bin|vendor/bin)/"

OPEN_ENDED = (
    # They run the project's own code, whatever their arguments.
    rf"(?:{_RUNNER}|{_PROJECT_BIN}|pnpm |yarn )?(?:{_CHECKER})",
    rf"(?:{_RUNNER}|{_PROJECT_BIN})?python[\d.]* (?:-m (?:{_CHECKER}|unittest)|manage\.py test)",
    r"(?:go|dotnet|swift|mix|deno|flutter|dart|zig|playwright) test|(?:dotnet|swift) build|mix compile",
    r"cargo (?:build|check|test|bench|doc|clippy|fmt)",
    rf"(?:npm|pnpm|yarn|bun) run {_TASK}|(?:npm|bun) test|(?:pnpm|yarn) {_TASK}",
    rf"(?:\./)?(?:[\w-]+/)*(?<=/)(?:run[_-])?{_TASK}(?:\.\w+)?",
    # They add to the project, and take nothing away.
    r"mkdir|touch|git (?:add|commit)|ruff format|black",
    # They only look. Not kubectl, aws or systemctl, whose options name another host or a program to run.
    r"pbcopy|pbpaste|pgrep|lsof|df|uname|id|whoami|git (?:status|ls-files|rev-parse|ls-tree|rev-list|merge-base)",
    r"gh (?:pr|issue|run|repo|release|workflow) (?:list|view|status|diff|checks)",
    rf"gh search {_NAME}",
    r"(?:docker|podman) (?:ps|images|logs|version)|docker compose (?:ps|logs)",
    r"(?:npm|pnpm) (?:ls|list|view|outdated)|brew (?:list|info|search)",
)
# With a word known only at run time, these can already be given any option.
GIT_HISTORY = r"git (?:diff|log|show|blame)"
# With one of these a command does less than it would without, so the flag must stay in the rule.
REHEARSALS = ("--dry-run", "--check", "--diff", "--noEmit", "--no-run", "--collect-only", "--help", "--version")


def is_safe_variable(name: str, value: str | None = None) -> bool:
    """Whether it may stand before a command without a rule spelling it."""
    if name in SAFE_VALUES:
        return value is not None and bool(re.fullmatch(SAFE_VALUES[name], value))
    return name in SAFE_VARIABLES or name.startswith("LC_")


def is_plain_variable(name: str) -> bool:
    """Whether an upper-case name means nothing to the shell, and is not inherited."""
    return name.isupper() and name not in os.environ and not re.fullmatch(_STEERING, name)


def is_free_variable(name: str, zsh: bool, value: str) -> bool:
    """Whether setting it needs no rule: it is safe, or a new lower-case name that no program is known to read."""
    if is_safe_variable(name, value) or name == "_":
        return True
    read_by_programs = name in os.environ or name.endswith("_proxy") or name.startswith(("npm_", "yarn_", "pnpm_"))
    return name.islower() and not read_by_programs and not (zsh and name in ZSH_VARIABLES)
