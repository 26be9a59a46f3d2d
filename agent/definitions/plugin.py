"""One plugin, and where its parts are. A faulty part is reported, and the others still load."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from agent import UserError
from agent.core.hooks import DeclaredHooks, HookOrigin
from agent.definitions import skill_files
from agent.definitions.front_matter import Document, read_markdown
from agent.definitions.variables import fill_deep
from agent.settings.files import read_json
from tools.text import Json, as_list

MANIFEST = ".claude-plugin/plugin.json"
USUAL_FOLDERS = {"commands": "commands", "agents": "agents", "workflows": "workflows", "outputStyles": "output-styles"}
"""A manifest that has the key replaces the folder."""

_META = r"export\s+const\s+meta\s*=\s*(?=\{)"
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`"""
_TOKEN = rf"""(?s)(?:\bname|"name"|'name')\s*:\s*(?P<name>{_STRING})|{_STRING}|//[^\n]*|/\*.*?\*/|[{{}}]"""


class Plugin(Struct):
    name: str
    root: Path
    manifest: Json
    variables: dict[str, str]
    """For substitution, and for the environment of the plugin's programs."""
    warn: Callable[[str], None]
    brings_servers: bool = True
    """False where a client connects the plugin's MCP servers itself."""
    picks_skills: bool = False
    """The skills that the manifest lists are all that it has."""
    is_forced: bool = False
    """Managed settings enable it."""

    def skill_folders(self) -> list[Path]:
        """Each holds skills, or is one itself."""
        listed = self._paths("skills")
        if self.picks_skills and listed and self.root not in listed:
            return listed
        found = list(dict.fromkeys([self.root / "skills", *listed]))
        return found if any(map(os.path.isdir, found)) else [self.root]

    def skills_in(self, folder: Path) -> Iterator[tuple[str, str]]:
        """The name and file of each skill in one of `skill_folders`."""
        if os.path.exists(file := folder / "SKILL.md"):
            yield self.name if folder == self.root else folder.name, str(file)  # The root may be named by a version.
        elif folder != self.root:
            yield from skill_files(folder)

    def skill_name(self, usual: str, path: Path, document: Document) -> str:
        """A plugin that is one skill may name it."""
        name = document.text("name", usual) if path == self.root / "SKILL.md" else usual
        return f"{self.name}:{'-'.join(name.split())}"

    def command_paths(self) -> list[Path]:
        """Files, and folders of them."""
        return self._paths("commands")

    def output_style_paths(self) -> list[Path]:
        return self._paths("outputStyles")

    def agent_files(self) -> list[Path]:
        return _files(self._paths("agents"), ".md")

    def workflows(self) -> dict[str, Path]:
        """By their full names."""
        return {f"{self.name}:{_meta_name(path)}": path for path in _files(self._paths("workflows"), ".js")}

    def hooks(self) -> Iterator[DeclaredHooks]:
        for path, declared in self._objects("hooks", "hooks/hooks.json"):
            events = declared.get("hooks", {key: value for key, value in declared.items() if key != "description"})
            yield DeclaredHooks(events, HookOrigin("plugin", str(path), self.variables, self.is_forced))

    def mcp_servers(self) -> dict[str, Json]:
        """By the plugin's own names for them. Variables other than the plugin's are still to be expanded."""
        return self._servers("mcpServers", ".mcp.json") if self.brings_servers else {}

    def lsp_servers(self) -> dict[str, Json]:
        return self._servers("lspServers", ".lsp.json")

    def monitors(self) -> list[Json]:
        """Their commands are shell code: give them to `fill_for_shell`, and run them with `variables`."""
        experimental = self.manifest.get("experimental")
        declared = self.manifest.get("monitors") or (
            experimental.get("monitors") if isinstance(experimental, dict) else None
        )
        if not isinstance(declared, list):
            path = self._path("monitors", declared) if declared else self.root / "monitors/monitors.json"
            declared = self._read(_read_list, path) if path else None
        return [monitor for monitor in declared or () if isinstance(monitor, dict)]

    def settings(self) -> Json:
        """Its `settings.json`, of which only `agent` has a meaning."""
        return self._read(read_json, self.root / "settings.json") or {}

    def _servers(self, key: str, usual: str) -> dict[str, Json]:
        servers = {}
        for path, declared in self._objects(key, usual):
            entries = declared.get(key, declared)
            for name, entry in entries.items() if isinstance(entries, dict) else [(key, entries)]:
                if isinstance(entry, dict):
                    servers[name] = fill_deep(entry, self.variables)
                elif name != "$schema":
                    self.warn(f"{path}: skipped {name}, which must be an object.")
        return servers

    def _objects(self, key: str, usual: str) -> Iterator[tuple[Path, Json]]:
        """What the usual file holds, and what the manifest names or spells out."""
        entries = as_list(self.manifest.get(key))
        paths = [self.root / usual, *(self._path(key, entry) for entry in entries if not isinstance(entry, dict))]
        for path in dict.fromkeys(filter(None, paths)):
            if declared := self._read(read_json, path):
                yield path, declared
        yield from ((self.root / MANIFEST, entry) for entry in entries if isinstance(entry, dict))

    def _read(self, read: Callable[[Path], Any], path: Path) -> Any:
        try:
            return read(path)
        except UserError as error:
            self.warn(f"Skipped a part of the plugin {self.name}: {error}")
            return None

    def _paths(self, key: str) -> list[Path]:
        if key in USUAL_FOLDERS and self.manifest.get(key) is None:
            return [self.root / USUAL_FOLDERS[key]]
        return list(
            dict.fromkeys(path for entry in as_list(self.manifest.get(key)) if (path := self._path(key, entry)))
        )

    def _path(self, key: str, entry: Any) -> Path | None:
        path = Path(os.path.normpath(self.root / entry.replace("\\", "/"))) if isinstance(entry, str) else None
        if path and path.is_relative_to(self.root) and os.path.exists(path):
            return path
        self.warn(f"{self.root / MANIFEST}: skipped {entry!r} in {key}: it is no file or folder inside the plugin.")
        return None


def _files(paths: list[Path], suffix: str) -> list[Path]:
    found = (file for path in paths for file in (sorted(path.rglob("*")) if os.path.isdir(path) else [path]))
    return [file for file in found if file.suffix.lower() == suffix and os.path.isfile(file)]


def _read_list(path: Path) -> list[Any]:
    try:
        return msgspec.json.decode(read_markdown(path), type=list) if os.path.lexists(path) else []
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None


def _meta_name(path: Path) -> str:
    """The script's `meta.name`, found without starting the engine, or else the name of its file."""
    try:
        _, *after = re.split(_META, read_markdown(path), maxsplit=1)
    except UserError:  # Running it names the cause.
        return path.stem
    depth = 0
    for token in re.finditer(_TOKEN, "".join(after)):
        if not (depth := depth + (token[0] == "{") - (token[0] == "}")):
            break
        if depth == 1 and token["name"] and re.fullmatch(r"[\w .-]+", name := token["name"][1:-1].strip()):
            return "-".join(name.split())
    return path.stem
