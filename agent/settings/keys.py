"""The keys that Reins knows, and which of them a project may set before it is trusted."""

from __future__ import annotations

from typing import Any

NOTES = "permissionNotes"

# A key maps to the type that it may have, to the one value that tightens, or to a table for the object under it.
# What is missing here needs trust, so a new key is safe before anyone has thought about it.
HARMLESS: dict[str, Any] = {
    "$schema": str,
    "alwaysThinkingEnabled": bool,
    "autoCompactEnabled": bool,
    "autoCompactWindow": int | str,
    "autoMemoryEnabled": False,
    "deniedMcpServers": list,
    "disabledMcpjsonServers": list,
    "disableSkillShellExecution": True,
    "editorMode": str,
    "effortLevel": str,
    "enableAllProjectMcpServers": False,
    "fallbackModel": str | list,
    "model": str,
    "outputStyle": str,
    "permissions": {"ask": list, "deny": list, "disableBypassPermissionsMode": str | bool},
    "preferredNotifChannel": str,
    "sandbox": {
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
        "credentials": {"envVars": list, "files": list},
        "enabled": True,
        "failIfUnavailable": True,
        "filesystem": {"denyRead": list, "denyWrite": list},
        "network": {"deniedDomains": list},
    },
    "undo": True,
    "zeroDataRetention": True,
    NOTES: dict,
}

KNOWN = {
    *HARMLESS,
    "advisorModel",
    "agent",
    "allowedHttpHookUrls",
    "allowedMcpServers",
    "allowManagedHooksOnly",
    "allowManagedPermissionRulesOnly",
    "apiKeyHelper",
    "claudeMdExcludes",
    "cleanupPeriodDays",
    "defaultShell",
    "disableAllHooks",
    "enabledMcpjsonServers",
    "enabledPlugins",
    "env",
    "hooks",
    "httpHookAllowedEnvVars",
    "lspServers",
    "modelOverrides",
    "notificationWebhook",
    "pluginConfigs",
    "serverTools",
    "statusLine",
    "transport",
    "worktree",
}

KNOWN_PERMISSIONS = {*HARMLESS["permissions"], "additionalDirectories", "allow", "defaultMode"}

# Each entry describes one program. Mixing the arguments of two scopes would describe neither.
WHOLE_ENTRIES = {"lspServers"}
