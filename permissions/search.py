"""Keeps limited files out of the results of Grep, Glob and `@` completion."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from permissions import paths
from permissions.path_rules import PathRules

if TYPE_CHECKING:
    from permissions.policy import Policy


def search_filter(policy: Policy, approved: Path | None) -> Callable[[str], bool] | None:
    book = policy.book
    asking = book.limits("read", "ask").entries
    if approved is not None:
        root = paths.locate(os.fspath(approved))
        asking = [
            e
            for e in asking
            if e.exempts or not any(e.matches(hop, root.is_folder, root.folds_case) for hop in root.hops)
        ]
    limits = PathRules((entry.rule for entry in (*book.limits("read", "deny").entries, *asking)), book.anchors)
    keys = [key for key in policy.key_files if os.path.exists(key)]
    start = paths.locate(os.fspath(approved or policy.root))
    # A search that begins among the records has been judged as a read of them. Links lead across working directories.
    skips_records = not policy.is_record(start.final, start.folds_case) and any(
        policy.records.below(folder, start.folds_case) for folder in (start.final, *policy.working_directories())
    )
    if not limits and not keys and not skips_records:
        return None

    @cache
    def survey(folder: str) -> tuple[paths.Location, set[str]]:
        """One look at each folder costs far less than one at each file."""
        try:
            with os.scandir(folder or "/") as entries:
                links = {entry.name for entry in entries if entry.is_symlink()}
        except OSError:
            links = set()
        return paths.locate(folder or "/"), links

    def hidden(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        place, links = survey(folder)
        hops = paths.locate(path).hops if name in links else [f"{hop.rstrip('/')}/{name}" for hop in place.hops]
        if skips_records and policy.is_record(hops[-1], place.folds_case):
            return True
        fold = place.folds_case
        is_key = any(paths.within(hop, key, fold) for key in keys for hop in hops)
        return is_key or any(limits.match(hop, False, fold) for hop in hops)

    return hidden
