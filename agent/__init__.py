"""Reins: the agent, its model client and its front ends."""

__version__ = "0.1.0"
COMPATIBLE_VERSION = "2.1.358"
"""The Claude Code release whose settings and output this follows. Clients and managed settings go by it."""


class UserError(Exception):
    """Shown as its message alone, never as a traceback. The message names the cause and, where it can, the fix."""
