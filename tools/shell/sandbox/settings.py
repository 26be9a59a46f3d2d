"""The `sandbox` key of the settings. This module is light enough to import at start-up."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct, field

if TYPE_CHECKING:
    from tools.workspace import Workspace


class Filesystem(Struct, rename="camel", frozen=True):
    allow_write: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    deny_read: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()


class Network(Struct, rename="camel", frozen=True):
    allowed_domains: tuple[str, ...] = ()
    denied_domains: tuple[str, ...] = ()
    allow_managed_domains_only: bool = False
    allow_all_unix_sockets: bool = False


class SecretFile(Struct, frozen=True):
    path: str


class SecretVariable(Struct, frozen=True):
    name: str


class Credentials(Struct, rename="camel", frozen=True):
    files: tuple[SecretFile, ...] = ()
    env_vars: tuple[SecretVariable, ...] = ()


class SandboxSettings(Struct, rename="camel", frozen=True):
    enabled: bool = False
    fail_if_unavailable: bool = False
    auto_allow_bash_if_sandboxed: bool = True
    allow_unsandboxed_commands: bool = True
    enable_weaker_nested_sandbox: bool = False
    excluded_commands: tuple[str, ...] = ()
    filesystem: Filesystem = field(default_factory=Filesystem)
    network: Network = field(default_factory=Network)
    credentials: Credentials = field(default_factory=Credentials)


class SandboxSwitch:
    """Says whether a workspace wants the sandbox. It is asked before each command, as settings and mode can change."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.settings: Callable[[], SandboxSettings] = SandboxSettings
        self.undo_gap: Callable[[list[str]], Awaitable[str]] | None = None
        """Words for what undo has no copy of at or under these paths, apart from ignored files. Empty if nothing."""
        self._parent: SandboxSwitch | None = None

    def follow(self, parent: SandboxSwitch) -> None:
        """A subagent is confined whenever its parent is, whatever its own mode."""
        self._parent, self.settings, self.undo_gap = parent, parent.settings, parent.undo_gap

    @property
    def is_on(self) -> bool:
        inherited = self._parent is not None and self._parent.is_on
        return inherited or self._workspace.policy.mode == "auto" or self.settings().enabled
