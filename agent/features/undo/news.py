"""Word of a restore, for a session's model. Every prompt asks for it, so this module stays light."""

from pathlib import Path


def news_file(state: Path, session: str) -> Path:
    """Where a restore leaves word for a session's model. The session may be in another run, or in none."""
    return state / "undo" / "news" / session
