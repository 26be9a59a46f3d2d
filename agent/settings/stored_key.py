"""The API key that a user has entered."""

from __future__ import annotations

import re

from agent.model.endpoint import KEY_FILE
from agent.settings.places import Places
from agent.settings.trust import make_state_folder
from agent.settings.updates import check_is_ours
from tools.files.atomic import write_file

NOT_A_KEY = "That is not a key. Create one at console.anthropic.com, and paste it here."


def is_key(text: str) -> bool:
    if re.fullmatch(r"/[a-z-]+", text):  # A command, from someone who took the field for the prompt.
        return False
    return bool(text) and text.isascii() and text.isprintable() and " " not in text


def store_key(places: Places, key: str) -> None:
    check_is_ours(places, path := places.state / KEY_FILE)
    make_state_folder(places)
    if path.exists():  # A file keeps its mode, and this one may have been made by hand.
        path.chmod(0o600)
    write_file(path, key.encode(), 0o600)


def remove_key(places: Places) -> str:
    """Says what was done."""
    done = f"Removed {path}." if (path := places.state / KEY_FILE).exists() else "No key is stored."
    path.unlink(missing_ok=True)
    return done
