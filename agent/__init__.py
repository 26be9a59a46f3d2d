"""Reins: the agent, its model client and its front ends."""

__version__ = "0.1.0"


class UserError(Exception):
    """Shown as its message alone, never as a traceback. The message names the cause and, where it can, the fix."""
