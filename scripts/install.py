"""The slow half of scripts/setup: make .venv and install this checkout into it. It needs the standard library only."""

import importlib.util
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

VENV = Path(".venv").absolute()
PYTHON = VENV / "bin" / "python"


def main(purpose: str, recipe: str) -> None:
    if sys.platform == "win32":
        sys.exit("Windows is not supported. Use WSL: run `wsl --install`, then clone Reins inside it.")
    import fcntl  # Windows lacks it.

    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two first runs take turns.
        if not PYTHON.exists() or has_moved():
            print(f"Creating {VENV} with Python {sys.version.split()[0]}.")
            venv.create(VENV, clear=True, symlinks=True)
        extras = ["dev"] if purpose == "dev" else []
        if not shutil.which("rg"):
            extras.append("rg")
        announce(extras)
        install(f".[{','.join(extras)}]" if extras else ".")
        succeeds(PYTHON, "-I", "-m", "compileall", "-q", "agent", "tools", "permissions")
        for served in {"run", purpose}:
            (VENV / f"installed-{served}").write_text(recipe)


def has_moved() -> bool:
    """A venv's scripts name it by its full path, so it does not survive a move."""
    stamp = VENV / "installed-run"
    return stamp.exists() and stamp.read_text().partition("\n")[0] != str(Path.cwd())


def announce(extras: list[str]) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]

    def names(requirements: list[str]) -> str:
        return ", ".join(sorted({re.split(r"[<>=~!; ]", requirement)[0] for requirement in requirements}))

    print(f"Installing Reins into {VENV}, with: {names(project['dependencies'])}.")
    for extra in extras:
        reason = "For the tests" if extra == "dev" else "Because ripgrep is not on PATH"
        print(f"{reason}: {names(project['optional-dependencies'][extra])}.")
    sys.stdout.flush()


def install(target: str) -> None:
    """With uv where it works, since it is several times faster, and otherwise with pip."""
    if shutil.which("uv"):
        if succeeds("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", PYTHON, "--editable", target):
            return
        print("uv failed, so trying pip.", flush=True)
    if not (VENV / "bin" / "pip3").exists():
        if not importlib.util.find_spec("ensurepip"):
            sys.exit("This Python comes without pip. On Debian or Ubuntu, run: sudo apt install python3-venv")
        succeeds(PYTHON, "-I", "-m", "ensurepip", output=subprocess.DEVNULL)
        # Python 3.11 adds setuptools, which hooks itself into every start and every import.
        succeeds(PYTHON, "-I", "-m", "pip", "uninstall", "-qq", "--yes", "setuptools", output=subprocess.DEVNULL)
    if not succeeds(PYTHON, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", target):
        sys.exit("The install failed, for the reason above. The next run will try again.")


def succeeds(*command: str | Path, output: int | None = None) -> bool:
    return subprocess.run(command, stdout=output).returncode == 0


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot set up {VENV}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
