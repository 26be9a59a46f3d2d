"""A system call filter that keeps sockets on the file system out of reach.

A read-only mount does not stop `connect`, and the socket of Docker, D-Bus or an SSH agent is a way out of any sandbox.
"""

from __future__ import annotations

import errno
import os
import socket
import struct

# For each processor: its audit number, then the call numbers of socket and socketpair.
MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
IO_URING_SETUP = 425
X32_CALLS = 0x40000000
AF_VSOCK = 40
SOCKET_TYPE_BITS = 0xF

# Classic BPF instructions, and where `struct seccomp_data` keeps each value.
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000


def program() -> bytes | None:
    """The compiled filter, or None on a processor that it does not know."""
    if (machine := MACHINES.get(os.uname().machine)) is None:
        return None
    architecture, socket_call, socketpair_call = machine
    # Each step is: its label, the instruction, its operand, where to go if true, where if false. "" is the next step.
    steps = [
        ("", LOAD, ARCHITECTURE, "", ""),
        ("", IF_EQUAL, architecture, "", "refuse"),
        ("", LOAD, NUMBER, "", ""),
        ("", IF_AT_LEAST, X32_CALLS, "refuse", ""),
        ("", IF_EQUAL, IO_URING_SETUP, "refuse", ""),  # It can open sockets without calling socket().
        ("", IF_EQUAL, socketpair_call, "pair", ""),
        ("", IF_EQUAL, socket_call, "", "allow"),
        ("", LOAD, FIRST_ARGUMENT, "", ""),
        ("", IF_EQUAL, socket.AF_UNIX, "refuse", ""),
        ("", IF_EQUAL, AF_VSOCK, "refuse", "allow"),
        ("pair", LOAD, SECOND_ARGUMENT, "", ""),  # A datagram pair could still send to any address.
        ("", AND, SOCKET_TYPE_BITS, "", ""),
        ("", IF_EQUAL, socket.SOCK_STREAM, "allow", ""),
        ("", IF_EQUAL, socket.SOCK_SEQPACKET, "allow", "refuse"),
        ("allow", RETURN, ALLOW, "", ""),
        ("refuse", RETURN, FAIL_WITH | errno.EPERM, "", ""),
    ]
    labels = [step[0] for step in steps]
    return b"".join(
        struct.pack("HBBI", code, *(labels.index(to) - here - 1 if to else 0 for to in jumps), operand)
        for here, (_, code, operand, *jumps) in enumerate(steps)
    )
