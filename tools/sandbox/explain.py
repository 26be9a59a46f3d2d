"""Words for what the sandbox allows, and for what it blocked.

The kernel does not report a refused file or socket to us, so those are recognised by the command's own complaints.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from permissions.git_layout import top_of
from permissions.paths import within
from tools.sandbox import shared_temp
from tools.sandbox.files import MAX_FOLDERS_OUTSIDE, FilePolicy
from tools.sandbox.hosts import Entry, Hosts
from tools.sandbox.mounts import Mounts
from tools.sandbox.settings import SandboxSettings
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE

MOST_REMARKS = 5
LEAVING = "If the task needs this, tell the user, or retry with dangerouslyDisableSandbox, which asks them."
NO_SOCKETS = (
    "The sandbox refuses Unix sockets, except stream sockets that its own commands listen on. If that was the cause, "
    "sandbox.network.allowAllUnixSockets allows them."
)
NO_ROUTE = (
    "The sandbox has a network of its own. Other hosts, and this machine's localhost, are reached only through the "
    "HTTP proxy in $https_proxy, and only if the user agrees or sandbox.network.allowedDomains lists them."
)
NO_WRITE = r"(?im)^.*(?:read-only file system|resource busy).*$"
GIT_AT_WORK = r"(?i)git2|git[ _.-]?error|dulwich|jgit|isomorphic-git|go-git|\bgix\b|unable to (unlink old|create file)"
NO_READ = r"(?im)^.*permission denied.*$"
NO_FILE = r"(?im)^.*no such file.*$"
NO_CONNECTION = r"(?i)is unreachable|resolve host|name resolution|connection refused|n't connect|EAI_AGAIN|ECONNREF"


def blocked(output: str, failed: bool, files: FilePolicy, mounts: Mounts, settings: SandboxSettings) -> list[str]:
    """What the output shows that the sandbox stopped, each with the setting that would allow it."""
    remarks = [_blocked_write(line, mounts) for line in re.findall(NO_WRITE, output)[:MOST_REMARKS]]
    for complaint, among in ((NO_READ, bool), (NO_FILE, os.path.isdir)):  # A hidden folder may look empty.
        if lines := re.findall(complaint, output)[:MOST_REMARKS]:
            for path in _mentioned([*filter(among, mounts.at(HIDDEN))], "\n".join(lines)):
                remarks.append(f"The sandbox blocked access to {path}: {files.why_hidden(path)}.")
    if failed and "operation not permitted" in output.lower() and not settings.network.allow_all_unix_sockets:
        remarks.append(NO_SOCKETS)
    if failed and re.search(NO_CONNECTION, output):
        remarks.append(NO_ROUTE)
    return list(dict.fromkeys(filter(None, remarks)))


def half_done_checkout(command: str, output: str, mounts: Mounts) -> str:
    """A git that the stand-in does not see, such as a library, meets a protected file in the middle of its work."""
    if not mounts.may_change_project or not (lines := "\n".join(re.findall(NO_WRITE, output))):
        return ""
    paths = (path for path in _mentioned(_protected(mounts), lines) if "/.git/" not in path)
    kept = [path for path in paths if top_of(os.path.dirname(path))]
    if not kept or not re.search(GIT_AT_WORK, f"{command}\n{output}"):
        return ""
    return (
        f"A checkout may be half done: the sandbox kept {', '.join(kept)} from changing, but not the other files. "
        "`git status` shows how far it got. If the branch has moved, finish with `git restore` of what is left behind. "
        "If not, `git add` the files that it changed and repeat it with the git command. Both ask first."
    )


def _blocked_write(line: str, mounts: Mounts) -> str:
    if not mounts.may_change_project:
        return "The sandbox blocked a write: for now commands may only read, apart from scratch files in $TMPDIR."
    if guarded := _mentioned([*_protected(mounts), *mounts.at(HIDDEN)], line):
        return (
            f"The sandbox blocked a change to {guarded[0]}: it is protected, or covered by a deny rule or by "
            "sandbox.filesystem.denyWrite."
        )
    named = re.findall(r"""(?<![\w.])(?:\.\.)?/[^\s'"`‘’:]+""", line)
    # Where a write fails though /tmp is open to it, the path leads through a link to an entry of others.
    temp = os.path.realpath(shared_temp.FOLDER)
    in_temp = [path for path in named if within(path, temp) and mounts.level_of(path) == WRITABLE]
    holders = mounts.of_others - {one for one in mounts.of_others for root in mounts.writable if within(root, one)}
    if theirs := [path for path in named if any(within(path, one) for one in holders)] or in_temp:
        return f"The sandbox blocked a write to {min(theirs)}, which this session did not make. Use another name."
    if "busy" in line.lower():
        return ""
    return (
        f"The sandbox blocked a write to {named[-1] if named else 'a path'}: only the working directories, $TMPDIR "
        "and new paths in /tmp are writable. "
        "Adding its folder to sandbox.filesystem.allowWrite would allow it."
    )


def _protected(mounts: Mounts) -> list[str]:
    return [path for path in mounts.at(READ_ONLY) if path not in mounts.of_others]


def _mentioned(paths: list[str], text: str) -> list[str]:
    """The paths that `text` names in full, or else by their last part."""
    by_name = (path for path in paths if re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])", text))
    named = list(by_name)
    return ([path for path in named if path in text] or named)[:MOST_REMARKS]


def policy_in_force(files: FilePolicy, mounts: Mounts, hosts: Hosts, settings: SandboxSettings) -> str:
    unasked = "run without asking, within your deny and ask rules"
    sections = {
        "Writable": sorted({*mounts.at(WRITABLE), *filter(mounts.may_write, mounts.writable)}),
        "Read-only within those": _protected(mounts),
        "Hidden": mounts.at(HIDDEN),
        "Allowed hosts": _hosts(hosts.allowed),
        "Denied hosts": _hosts(hosts.denied),
        "Commands that run outside it": list(settings.excluded_commands),
    }
    lines = [
        f"The sandbox is on. Commands {unasked if settings.auto_allow_bash_if_sandboxed else 'still need approval'}.",
        f"Leaving it {'always asks' if settings.allow_unsandboxed_commands else 'is turned off'}.",
        "What other programs keep in /tmp is read-only.",
        f"Unix sockets are {'allowed' if settings.network.allow_all_unix_sockets else 'limited to its own'}.",
        *(f"Denied files were sought in only {MAX_FOLDERS_OUTSIDE:,} folders of {r}" for r in files.partly_searched),
    ]
    for title, items in sections.items():
        lines += ["", f"{title}:", *(f"  {item}" for item in items or ["none"])]
    return "\n".join(lines)


def _hosts(entries: Iterable[Entry]) -> list[str]:
    return [f"{pattern}:{port}" if port else pattern for pattern, port in entries]
