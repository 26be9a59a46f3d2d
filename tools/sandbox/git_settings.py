"""Which changes to git's configuration can start no program. It is judged both inside the sandbox and outside."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable
from urllib.parse import unquote

HARMLESS = (
    r"branch\..+\.(remote|pushremote|merge|rebase|description|gh-merge-base)|remote\.pushdefault"
    r"|remote\..+\.(url|pushurl|fetch|push|tagopt|prune|prunetags|gh-resolved)|submodule\.(.+\.)?(url|active|branch)"
    r"|user\.(name|email)|pull\.(rebase|ff)|push\.(default|autosetupremote|followtags)|fetch\.prune|init\.defaultbranch"
    r"|merge\.(ff|conflictstyle)|rebase\.(autostash|autosquash)|rerere\.enabled|(advice|color)\..+"
    r"|core\.(autocrlf|eol|filemode|ignorecase|quotepath)"
)
ADDRESSES = ("url", "pushurl", "remote", "pushremote", "pushdefault")
OVER_THE_NETWORK = r"(https?|ssh|git)://\w[^\s]*|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//)\S*"
LIST = ("config", "--no-includes", "--list", "-z", "--file")
"""With a file's name, the arguments that print what `entries` reads."""

Entries = dict[str, list[str]]


def entries(listing: str) -> Entries:
    found = defaultdict(list)
    for entry in filter(None, listing.split("\0")):
        key, has_value, value = entry.partition("\n")
        found[key].append(value if has_value else "true")
    return dict(found)


def section_of(key: str) -> str:
    return key.rpartition(".")[0]


class Change:
    """From one configuration of the git folder `repository` to another."""

    def __init__(self, old: Entries, new: Entries, repository: str, is_writable: Callable[[str], bool]) -> None:
        self._old, self._new, self._top, self._is_writable = old, new, os.path.dirname(repository), is_writable
        before, after = set(map(section_of, old)), set(map(section_of, new))
        self._gone = {section for section in before - after if section.startswith(("branch.", "remote."))}
        changed = [key for key in old | new if old.get(key) != new.get(key)]
        self.refused = [key for key in changed if not self._is_harmless(key)]
        # The other settings of a new remote or upstream would be half of one without its address.
        unaddressed = {section_of(key) for key in self.refused if key.endswith((".url", ".remote"))} - before
        self.accepted = [key for key in changed if key not in self.refused and section_of(key) not in unaddressed]
        self.refused_remotes = [name.removeprefix("remote.") for name in unaddressed if name.startswith("remote.")]

    def _is_harmless(self, key: str) -> bool:
        section, _, name = key.rpartition(".")
        values, kind = self._new.get(key, []), section.partition(".")[0]
        if section in self._gone:
            return True
        # A branch or a remote takes all that the user has set to its new name.
        if any(old.startswith(f"{kind}.") and self._old.get(f"{old}.{name}") == values for old in self._gone):
            return "." in section
        if not re.fullmatch(HARMLESS, key):
            return False
        return name not in ADDRESSES or all(self._is_safe(key, address) for address in values)

    def _is_safe(self, key: str, address: str) -> bool:
        """A push to a folder runs the hooks there, so it must be one that no command can write."""
        if re.fullmatch(OVER_THE_NETWORK, address):
            return True
        if not key.endswith("url") and re.fullmatch(r"\.|\w[\w.-]*", address):  # The name of a remote.
            ends = ("/HEAD", "/.git", ".git")
            return address == "." or not any(os.path.exists(f"{self._top}/{address}{end}") for end in ends)
        path = unquote(address.removeprefix("file://")) if address.startswith("file:///") else address
        if ":" in path or path.startswith(("-", "~")):
            return False
        return not self._is_writable(os.path.join(self._top, path))


def refusal(key: str) -> str:
    if key.rpartition(".")[2] in ADDRESSES:
        why = "a push to that address could run a program. Use a network address, or give git the path each time"
    else:
        why = "it could make git run a program"
    hooks = " So the project's hooks are not installed." if key.lower() == "core.hookspath" else ""
    return f"Git's setting {key[:200]!r} did not take effect. The sandbox did not save it: {why}.{hooks}"
