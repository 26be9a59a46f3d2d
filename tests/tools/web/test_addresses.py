"""Nothing here opens a connection."""

import socket
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.web.addresses import PrivateAddress, is_public, resolve

PRIVATE = """0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 168.63.129.16 169.254.169.254 172.16.0.1 192.0.0.192 192.168.1.1
224.0.0.1 255.255.255.255 :: ::1 ::7f00:1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 64:ff9b:1::1"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_addresses(address):
    assert not is_public(address)


def test_public_addresses():
    assert is_public("93.184.215.14") and is_public("2606:2800::1")


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_alike_inside_an_ipv6_one(address: IPv4Address):
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}", str(IPv6Address(b"\x20\x02" + address.packed + bytes(10)))]
    assert {is_public(form) for form in wrapped} == {is_public(str(address))}


def test_one_private_answer_refuses_the_host(monkeypatch):
    answers = [(0, 0, 0, "", (address, 443)) for address in ("93.184.215.14", "127.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: answers)
    with pytest.raises(PrivateAddress, match=r"WebFetch\(domain:mixed.test\)"):
        resolve("mixed.test", 443)
    assert resolve("mixed.test", 443, allow_private=True) == ["93.184.215.14", "127.0.0.1"]
