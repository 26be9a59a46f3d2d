"""The settings files of each scope, and how their values merge."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agent import UserError
from agent.settings.files import line_of
from agent.settings.places import LOCAL_FILE, PROJECT_FILE, Places
from tools.text import Json

NOTES = "permissionNotes"

# A key maps to the type that it may have, to the one value that tightens, or to a table for the object under it.
# What is missing here needs trust, so a new key is safe before anyone has thought about it.
BEFORE_TRUST: dict[str, Any] = {
    "$schema": str,
    "alwaysThinkingEnabled": bool,
    "autoCompactEnabled": bool,
    "autoCompactWindow": int | str,
    "autoMemoryEnabled": False,
    "deniedMcpServers": list,
    "disableArtifact": True,
    "disableAutoMode": str,
    "disableBundledSkills": True,
    "disabledMcpjsonServers": list,
    "disableSkillShellExecution": True,
    "disableWorkflows": True,
    "editorMode": str,
    "effortLevel": str,
    "enableAllProjectMcpServers": False,
    "enableArtifact": False,
    "enableWorkflows": False,
    "fallbackModel": str | list,
    "includeGitInstructions": bool,
    "keepCacheWarm": False,
    "model": str,
    "outputStyle": str,
    "permissions": {"ask": list, "deny": list, "disableAutoMode": str, "disableBypassPermissionsMode": str | bool},
    "preferredNotifChannel": str,
    "sandbox": {
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
        "credentials": {"envVars": list, "files": list},
        "enabled": True,
        "failIfUnavailable": True,
        "filesystem": {"denyRead": list, "denyWrite": list},
        "network": {"deniedDomains": list, "strictAllowlist": True},
    },
    "shortenRepeats": False,
    "syntaxHighlightingDisabled": bool,
    "terminalTitleFromRename": bool,
    "theme": str,
    "undo": True,
    "verbose": bool,
    "viewMode": str,
    "zeroDataRetention": True,
    NOTES: dict,
}

KNOWN = {
    *BEFORE_TRUST,
    "advisorModel",
    "agent",
    "allowedHttpHookUrls",
    "allowedMcpServers",
    "allowManagedHooksOnly",
    "allowManagedMcpServersOnly",
    "allowManagedPermissionRulesOnly",
    "apiKeyHelper",
    "autoMemoryDirectory",
    "availableModels",
    "awsAuthRefresh",
    "awsCredentialExport",
    "blockedMarketplaces",
    "claudeMd",
    "claudeMdExcludes",
    "cleanupPeriodDays",
    "defaultShell",
    "disableAllHooks",
    "disableSideloadFlags",
    "enabledMcpjsonServers",
    "enabledPlugins",
    "enforceAvailableModels",
    "env",
    "extraKnownMarketplaces",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "forceRemoteSettingsRefresh",
    "gcpAuthRefresh",
    "hooks",
    "httpHookAllowedEnvVars",
    "lspServers",
    "modelOverrides",
    "notificationWebhook",
    "pluginConfigs",
    "pluginTrustMessage",
    "policyHelper",
    "providers",
    "requiredMaximumVersion",
    "requiredMinimumVersion",
    "serverTools",
    "skillOverrides",
    "statusLine",
    "strictKnownMarketplaces",
    "strictPluginOnlyCustomization",
    "transport",
    "worktree",
}

KNOWN_PERMISSIONS = {*BEFORE_TRUST["permissions"], "additionalDirectories", "allow", "defaultMode"}

ALIASES = {"additionalMarketplaces": "extraKnownMarketplaces", "allowedMarketplaces": "strictKnownMarketplaces"}

# Each entry describes one program or server. Mixing two scopes would describe neither, and could misdirect a key.
WHOLE_ENTRIES = {"lspServers", "providers"}

# With the switch on in managed settings, only their entries of the list count.
SANDBOX_LOCKS = {
    "network": ("allowManagedDomainsOnly", "allowedDomains"),
    "filesystem": ("allowManagedReadPathsOnly", "allowRead"),
}

Scope = Literal["managed", "flag", "local", "project", "user"]


class Layer(Struct):
    scope: Scope
    path: Path | None
    """None for JSON given on the command line."""
    data: Json
    """What applies."""
    held_back: Json = {}
    """What would apply too if the project were trusted."""

    def __post_init__(self) -> None:
        if not self.data.keys().isdisjoint(ALIASES):  # In one file, the usual spelling wins.
            renamed = {ALIASES[key]: value for key, value in self.data.items() if key in ALIASES}
            self.data = renamed | {key: value for key, value in self.data.items() if key not in ALIASES}

    @property
    def permissions(self) -> Json:
        return self.data.get("permissions") or {}

    def where(self, text: str) -> str:
        """The file and line of a key or string, to start a message with."""
        line = line_of(self.path, text)
        return f"{self.path}:{line}" if line else str(self.path or "--settings")

    def read(self, key: str, kind: Any) -> Any:
        """The value of `key`, or of `outer.inner`, checked against a type. None if it is not set."""
        outer, _, inner = key.rpartition(".")
        value = (self.read(outer, dict) or {} if outer else self.data).get(inner)
        try:
            return None if value is None else msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise UserError(f"{self.where(inner)}: invalid {key}: {str(error).replace('`$', f'`{key}')}") from None


def settings_files(places: Places, sources: Collection[str]) -> list[tuple[Scope, Path]]:
    """The files below the flags that may hold settings, lowest first, whether they exist or not."""
    scopes: dict[Scope, list[Path]] = {
        "user": [places.claude / "settings.json", places.state / "settings.json"],
        "project": [folder / PROJECT_FILE for folder in places.project_folders],
        "local": [folder / LOCAL_FILE for folder in (places.project, *places.project_folders)],
    }
    found: dict[Path, Scope] = {}
    for scope, paths in scopes.items():
        for path in paths if scope in sources else ():
            found.setdefault(path, scope)  # In the home folder, the project's file is the user's.
    return [(scope, path) for path, scope in found.items()]


def managed_files(places: Places) -> list[Path]:
    folder = places.managed / "managed-settings.d"
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        names = []
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from None
    drop_ins = [folder / name for name in names if name.lower().endswith(".json") and not name.startswith(".")]
    return [places.managed / "managed-settings.json", *drop_ins]


def managed_layers(layers: list[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.scope == "managed"]


def merged_value(layers: list[Layer], key: str) -> Any:
    """The value that the layers together give a key, or None."""
    outer, _, inner = key.rpartition(".")
    if outer:
        parent = merged_value(layers, outer)
        return parent.get(inner) if isinstance(parent, dict) else None
    merged: Any = None
    for value in (layer.data.get(key) for layer in layers):
        whole = key in WHOLE_ENTRIES and isinstance(merged, dict) and isinstance(value, dict)
        merged = merged | value if whole else merge(merged, value)
    if key == "sandbox" and isinstance(merged, dict):
        managed = managed_layers(layers)
        for part, (lock, name) in SANDBOX_LOCKS.items():
            if any(layer.read(f"sandbox.{part}.{lock}", bool) for layer in managed):
                lists = (layer.read(f"sandbox.{part}.{name}", list[str]) or [] for layer in managed)
                merged = merged | {part: merged[part] | {name: [item for some in lists for item in some]}}
    return merged


def merge(lower: Any, higher: Any) -> Any:
    """Objects merge, lists unite, and otherwise the higher value wins. Null says nothing."""
    if isinstance(lower, dict) and isinstance(higher, dict):
        return lower | {key: merge(lower.get(key), value) for key, value in higher.items()}
    if isinstance(lower, list) and isinstance(higher, list):
        return list({repr(item): item for item in lower + higher}.values())
    return lower if higher is None else higher
