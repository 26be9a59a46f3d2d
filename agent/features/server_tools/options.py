"""The setting `serverTools`: the API's own option fields, checked before any request is made."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agent import UserError

Count = Annotated[int, Meta(ge=1)]
Caller = Literal["direct", "code_execution_20250825", "code_execution_20260120", "code_execution_20260521"]

VERSIONS = {
    "web_search": ("20250305", "20260209", "20260318"),
    "web_fetch": ("20250910", "20260209", "20260309", "20260318"),
    "code_execution": ("20250522", "20250825", "20260120", "20260521"),
    "advisor": ("20260301",),
}
"""Oldest first."""


class Fields(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt `blocked_domains` must not pass unseen."""


class Location(Fields):
    type: Literal["approximate"] | None = None
    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


class Citations(Fields):
    enabled: bool


class Caching(Fields):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] | None = None


class ToolOptions(Fields):
    type: str | None = None
    """Pins a version."""
    allowed_callers: list[Caller] | None = None
    strict: bool | None = None


class WebOptions(ToolOptions):
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    max_uses: Count | None = None
    response_inclusion: Literal["full", "excluded"] | None = None


class SearchOptions(WebOptions):
    user_location: Location | None = None


class FetchOptions(WebOptions):
    citations: Citations | None = None
    max_content_tokens: Count | None = None
    url_sources: dict[str, Any] | None = None
    use_cache: bool | None = None


class AdvisorOptions(ToolOptions):
    model: str | None = None
    caching: Caching | None = None
    max_tokens: Count | None = None
    max_uses: Count | None = None


class McpToolOptions(Fields):
    enabled: bool | None = None


class McpServer(Fields):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$")]
    url: Annotated[str, Meta(pattern=r"^https://\S+$")]
    type: Literal["url"] = "url"
    authorization_token: str | None = None
    default_config: McpToolOptions | None = None
    configs: dict[str, McpToolOptions] = {}


class ServerTools(Fields):
    """`true` stands for `{}`, and `false` turns off what a lower scope turned on."""

    web_search: SearchOptions | bool | None = None
    web_fetch: FetchOptions | bool | None = None
    code_execution: ToolOptions | bool | None = None
    advisor: AdvisorOptions | bool | None = None
    mcp_servers: list[McpServer] | bool | None = None


def check_domains(allowed: list[str] | None, blocked: list[str] | None, *, where: str = "", paths: bool) -> None:
    """`where` goes before a list's name in the message."""
    if allowed is not None and blocked:
        raise UserError(f"{where}allowed_domains and blocked_domains cannot both be given")
    if allowed == []:
        raise UserError(f"{where}allowed_domains is empty; name a domain, or leave the list out")
    for entry in allowed or blocked or ():
        if fault := _fault_in(entry, paths):
            raise UserError(f"{where}{'allowed' if allowed else 'blocked'}_domains: {entry!a} {fault}")


def _fault_in(entry: str, paths: bool) -> str:
    host, slash, _ = entry.partition("/")
    if "://" in entry:
        return "has a scheme; give the domain alone, as in example.com"
    if "*" in host:
        return "has a * in its host; a domain covers its subdomains without one"
    if not entry.isascii():
        return "is not ASCII, so it may only look like the domain you mean; give such a name in its xn-- form"
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host) or not re.fullmatch(r"[!-~]+", entry):
        return "is not a domain name"
    if slash and not paths:
        return "has a path, and so would never match: web fetch compares domains only"
    return ""
