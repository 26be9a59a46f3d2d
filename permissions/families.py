"""Every built-in tool, as rules see it. A new tool needs one line here."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

Family = Literal["bash", "powershell", "read", "edit", "web", "agent", "skill", "plain", "mcp"]


class ToolFacts(Struct, frozen=True):
    family: Family = "plain"
    """How to read the text in a rule's parentheses. A `plain` tool takes only `field:value`."""
    asks: bool = False
    """Whether a call needs approval when no rule speaks."""
    main: str = ""
    """The input field that the text in parentheses describes."""
    fields: str = ""
    """The other top-level scalar fields, which a restriction may name as `field:value`."""
    reads: str = ""
    """A field that names local files which the tool sends or runs."""


_SHELL_FIELDS = "timeout description run_in_background dangerouslyDisableSandbox"
_GREP_FIELDS = "pattern glob type output_mode -A -B -C context head_limit offset -n -i -o multiline"
_AGENT_FIELDS = "description prompt model effort run_in_background isolation name team_name mode"

TOOLS: dict[str, ToolFacts] = {
    "Agent": ToolFacts("agent", main="subagent_type", fields=_AGENT_FIELDS),
    "Artifact": ToolFacts(
        asks=True, fields="action file_path favicon title description label url force limit scope", reads="file_path"
    ),
    "AskUserQuestion": ToolFacts(),
    "Bash": ToolFacts("bash", True, "command", _SHELL_FIELDS),
    "CronCreate": ToolFacts(fields="cron prompt recurring durable"),
    "CronDelete": ToolFacts(fields="id"),
    "CronList": ToolFacts(),
    "Edit": ToolFacts("edit", True, "file_path", "old_string new_string replace_all"),
    "EnterPlanMode": ToolFacts(),
    "EnterWorktree": ToolFacts(fields="name path"),
    "ExitPlanMode": ToolFacts(asks=True),
    "ExitWorktree": ToolFacts(fields="action discard_changes"),
    "Glob": ToolFacts("read", main="path", fields="pattern"),
    "Grep": ToolFacts("read", main="path", fields=_GREP_FIELDS),
    "ListMcpResourcesTool": ToolFacts(fields="server"),
    "LSP": ToolFacts("read", main="filePath", fields="operation line character query"),
    "Monitor": ToolFacts("bash", True, "command", "description timeout_ms persistent"),
    "NotebookEdit": ToolFacts("edit", True, "notebook_path", "new_source cell_id cell_type edit_mode"),
    "PowerShell": ToolFacts("powershell", True, "command", _SHELL_FIELDS),
    "PushNotification": ToolFacts(fields="message status"),
    "Read": ToolFacts("read", main="file_path", fields="offset limit pages allow_large"),
    "ReadMcpResourceTool": ToolFacts(fields="server uri"),
    "RemoteTrigger": ToolFacts(fields="action trigger_id session_id cursor"),
    "ReportFindings": ToolFacts(fields="level"),
    "ScheduleWakeup": ToolFacts(fields="delaySeconds reason prompt noop stop"),
    "SendMessage": ToolFacts(fields="to message summary notify_when_idle"),
    "SendUserFile": ToolFacts(fields="caption status display", reads="files"),
    "ShareOnboardingGuide": ToolFacts(asks=True, fields="mode"),
    "Skill": ToolFacts("skill", True, "skill", "args"),
    "TaskCreate": ToolFacts(fields="subject description activeForm"),
    "TaskGet": ToolFacts(fields="taskId"),
    "TaskList": ToolFacts(),
    "TaskOutput": ToolFacts(fields="task_id block timeout"),
    "TaskStop": ToolFacts(fields="task_id shell_id"),
    "TaskUpdate": ToolFacts(fields="taskId subject description activeForm status owner"),
    "TodoWrite": ToolFacts(),
    "ToolSearch": ToolFacts(fields="query max_results"),
    "WaitForMcpServers": ToolFacts(),
    "WebFetch": ToolFacts("web", True, fields="url prompt offset"),
    "WebSearch": ToolFacts(asks=True, fields="query"),
    "Workflow": ToolFacts(asks=True, fields="script name scriptPath resumeFromRunId", reads="scriptPath"),
    "Write": ToolFacts("edit", True, "file_path", "content"),
}

# Names outside the main set that rules and calls still use.
OTHER_TOOLS: dict[str, ToolFacts] = {
    "ListAgents": ToolFacts(),
    "MultiEdit": ToolFacts("edit", True, "file_path"),
    "ReadMcpResourceDirTool": ToolFacts(fields="server uri"),
    "StructuredOutput": ToolFacts(),
}
FORMER_NAMES = {"Task": "Agent", "BashOutput": "TaskOutput", "KillShell": "TaskStop", "KillBash": "TaskStop"}

# Every other RemoteTrigger action starts or changes work that runs unattended, and always asks.
REMOTE_LOOKUPS = ("list", "get", "list_runs", "get_run_log")

_MCP = ToolFacts("mcp", asks=True)


def facts_of(tool: str) -> ToolFacts | None:
    """None for a name that is neither built in nor an MCP name."""
    if tool.startswith("mcp__"):
        return _MCP
    tool = FORMER_NAMES.get(tool, tool)
    return TOOLS.get(tool) or OTHER_TOOLS.get(tool)


def plain_mcp_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
