"""Subagents: further sessions on the one loop, each with its own context and never more rights than its parent."""
