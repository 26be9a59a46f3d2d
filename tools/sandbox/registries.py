"""The hosts that a project's package managers download from, so that one answer can allow them all."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import filter as matching
from pathlib import Path

from permissions.domains import LOOPBACK, host_of

# The files that show a package manager, and its hosts.
ECOSYSTEMS = {
    "package.json": ("registry.npmjs.org",),
    "yarn.lock": ("registry.yarnpkg.com", "repo.yarnpkg.com"),
    "deno.json* jsr.json": ("jsr.io", "npm.jsr.io"),
    "pyproject.toml setup.py requirements*.txt Pipfile": ("pypi.org", "files.pythonhosted.org"),
    "environment.y*ml pixi.toml": ("conda.anaconda.org", "repo.anaconda.com"),
    "Cargo.toml": ("index.crates.io", "static.crates.io"),
    "go.mod": ("proxy.golang.org", "sum.golang.org"),
    "Gemfile": ("rubygems.org", "index.rubygems.org"),
    "pom.xml build.gradle*": ("repo.maven.apache.org", "repo1.maven.org"),
    "build.gradle* settings.gradle*": ("plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"),
    "composer.json": ("repo.packagist.org",),
    "*.csproj *.fsproj *.sln": ("api.nuget.org",),
    "mix.exs": ("repo.hex.pm", "builds.hex.pm"),
    "pubspec.yaml": ("pub.dev",),
}
MIRROR_VARIABLES = (
    "NPM_CONFIG_REGISTRY", "YARN_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL",
    "UV_DEFAULT_INDEX", "GOPROXY",
)  # fmt: skip
MOST_FOLDERS = 200
MOST_BYTES = 65536


def registries_with(host: str, root: Path, env: Mapping[str, str]) -> list[str]:
    """The project's registries together with `host`. Empty unless `host` is a registry too."""
    names = _names_near_top(root)
    found = _mirrors(root, env)
    for patterns, hosts in ECOSYSTEMS.items():
        if host in hosts or any(matching(names, pattern) for pattern in patterns.split()):
            found += hosts
    return list(dict.fromkeys([host, *found])) if host in found else []


def _names_near_top(root: Path) -> list[str]:
    """One level down counts too, for a project with a `frontend` and a `backend`."""
    names = _listing(root)
    return names + [inner for name in sorted(names)[:MOST_FOLDERS] for inner in _listing(root / name)]


def _listing(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _mirrors(root: Path, env: Mapping[str, str]) -> list[str]:
    settings = [value for name, value in env.items() if name.upper() in MIRROR_VARIABLES]
    for file in (root / ".npmrc", Path(env.get("HOME", root), ".npmrc")):
        settings += _npm_registries(file)
    hosts = map(host_of, re.findall(r"""https?://[^\s,|"']+""", " ".join(settings)))
    return [host for host in hosts if host and host not in LOOPBACK]


def _npm_registries(file: Path) -> Iterable[str]:
    if os.path.isfile(file):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as opened:
            return re.findall(r"(?m)^[ \t]*(?:@[\w.-]+:)?registry[ \t]*=(.*)", opened.read(MOST_BYTES))
    return []
