"""Bringing a source onto this machine. None of its code is run."""

from __future__ import annotations

import asyncio
import hashlib
import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from agent import UserError
from agent.features.plugins.files import MOST_BYTES, Budget, inside
from agent.features.plugins.sources import Source, scheme_and_host
from tools.git import SECONDS, Git, GitFailed
from tools.http import follow_redirects, redirect_of, request
from tools.shell.process import run
from tools.variables import find_program, system_program, with_own_path

NPM_LOCKS = ("npm-shrinkwrap.json", "package-lock.json")


async def fetch_plugin(source: Source, into: Path, env: Mapping[str, str], *, from_local: bool) -> Path:
    """Fill an empty folder, and give the plugin's root in it. `from_local` says that its marketplace is the user's."""
    for address in filter(None, (source.address, source.registry)):
        if not from_local and scheme_and_host(address)[0] not in ("https", "ssh"):
            raise UserError(f"A marketplace from elsewhere may name only https and ssh addresses, not {address}.")
    if source.kind == "npm":
        return await _fetch_package(source, into, env)
    if source.kind == "archive":
        data = await download(source.url, env)
        if source.sha256 and (digest := hashlib.sha256(data).hexdigest()) != source.sha256.lower():
            raise UserError(f"{source.url} is not the file that the marketplace pins: its SHA-256 is {digest}.")
        return _unpack(data, into)
    if not source.address:
        raise UserError(f"A plugin cannot have a source of the kind {source.kind}.")
    await clone(source, into, env, only=os.path.relpath(inside(into, source.path), into))
    return inside(into, source.path)


async def clone(source: Source, into: Path, env: Mapping[str, str], only: str = ".") -> None:
    """One commit, without its submodules. With `only`, just that folder of a large repository."""
    if not system_program("git", env):
        raise UserError(f"Fetching {source} needs git, which is not installed.")
    git = Git({**env, "GIT_TERMINAL_PROMPT": "0"})
    await git.run(into, "init", "--quiet", "--template=")
    await git.run(into, "remote", "add", "--", "origin", source.address)
    fetch = ["fetch", "--quiet", "--no-tags"]
    if only != ".":
        await git.run(into, "sparse-checkout", "set", "--cone", "--", only)
        fetch.append("--filter=blob:none")
    try:
        await git.run(into, *fetch, "--depth=1", "--", "origin", source.sha or source.ref or "HEAD")
    except GitFailed as error:  # Some servers give out neither a commit by its number nor a short history.
        if not (source.sha or "shallow" in str(error)):
            raise
        await git.run(into, *fetch, "--", "origin", source.ref or "HEAD")
    await git.run(into, "checkout", "--quiet", "--detach", f"{source.sha or 'FETCH_HEAD'}^{{commit}}")


async def download(url: str, env: Mapping[str, str]) -> bytes:
    async def get(hop: str) -> tuple[tuple[int, bytes], str]:
        async with asyncio.timeout(SECONDS):
            status, headers, data = await request("GET", hop, env, MOST_BYTES + 1)
        after = redirect_of(hop, status, headers)
        if after and scheme_and_host(after)[0] != "https" and scheme_and_host(after) != scheme_and_host(hop):
            raise UserError(f"{hop} leads to {after}, which is not an https address.")
        return (status, data), after

    try:
        status, data = await follow_redirects(url, get)
    except OSError as error:
        raise UserError(f"Cannot fetch {url}: {str(error) or 'it took too long'}.") from None
    if status != 200:
        raise UserError(f"Cannot fetch {url}: the server answered {status}.")
    Budget().spend(len(data))
    return data


def needs_packages(root: Path) -> bool:
    return (root / "package.json").is_file() and any((root / lock).is_file() for lock in NPM_LOCKS)


async def install_packages(root: Path, env: Mapping[str, str]) -> None:
    """Only once the user has agreed, as npm heeds the plugin's own `.npmrc`."""
    await _npm(root, env, "ci", "--no-audit", "--no-fund")


async def _fetch_package(source: Source, into: Path, env: Mapping[str, str]) -> Path:
    registry = [f"--registry={source.registry}"] if source.registry else []
    await _npm(into, env, "pack", f"--prefix={into}", *registry, "--", f"{source.package}@{source.version or 'latest'}")
    if not (packed := next(into.glob("*.tgz"), None)):
        raise UserError(f"npm gave no archive for {source.package}.")
    return _unpack(packed.read_bytes(), into / "unpacked")


async def _npm(folder: Path, env: Mapping[str, str], action: str, *arguments: str) -> None:
    if not (program := find_program("npm", env)):
        raise UserError("This plugin needs npm, which is not installed.")
    argv = [program, action, "--ignore-scripts", *arguments]
    done = await run(argv, cwd=folder, env=with_own_path(env), timeout=SECONDS)
    if done.status != 0:
        raise UserError(f"npm {action} failed: {done.stderr.decode(errors='replace').strip()[-1000:]}")


def _unpack(data: bytes, into: Path) -> Path:
    """The plain files of a zip or tar archive. Gives its one top folder, if that is all it has."""
    budget = Budget()

    def place(name: str, size: int) -> Path:
        budget.spend(size)
        (path := inside(into, name)).parent.mkdir(parents=True, exist_ok=True)
        return path

    into.mkdir(exist_ok=True)
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                for item in archive.infolist():
                    if not (item.is_dir() or item.filename.startswith("__MACOSX/")):
                        (path := place(item.filename, item.file_size)).write_bytes(archive.read(item))
                        path.chmod(0o644 | item.external_attr >> 16 & 0o111)
        else:
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                for member in tar:
                    if member.isfile() and (file := tar.extractfile(member)):
                        (path := place(member.name, member.size)).write_bytes(file.read())
                        path.chmod(0o644 | member.mode & 0o111)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"The archive cannot be unpacked: {error}") from None
    tops = list(into.iterdir())
    is_wrapped = len(tops) == 1 and tops[0].is_dir() and tops[0].name not in (".claude-plugin", "skills", "commands")
    return tops[0] if is_wrapped else into
