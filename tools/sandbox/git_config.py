"""Lets git record upstreams and remotes, though its configuration is read-only.

The stand-in gives git a copy of the file to change. When the command has ended, those changes that can start no
program are made in the real file. So not even for a moment does the user's own git see any other.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from permissions.git_layout import read_small
from tools.git import Git, GitFailed
from tools.sandbox.git_settings import LIST, Change, entries, refusal


async def save_config(git: Git, copies: str, repository: str, is_writable: Callable[[str], bool]) -> list[str]:
    """Gives what the model and the user should know. A command wrote the `copies`, so nothing there is trusted."""
    copy = f"{copies}{repository}/config"
    if os.path.realpath(copy) != copy or (after := read_small(copy)) == (before := read_small(f"{copy}.before")):
        return []
    try:
        old, new = [entries(await git.run("/", *LIST, "-", stdin=os.fsdecode(text))) for text in (before, after)]
    except GitFailed:
        return ["A change to git's configuration was not saved, because git cannot read it."]
    change, config = Change(old, new, repository, is_writable), ("config", "--file", f"{repository}/config")
    said = [*map(refusal, change.refused)]
    for key in change.accepted:
        await git.attempt("/", *config, "--unset-all", "--", key)
        try:
            for value in new.get(key, []):
                await git.run("/", *config, "--add", "--", key, value)
        except GitFailed:
            said.append(f"Git's setting {key!r} could not be saved. Set it again.")
        else:
            if key in old and key in new and key.endswith("url"):
                said.append(f"Git's setting {key!r} now leads to another address.")
    return said
