"""Programs that run other commands. Lists of flags are separated by spaces."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from permissions.shell.options import Syntax


class Wrapper(Struct, frozen=True):
    kind: Literal["clear", "named", "runner"]
    """How allow rules treat it. Restrictions see through all three.

    clear: only the inner command needs a rule. named: a rule must name both. runner: a rule matches it as written.
    """
    plain: str = ""
    """Flags without a value. After a flag that is listed nowhere, the inner command is uncertain."""
    valued: str = ""
    attached: str = ""
    skips: int = 0
    """Operands before the inner command, such as a duration."""
    moves: str = ""
    """Flags whose value is the directory to run in."""
    script: str = ""
    """Flags whose value is a command line."""
    joins: bool = False
    """Its operands are joined into a command line."""
    assigns: bool = False
    """`NAME=value` may come before the inner command."""
    in_shell: bool = False
    """The inner command may be a builtin of the calling shell."""
    clusters: bool = True
    """False where `-abc` is one flag."""

    @property
    def syntax(self) -> Syntax:
        return Syntax(f"{self.valued} {self.moves} {self.script}", self.attached, clusters=self.clusters)


_NPX = Wrapper("runner", "-y --yes --no -q --quiet", "-p --package -w --workspace", script="-c --call")
_UV = Wrapper(
    "runner",
    "--offline --frozen --locked --no-sync --isolated --no-project --all-extras --no-dev -q --quiet -m --module",
    "--with --from -p --python --project --package --extra --group --env-file --index",
    moves="--directory",
)
_CONTAINER = Wrapper(
    "runner",
    "-i -t -d -T --interactive --tty --detach --privileged --rm --no-deps",
    "-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name",
    skips=1,
)
_CONDA = Wrapper("runner", "--no-capture-output --live-stream", "-n --name -p --prefix", moves="--cwd")
_MISE = Wrapper("runner", valued="-j --jobs -E --env", moves="-C --cd", script="-c --command")
_PYTHON = Wrapper("runner", "-m")

WRAPPERS: dict[str, Wrapper] = {
    "timeout": Wrapper(
        "clear", "--foreground --preserve-status -v --verbose -f -p", "-s --signal -k --kill-after", skips=1
    ),
    "time": Wrapper("clear", "-p -v -l -h --portability --verbose", "-f --format", assigns=True, in_shell=True),
    "nice": Wrapper("clear", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment"),
    "nohup": Wrapper("clear"),
    "stdbuf": Wrapper("clear", valued="-i -o -e --input --output --error"),
    "command": Wrapper("clear", "-p", in_shell=True),
    "builtin": Wrapper("clear", in_shell=True),
    "noglob": Wrapper("clear", in_shell=True),
    "env": Wrapper(
        "clear",
        "-i --ignore-environment -v",
        "-u --unset",
        moves="-C --chdir",
        script="-S --split-string",
        assigns=True,
    ),
    "xargs": Wrapper(
        "clear",
        "-0 --null -r --no-run-if-empty -t --verbose -x --exit --replace -o",
        "-I -J -R -S -n --max-args -L -P --max-procs -s --max-chars -d --delimiter -E -a --arg-file",
        "-i -l -e",
    ),
    "sudo": Wrapper(
        "named",
        "-E --preserve-env -H -n --non-interactive -S -k -b -A -P -i --login -s --shell",
        "-u --user -g --group -p --prompt -C -h --host -r -t -T -U",
        moves="-D --chdir",
        assigns=True,
    ),
    "doas": Wrapper("named", "-n", "-u"),
    "watch": Wrapper(
        "named", "-d --differences -t --no-title -b -e -g -c --color -x --exec -p", "-n --interval", joins=True
    ),
    "setsid": Wrapper("named", "-c -f -w --ctty --fork --wait"),
    "ionice": Wrapper("named", "-t --ignore", "-c --class -n --classdata"),
    "flock": Wrapper(
        "named",
        "-s --shared -x -e --exclusive -n --nb --nonblock -o --close -u -F",
        "-w --wait --timeout -E",
        skips=1,
        script="-c --command",
    ),
    "exec": Wrapper("named", "-c -l", "-a"),
    "busybox": Wrapper("runner"),
    "chroot": Wrapper("runner", "--skip-chdir", "-u -g -G --userspec --groups", skips=1),
    "script": Wrapper("runner", "-a -d -e -F -f -k -q -r", "-t -T", skips=1, script="-c --command"),
    "caffeinate": Wrapper("runner", "-d -i -m -s -u", "-t -w"),
    "arch": Wrapper("runner", "-arm64 -arm64e -x86_64 -x86_64h -i386 -32 -64 -c", "-arch -d -e", clusters=False),
    "xcrun": Wrapper(
        "runner",
        "-v --verbose -l --log -n --no-cache -k --kill-cache -r --run",
        "-sdk --sdk -toolchain --toolchain -f -find --find",
        clusters=False,
    ),
    "sandbox-exec": Wrapper("runner", valued="-f -n -p -D"),
    "taskpolicy": Wrapper("runner", "-a -b -B -s", "-c -d -g -j -l -m -p -P -S -t"),
    "lockf": Wrapper("runner", "-k -n -s -w", "-t", skips=1),
    "launchctl submit": Wrapper("runner", valued="-l -p -o -e"),
    **dict.fromkeys(["launchctl asuser", "launchctl bsexec"], Wrapper("runner", skips=1)),
    "uv run": _UV,
    "uv tool run": _UV,
    "uvx": _UV,
    **dict.fromkeys(["poetry run", "pipenv run", "pdm run", "pipx run", "bundle exec"], Wrapper("runner")),
    **dict.fromkeys(["conda run", "mamba run", "micromamba run"], _CONDA),
    **dict.fromkeys(["npx", "bunx", "bun x", "npm exec", "npm x", "yarn dlx"], _NPX),
    "rustup run": Wrapper("runner", skips=1),
    "git submodule foreach": Wrapper("runner", "--recursive -q --quiet", joins=True),
    "git bisect run": Wrapper("runner"),
    "pnpm exec": Wrapper("runner", "-r --recursive --parallel", "--filter -F", script="-c --shell-mode"),
    "pnpm dlx": Wrapper("runner", valued="--package"),
    "yarn exec": Wrapper("runner"),
    "direnv exec": Wrapper("runner", skips=1),
    **dict.fromkeys(["mise exec", "mise x"], _MISE),
    "devbox run": Wrapper("runner", "-q --quiet --pure", "-c --config -e --env --env-file", joins=True),
    **dict.fromkeys(["docker exec", "docker container exec", "podman exec"], _CONTAINER),
    **dict.fromkeys(["docker compose exec", "docker compose run", "docker-compose exec"], _CONTAINER),
    "python -m": _PYTHON,
    "python3 -m": _PYTHON,
}

# The grammar that each shell's scripts are read in.
SHELLS: dict[str, Literal["bash", "zsh", "sh"]] = {
    "bash": "bash", "zsh": "zsh", "sh": "sh", "dash": "sh", "ash": "sh", "ksh": "sh",
}  # fmt: skip
FOREIGN_SHELLS = ("fish", "csh", "tcsh", "pwsh", "nu", "su")
HARMLESS_SHELL_FLAGS = "-c -e -u -x -v -l -s -o --login --norc --noprofile --"

# Builtins that change what later words mean, or run text as code, once they are given arguments.
OPAQUE_BUILTINS = ("alias", "hash", "enable", "fc", "bind", "complete", "compgen")
OPAQUE_ZSH_BUILTINS = (
    "disable", "r", "emulate", "zmodload", "autoload", "functions", "sched", "zargs", "zstyle", "zle", "setopt",
    "unsetopt", "integer", "float", "print", "vared", "getln", "zparseopts", "zformat", "zregexparse",
)  # fmt: skip
