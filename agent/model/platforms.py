"""The places where a model can be served, and what each of them lacks."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from agent.errors import UserError
from tools.variables import switch


class Platform(Struct, frozen=True):
    title: str
    lacks: tuple[str, ...] = ()
    """Server tools by name, "dynamic_filtering" and "batches"."""
    switch: str = ""
    """The variable that selects a cloud platform."""
    url_variable: str = "ANTHROPIC_BASE_URL"
    """The variable that puts a gateway in front of it."""

    @property
    def skip_auth(self) -> str:
        """The variable that leaves signing in to that gateway."""
        return self.switch.replace("USE", "SKIP") + "_AUTH"


_BEYOND_CLOUDS = ("advisor", "batches")
ANTHROPIC = Platform("the Claude API")
BEDROCK = Platform(
    "Amazon Bedrock",
    ("web_search", "web_fetch", "code_execution", "dynamic_filtering", *_BEYOND_CLOUDS),
    "CLAUDE_CODE_USE_BEDROCK",
    "ANTHROPIC_BEDROCK_BASE_URL",
)
MANTLE = Platform(
    "Amazon Bedrock (Mantle)", BEDROCK.lacks, "CLAUDE_CODE_USE_MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"
)
ANTHROPIC_AWS = Platform("Claude Platform on AWS", (), "CLAUDE_CODE_USE_ANTHROPIC_AWS", "ANTHROPIC_AWS_BASE_URL")
VERTEX = Platform(
    "Google Vertex AI",
    ("web_fetch", "code_execution", "dynamic_filtering", *_BEYOND_CLOUDS),
    "CLAUDE_CODE_USE_VERTEX",
    "ANTHROPIC_VERTEX_BASE_URL",
)
FOUNDRY = Platform("Microsoft Foundry", _BEYOND_CLOUDS, "CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL")
LOCAL = Platform("a local model", (*BEDROCK.lacks, "mcp_servers"))
CLOUDS = {platform.switch: platform for platform in (BEDROCK, MANTLE, ANTHROPIC_AWS, VERTEX, FOUNDRY)}
_NOT_PLATFORMS = ("CLAUDE_CODE_USE_NATIVE_FILE_SEARCH", "CLAUDE_CODE_USE_POWERSHELL_TOOL")


def chosen_platform(env: Mapping[str, str]) -> Platform:
    """A switch that is not known here may choose a platform too, so it never leads to the Claude API."""
    on = sorted(
        name for name in env if name.startswith("CLAUDE_CODE_USE_") and name not in _NOT_PLATFORMS and switch(env, name)
    )
    if unknown := [name for name in on if name not in CLOUDS]:
        raise UserError(f"{unknown[0]} is not supported, so nothing was sent. Unset it, or use {', '.join(CLOUDS)}")
    if len(on) > 1 and on != [BEDROCK.switch, MANTLE.switch]:  # Between those two, each model's id decides.
        raise UserError(f"{' and '.join(on)} are set at once; choose one")
    return CLOUDS[on[0]] if on else ANTHROPIC


def is_behind_gateway(platform: Platform, env: Mapping[str, str]) -> bool:
    return env.get(platform.url_variable, "").strip().rstrip("/") not in ("", "https://api.anthropic.com")
