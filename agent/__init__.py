"""Reins: the agent, its model client and its front ends."""

__version__ = "0.1.0"
