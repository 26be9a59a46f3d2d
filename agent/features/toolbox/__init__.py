"""Offers the tools of `tools/` to a session, and gives each what it needs of that session."""
