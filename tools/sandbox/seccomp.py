"""A system call filter that keeps the host's Unix sockets out of reach.

A read-only mount does not stop `connect`, and the socket of Docker, D-Bus or an SSH agent is a way out of any sandbox.
A filter cannot read an address, so it either hands each `connect` to the supervisor or refuses Unix sockets outright.
"""

from __future__ import annotations

import errno
import os
import socket
import struct

from msgspec import Struct


class Machine(Struct, frozen=True):
    """A processor's audit number, and its numbers for system calls."""

    architecture: int
    socket: int
    socketpair: int
    connect: int
    listen: int
    seccomp: int


MACHINES = {
    "x86_64": Machine(0xC000003E, 41, 53, 42, 50, 317),
    "aarch64": Machine(0xC00000B7, 198, 199, 203, 201, 277),
}
IO_URING_SETUP = 425
X32_CALLS = 0x40000000
AF_VSOCK = 40
SOCKET_TYPE_BITS = 0xF
NEW_LISTENER = 8

# Classic BPF instructions, and where `struct seccomp_data` keeps each value.
LOAD, AND, IF_EQUAL, IF_AT_LEAST, IF_HAS_BIT, RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, NOTIFY, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000


def this_machine() -> Machine | None:
    return MACHINES.get(os.uname().machine)


def program(machine: Machine, supervised: bool) -> bytes:
    """The compiled filter."""
    watched, unix = ("notify", "type") if supervised else ("allow", "refuse")
    # Each step is: its label, the instruction, its operand, where to go if true, where if false. "" is the next step.
    steps = [
        ("", LOAD, ARCHITECTURE, "", ""),
        ("", IF_EQUAL, machine.architecture, "", "refuse"),
        ("", LOAD, NUMBER, "", ""),
        ("", IF_AT_LEAST, X32_CALLS, "refuse", ""),
        ("", IF_EQUAL, IO_URING_SETUP, "refuse", ""),  # It can open and connect sockets with no call that we see.
        ("", IF_EQUAL, machine.connect, watched, ""),
        ("", IF_EQUAL, machine.listen, watched, ""),
        ("", IF_EQUAL, machine.seccomp, "flags", ""),
        ("", IF_EQUAL, machine.socketpair, "type", ""),
        ("", IF_EQUAL, machine.socket, "", "allow"),
        ("", LOAD, FIRST_ARGUMENT, "", ""),
        ("", IF_EQUAL, socket.AF_UNIX, unix, ""),
        ("", IF_EQUAL, AF_VSOCK, "refuse", "allow"),
        ("flags", LOAD, SECOND_ARGUMENT, "", ""),  # A later supervisor would be asked in place of ours.
        ("", IF_HAS_BIT, NEW_LISTENER, "refuse", "allow"),
        ("type", LOAD, SECOND_ARGUMENT, "", ""),  # A datagram socket can send to any address without connecting.
        ("", AND, SOCKET_TYPE_BITS, "", ""),
        ("", IF_EQUAL, socket.SOCK_STREAM, "allow", ""),
        ("", IF_EQUAL, socket.SOCK_SEQPACKET, "allow", "refuse"),
        ("allow", RETURN, ALLOW, "", ""),
        ("notify", RETURN, NOTIFY, "", ""),
        ("refuse", RETURN, FAIL_WITH | errno.EPERM, "", ""),
    ]
    labels = [step[0] for step in steps]
    return b"".join(
        struct.pack("HBBI", code, *(labels.index(to) - here - 1 if to else 0 for to in jumps), operand)
        for here, (_, code, operand, *jumps) in enumerate(steps)
    )
