"""Which marketplaces may be used: managed settings decide, and some names belong to Anthropic."""

from __future__ import annotations

import re
from contextlib import suppress

from agent import UserError
from agent.features.plugins.index import claude_marketplaces, read_index
from agent.features.plugins.sources import IN_PLACE, Source
from agent.settings.load import Config
from tools.text import Json

RESERVED = (
    r"(?i)claude-code-(marketplace|plugins)|claude-plugins-(official|community)|claude-community"
    r"|anthropic-(marketplace|plugins|agent-skills)|agent-skills|knowledge-work-plugins|life-sciences|healthcare"
    r"|claude-for-(legal|financial-services)|financial-services-plugins|first-party-plugins"
)


def check_source(source: Source, config: Config) -> None:
    """Raises UserError. Call it before anything is fetched."""
    if any(_blocks(rule, source) for rule in _managed(config, "blockedMarketplaces") or ()):
        raise UserError(f"Managed settings block the marketplace {source} (blockedMarketplaces).")
    allowed = _managed(config, "strictKnownMarketplaces")
    if allowed is not None and not any(_allows(rule, source) for rule in allowed):
        raise UserError(f"Managed settings do not allow the marketplace {source} (strictKnownMarketplaces).")


def check_installed(identity: str, config: Config) -> None:
    """Raises UserError. The lists also hold for what was installed before them, and for what Claude Code installed."""
    has_allow_list = _managed(config, "strictKnownMarketplaces") is not None
    if not (has_allow_list or _managed(config, "blockedMarketplaces")):
        return
    name, index = identity.partition("@")[2], read_index(config.places)
    ours = index.marketplaces.get(name) if identity in index.plugins else None
    try:
        source = Source.read(ours.source if ours else claude_marketplaces(config.places).get(name, {}).get("source"))
    except UserError:
        if has_allow_list:
            raise UserError(
                f"Managed settings allow only some marketplaces (strictKnownMarketplaces), and where {name} came from "
                "is not known."
            ) from None
    else:
        check_source(source, config)


def check_name(name: str, source: Source) -> None:
    """Settings enable plugins by their marketplace's name, so a stranger must not take a well-known one."""
    if re.fullmatch(RESERVED, name) and not source.place.startswith("github.com/anthropics/"):
        raise UserError(f"The name {name} is kept for marketplaces of github.com/anthropics, and this is {source}.")


def _managed(config: Config, key: str) -> list[Json] | None:
    rules: list[Json] | None = config.managed(key, list[Json])
    return rules


def _allows(rule: Json, source: Source) -> bool:
    """Only by the spelling that the administrator wrote."""
    given = source.as_json()
    if source.kind == "github" and rule.get("repo") == f"{source.repo.partition('/')[0]}/*":
        given |= {"repo": rule["repo"], "path": rule.get("path") and source.path}
    fields = ("source", "repo", "url", "path", "ref")
    return _fits_pattern(rule, source) or all((rule.get(key) or "") == (given.get(key) or "") for key in fields)


def _blocks(rule: Json, source: Source) -> bool:
    """By any spelling."""
    if rule.get("ref") not in (None, "", source.ref):
        return False
    if isinstance(repo := rule.get("repo"), str) and repo.endswith("/*"):
        return source.place.startswith(f"github.com/{repo[:-1].lower()}")
    with suppress(UserError):  # It is a pattern, or of a kind that cannot be added anyway.
        named = Source.read(rule)
        if named.kind in IN_PLACE:
            return f"{source.place}/".startswith(f"{named.place}/")
        return named.place == source.place and named.path in ("", source.path)
    return _fits_pattern(rule, source)


def _fits_pattern(rule: Json, source: Source) -> bool:
    subjects = {"hostPattern": source.host, "pathPattern": source.place if source.is_local else ""}
    if not (subject := subjects.get(kind := str(rule.get("source")))):
        return False
    try:
        return re.search(rule[kind], subject) is not None
    except (KeyError, TypeError, re.error):
        raise UserError(f"Managed settings have a {kind} that is not valid: {rule.get(kind)!r}.") from None
