"""Package managers' caches. Each project has its own for the sandbox, so nothing in the user's can be poisoned."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

OWN = {
    "XDG_CACHE_HOME": "xdg",
    "XDG_STATE_HOME": "state",
    "npm_config_cache": "npm",
    "YARN_GLOBAL_FOLDER": "yarn",
    "YARN_INSTALL_STATE_PATH": "yarn-install-state.gz",
    "PNPM_HOME": "pnpm",
    "COREPACK_HOME": "corepack",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
}
MOVED_IF_SET = ("NPM_CONFIG_CACHE", "YARN_CACHE_FOLDER", "DENO_DIR", "POETRY_CACHE_DIR", "CCACHE_DIR")
"""Unset, these follow one of the above, or have a meaning of their own."""
INSTALLED = {
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "CYPRESS_CACHE_FOLDER": "Cypress",
    "POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs",
    "HF_HOME": "huggingface",
    "TORCH_HOME": "torch",
}
"""What the user has installed in their cache folder is still found there, read-only."""
GO_PROXY = "https://proxy.golang.org,direct"


class Caches:
    def __init__(self, project: Path, home: Path, env: Mapping[str, str]) -> None:
        self._project, self._home, self._env = project, home, env
        self._users = self._place("XDG_CACHE_HOME", ".cache")
        name = f"{project.name[:40]}-{sha256(os.fsencode(project)).hexdigest()[:12]}"
        self.folder = f"{os.path.realpath(self._users)}/reins/sandbox/{name}"

    def provide(self, fallback: str) -> None:
        """Make the folder. Where that cannot be done, `fallback` serves for this session. This blocks."""
        if not os.path.lexists(self.folder):
            with suppress(OSError):
                self._create()
        if not os.path.isdir(self.folder) or os.path.realpath(self.folder) != self.folder:
            self.folder = fallback
            os.makedirs(fallback, exist_ok=True)

    def variables(self, command: str) -> dict[str, str]:
        found = {name: f"{self.folder}/{place}" for name, place in OWN.items()}
        found |= {name: f"{self.folder}/{name.lower()}" for name in MOVED_IF_SET if name in self._env}
        for name, place in INSTALLED.items():
            if name not in self._env and (self._users / place).is_dir():
                found[name] = str(self._users / place)
        found["UV_LINK_MODE"] = "copy"  # No hard link crosses from one mount to another, and uv would warn of it.
        if (modules := self._place("GOMODCACHE", self._place("GOPATH", "go") / "pkg/mod") / "cache/download").is_dir():
            found["GOPROXY"] = f"{modules.as_uri()},{self._go_proxy()}"
        if "pnpm" in command or ((self._project / "pnpm-lock.yaml").exists() and not re.search(r"\bnp[mx]\b", command)):
            # Not always, because npm warns of a key that it does not know.
            store = next(iter(self.replaced()), f"{self.folder}/pnpm/store")
            found |= dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), store)
        return found

    def replaced(self) -> dict[str, str]:
        """pnpm wants to reinstall everything when its store has moved, so ours appears at the path of the user's."""
        users = self._place("PNPM_HOME", self._place("XDG_DATA_HOME", ".local/share") / "pnpm") / "store"
        ours = f"{self.folder}/pnpm/store"
        is_usable = os.uname().sysname == "Linux" and users.is_dir() and os.path.isdir(ours)
        return {os.path.realpath(users): ours} if is_usable and os.path.realpath(ours) == ours else {}

    def _create(self) -> None:
        """It is filled before any command can write to it, and never again from outside."""
        os.makedirs(os.path.dirname(self.folder), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(self.folder)) as staging:
            new, cargo = Path(staging, "new"), self._place("CARGO_HOME", ".cargo")
            for name in ("pnpm/store", "cargo", "xdg", "state"):
                (new / name).mkdir(parents=True)
            for name in ("config.toml", "config"):
                (new / "cargo" / name).symlink_to(cargo / name)
            if (self._project / "Cargo.toml").exists():  # Crates that the user has need no second download.
                with suppress(OSError):
                    shutil.copytree(cargo / "registry/cache", new / "cargo/registry/cache", copy_function=os.symlink)
                    shutil.copytree(cargo / "registry/index", new / "cargo/registry/index")
            new.chmod(0o700)
            new.rename(self.folder)

    def _go_proxy(self) -> str:
        saved = None
        with suppress(OSError):
            text = (self._place("XDG_CONFIG_HOME", ".config") / "go/env").read_text(errors="replace")
            saved = re.search(r"(?m)^GOPROXY=(\S+)", text)
        return self._env.get("GOPROXY") or (saved[1] if saved else GO_PROXY)

    def _place(self, variable: str, usual: Path | str) -> Path:
        return self._home / (self._env.get(variable) or usual)
