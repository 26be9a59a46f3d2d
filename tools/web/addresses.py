"""Which addresses a model may reach. Connect to what `resolve` returns: asked again, DNS may answer differently."""

from __future__ import annotations

import asyncio
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from tools.base import ToolError

AZURE_HOST_AGENT = "168.63.129.16"
"""A metadata service with a public address."""
SECONDS_FOR_EACH = 5


class PrivateAddress(ToolError):
    def __init__(self, host: str, address: str) -> None:
        subject = host if host == address else f"{host} resolves to {address}, which"
        self.problem = f"{subject} is a private, local or cloud metadata address"
        super().__init__(f"{self.problem}. To reach it, the user can add the allow rule WebFetch(domain:{host}).")


def resolve(host: str, port: int, *, allow_private: bool = False) -> list[str]:
    """Every address of `host`. It blocks, and raises PrivateAddress if any one is private, or else OSError."""
    try:
        answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "Not a valid host name") from None
    addresses = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
    for address in addresses:
        if not (allow_private or is_public(address)):
            raise PrivateAddress(host, address)
    return addresses


async def dial(found: list[str], port: int) -> socket.socket:
    """Connect to the first address that answers. The last has all the time that the caller gives."""
    for address in found[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(_connected(address, port), SECONDS_FOR_EACH)
    return await _connected(found[-1], port)


async def _connected(address: str, port: int) -> socket.socket:
    # With the protocol named, asyncio turns off the delay of small packets.
    link = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        link.setblocking(False)
        await asyncio.get_running_loop().sock_connect(link, (address, port))
    except BaseException:
        link.close()
        raise
    return link


def is_public(written: str) -> bool:
    address = ip_address(written)
    if isinstance(address, IPv6Address):
        if inner := _ipv4_inside(address):
            return is_public(str(inner))
        return address in ip_network("2000::/3") and address.is_global
    # Older Pythons count most of 192.0.0.0/24 as global. One cloud keeps its metadata there.
    special = address.is_multicast or address in ip_network("192.0.0.0/24") or written == AZURE_HOST_AGENT
    return address.is_global and not special


def _ipv4_inside(address: IPv6Address) -> IPv4Address | None:
    if address in ip_network("64:ff9b::/96"):  # NAT64
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour
