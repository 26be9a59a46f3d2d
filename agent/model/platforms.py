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
    model_prefix: str = ""


_BEYOND_CLOUDS = ("advisor", "batches")
ANTHROPIC = Platform("the Claude API")
BEDROCK = Platform(
    "Amazon Bedrock",
    ("web_search", "web_fetch", "code_execution", "dynamic_filtering", *_BEYOND_CLOUDS),
    "CLAUDE_CODE_USE_BEDROCK",
    "global.anthropic.",
)
VERTEX = Platform(
    "Google Vertex AI", ("web_fetch", "code_execution", "dynamic_filtering", *_BEYOND_CLOUDS), "CLAUDE_CODE_USE_VERTEX"
)
FOUNDRY = Platform("Microsoft Foundry", _BEYOND_CLOUDS, "CLAUDE_CODE_USE_FOUNDRY")
LOCAL = Platform("a local model", (*BEDROCK.lacks, "mcp_servers"))


def chosen_platform(env: Mapping[str, str]) -> Platform:
    chosen = [platform for platform in (BEDROCK, VERTEX, FOUNDRY) if switch(env, platform.switch)]
    if len(chosen) > 1:
        raise UserError(f"{' and '.join(platform.switch for platform in chosen)} are set at once; choose one")
    return chosen[0] if chosen else ANTHROPIC
