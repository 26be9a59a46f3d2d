"""The `sandbox` key of the settings. This module is light enough to import at start-up."""

from __future__ import annotations

from msgspec import Struct, field


class Filesystem(Struct, rename="camel", frozen=True):
    allow_write: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    deny_read: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()


class Network(Struct, rename="camel", frozen=True):
    allowed_domains: tuple[str, ...] = ()
    denied_domains: tuple[str, ...] = ()
    allow_managed_domains_only: bool = False
    strict_allowlist: bool = False
    allow_all_unix_sockets: bool = False
    allow_local_binding: bool = False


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
