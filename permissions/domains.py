"""Hosts of URLs, and the patterns in `WebFetch(domain:...)`."""

from __future__ import annotations

import ipaddress
import socket
from urllib.parse import urlsplit

from permissions import wildcard

# Fetched without asking. Only their maintainers can publish there, or read what was requested.
DOCUMENTATION_HOSTS = (
    "code.claude.com",
    "developer.mozilla.org",
    "doc.rust-lang.org",
    "docs.anthropic.com",
    "docs.djangoproject.com",
    "docs.python.org",
    "en.cppreference.com",
    "git-scm.com",
    "go.dev",
    "kubernetes.io",
    "modelcontextprotocol.io",
    "nodejs.org",
    "platform.claude.com",
    "react.dev",
    "www.postgresql.org",
    "www.typescriptlang.org",
)

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def host_of(url: str) -> str | None:
    """None when there is no host, or when HTTP clients could disagree about it."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host = canonical(parts.hostname or "")
    except ValueError:
        return None
    if "\\" in parts.netloc or not all(char.isalnum() or char in "-._:" for char in host):
        return None
    return host or None


def canonical(host: str) -> str:
    """One spelling for each host. Raises ValueError for a name that cannot be encoded."""
    if not host.isascii():
        host = host.encode("idna").decode()
    host = host.lower().strip("[]").rstrip(".")
    if ":" in host:
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    if host[:1].isdigit():  # 2130706433 and 0x7f.1 are both 127.0.0.1.
        try:
            return socket.inet_ntoa(socket.inet_aton(host))
        except OSError:
            return host
    return host


def pattern_of(written: str) -> str:
    """The host pattern in a rule, without userinfo or port. Raises ValueError if it is not one."""
    host = written.strip().rpartition("@")[2]
    if host.startswith("["):
        host = host.partition("]")[0]
    elif host.count(":") == 1:
        host = host.partition(":")[0]
    host = canonical(host)
    if not host or "/" in written or not all(char.isalnum() or char in "-._:*" for char in host):
        raise ValueError(written)
    return host


def matches(pattern: str, host: str) -> bool:
    if "*" not in pattern:
        return pattern == host
    if pattern == "*":
        return True
    wanted, labels = pattern.split("."), host.split(".")
    if wanted[0] == "*":
        labels = labels[-len(wanted) :]
    return len(wanted) == len(labels) and all(map(wildcard.matches, wanted, labels))
