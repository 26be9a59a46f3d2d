"""Claude Code's commands and flags that have no counterpart here. Each is refused by name, and is never a prompt."""

from __future__ import annotations

_INSTALL = "Use the tool that installed Reins, as in `uv tool upgrade reins-agent` or `pipx upgrade reins-agent`."
_BACKGROUND = "No session runs without a terminal. `reins --resume` lists sessions, and /agents lists subagents."
_HOSTED = "That is a service of claude.ai, and Reins runs only on this machine."
_CHANNELS = "MCP servers cannot push messages into a session."

COMMANDS = {
    **dict.fromkeys(("update", "upgrade", "install", "migrate-installer"), _INSTALL),
    **dict.fromkeys(("agents", "attach", "daemon", "kill", "logs", "respawn", "rm", "stop"), _BACKGROUND),
    **dict.fromkeys(("remote-control", "rc", "self-hosted-runner"), _HOSTED),
    **dict.fromkeys(("project", "purge"), "A project's sessions are in its folder under ~/.reins/projects."),
    "accept-program": "Reins keeps no list of accepted programs. `reins doctor` checks those that it needs.",
    "auto-mode": "Auto mode has no classifier to set up. `reins permissions list` shows the rules.",
    "config": "Use /config in a conversation, or edit ~/.reins/settings.json.",
    "gateway": "Reins runs no gateway. To use one, set ANTHROPIC_BASE_URL.",
    "import": "Claude Code's settings and AGENTS.md are read where they are.",
    "setup-token": "A claude.ai subscription cannot be used. `reins auth login` stores an API key.",
    "ultrareview": "For a review on this machine, run `reins -p /review`.",
}

FLAGS = {
    **dict.fromkeys(("--bg", "--background", "--exec"), _BACKGROUND),
    **dict.fromkeys(("--cloud", "--remote", "--environment", "--ref", "--teleport", "--desktop"), _HOSTED),
    **dict.fromkeys(("--remote-control", "--rc", "--remote-control-session-name-prefix"), _HOSTED),
    **dict.fromkeys(("--channels", "--dangerously-load-development-channels"), _CHANNELS),
    "--append-subagent-system-prompt": "Put the text in CLAUDE.md or in the agent's own prompt.",
    "--await-claim": "A session is opened in its own folder, so use the client's startup() in place of prewarm().",
    "--ax-screen-reader": "There is no such display. `reins -p` prints plain text.",
    "--brief": "There is no SendUserMessage tool.",
    "--chrome": "Add an MCP server that drives a browser.",
    "--enable-auto-mode": "Give --permission-mode auto.",
    "--file": "Download the file, and name it in the prompt as @path.",
    "--from-pr": "Sessions are not linked to pull requests. `reins --resume` searches them by branch and text.",
    "--ide": "An editor starts Reins itself, with `reins acp`.",
    "--plugin-url": "Unpack the plugin, and give --plugin-dir.",
    "--restricted": "Give --tools and --setting-sources to narrow a run.",
    "--tmux": "Start tmux first, and run `reins --worktree` in it.",
}
