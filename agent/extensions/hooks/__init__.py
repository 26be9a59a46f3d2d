"""Hooks: the user's own programs, run at fixed points of a session."""
