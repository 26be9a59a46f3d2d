"""Which hosts a confined command may reach."""

from __future__ import annotations

from collections.abc import Iterable

from permissions import Policy, domains
from permissions.domains import LOOPBACK
from tools.base import ToolError
from tools.sandbox.settings import Network

Entry = tuple[str, int | None]
"""A host pattern, and the one port that it is about, if any."""


class Hosts:
    def __init__(self, settings: Network, policy: Policy) -> None:
        from_rules = [] if settings.allow_managed_domains_only else policy.domains("allow")
        self.allowed = [*_entries(settings.allowed_domains), *((pattern, None) for pattern in from_rules)]
        self.denied = [*_entries(settings.denied_domains), *((pattern, None) for pattern in policy.domains("deny"))]
        self._asked: list[Entry] = [(pattern, None) for pattern in policy.domains("ask")]
        self._is_strict = settings.strict_allowlist or settings.allow_managed_domains_only

    def refusal(self, host: str, port: int) -> str:
        """Why a connection is not allowed, and what would allow it. Empty if it is allowed."""
        if _covers(self.denied, host, port):
            return "sandbox.network.deniedDomains or a WebFetch deny rule covers it"
        if _covers(self._asked, host, port):
            return "a WebFetch ask rule covers it"
        return "" if _covers(self.allowed, host, port) else how_to_allow(host)

    def may_ask(self, host: str, port: int) -> bool:
        """Whether the user's answer can lift the refusal."""
        is_unlisted = not _covers(self.allowed, host, port)
        return not _covers(self.denied, host, port) and not (self._is_strict and is_unlisted)

    def may_save(self, host: str, port: int) -> bool:
        """An ask rule would outrank the allow rule that "always" saves."""
        return not _covers(self._asked, host, port)

    def names(self, host: str, port: int) -> bool:
        """Only a host that is allowed by its very name may have a private address."""
        return _covers([entry for entry in self.allowed if "*" not in entry[0]], host, port)

    @property
    def names_loopback(self) -> bool:
        return any(pattern in LOOPBACK for pattern, _ in self.allowed)


def how_to_allow(host: str) -> str:
    return f'adding "{host}" to sandbox.network.allowedDomains would allow it'


def _covers(entries: Iterable[Entry], host: str, port: int) -> bool:
    names = LOOPBACK if host in LOOPBACK else [host]
    return any(only in (None, port) and domains.matches(pattern, name) for pattern, only in entries for name in names)


def _entries(written: Iterable[str]) -> list[Entry]:
    entries = []
    for text in written:
        host, _, port = text.strip().rpartition(":")
        has_port = port.isdecimal() and bool(host) and (":" not in host or host.endswith("]"))
        try:
            entries.append((domains.pattern_of(text), int(port) if has_port else None))
        except ValueError:
            raise ToolError(f"{text!r} in sandbox.network is not a host. Write it like example.com.") from None
    return entries
