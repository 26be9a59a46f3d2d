"""Watching a command or a WebSocket in the background."""
