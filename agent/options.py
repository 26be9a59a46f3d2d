"""What a run is asked to do. Flags fill this in, and so can a program."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from agent.model.catalogue import Effort
from permissions import Rule

if TYPE_CHECKING:
    from tools.git_status import GitStatus

STREAM_ONLY = (
    "include_partial_messages",
    "replay_user_messages",
    "forward_subagent_text",
    "include_hook_events",
    "session_mirror",
)


class Options(Struct, kw_only=True):
    prompt: str | None = None
    cwd: Path | None = None
    environ: dict[str, str] | None = None
    """In place of the process's own environment."""
    git_status: GitStatus | None = None
    """Begun by the command, so that git works while the rest of Reins is imported."""

    print: bool = False
    output_format: Literal["text", "json", "stream-json"] = "text"
    input_format: Literal["text", "stream-json"] = "text"
    verbose: bool = False
    debug: str | None = None
    debug_file: str | None = None
    await_initialize: bool = False
    prompt_suggestions: bool = False
    include_partial_messages: bool = False
    include_hook_events: bool = False
    replay_user_messages: bool = False
    forward_subagent_text: bool = False
    session_mirror: bool = False
    json_schema: str | None = None

    model: str | None = None
    local: str | None = None
    fallback_model: str | None = None
    effort: Effort | None = None
    thinking: Literal["adaptive", "enabled", "disabled"] | None = None
    max_thinking_tokens: int | None = None
    thinking_display: Literal["summarized", "omitted"] = "summarized"
    autocompact: str | None = None
    betas: list[str] = []
    max_turns: int | None = None
    max_budget_usd: float | None = None
    task_budget: int | None = None
    server_tools: list[str] = []
    advisor: str | None = None

    system_prompt: str | None = None
    system_prompt_file: str | None = None
    append_system_prompt: str | None = None
    append_system_prompt_file: str | None = None
    system_prompt_snapshot: bool | None = None
    """Whether a resumed session keeps its stored prompt. None keeps it unless this run gives another."""
    plan_mode_instructions: str = ""

    tools: list[str] | None = None
    tool_aliases: dict[str, str] = {}
    """The tool that takes each call which the model makes by another name."""
    allowed_tools: list[str] = []
    disallowed_tools: list[str] = []
    permission_mode: str | None = None
    allow_bypass: bool = False
    permission_prompt_tool: str | None = None
    permission_prompts: Literal["host", "none"] = "host"
    add_dir: list[str] = []
    trust: bool | None = None
    inherited_rules: list[Rule] | None = None
    """Those of the session that made a routine. The settings can add restrictions to them, but no grant or folder."""

    continue_latest: bool = False
    resume: str | None = None
    """A session's id, title or file. "" asks the user to pick one."""
    session_id: str | None = None
    fork_session: bool = False
    resume_session_at: str | None = None
    resume_drops_turn: str | None = None
    persist: bool = True
    name: str | None = None
    worktree: str | None = None

    settings: str | None = None
    managed_settings: str | None = None
    setting_sources: list[str] | None = None
    project_config_root: str | None = None
    mcp_config: list[str] = []
    strict_mcp_config: bool = False
    client_servers: dict[str, Any] = {}
    """The MCP servers that a client runs itself, or has added since the start."""
    plugin_dir: list[str] = []
    plugin_dir_no_mcp: list[str] = []
    disable_slash_commands: bool = False
    agents: str | None = None
    agent: str | None = None
    bare: bool = False
    safe_mode: bool = False
    """It goes with `bare`, and keeps the built-in tools that this would drop. Status line and key bindings are off."""
    setup: Literal["init", "init-only", "maintenance"] | None = None
    """Which Setup hooks run first. With init-only, nothing follows the hooks."""

    @property
    def is_lone_prompt(self) -> bool:
        """The run gets one prompt, answers it and ends."""
        return self.print and self.input_format == "text"

    @property
    def is_minimal(self) -> bool:
        """Even what is built in is cut down."""
        return self.bare and not self.safe_mode

    def for_new_session(self, resume: str | None = None) -> Options:
        """The same run, after /clear or /resume."""
        unset: dict[str, Any] = dict.fromkeys(
            ("prompt", "session_id", "name", "resume_session_at", "resume_drops_turn", "git_status", "setup")
        )
        return replace(self, **unset, continue_latest=False, fork_session=False, resume=resume)
