"""A repository, seen with its denied files marked.

Only `info/attributes` outranks a project's own `.gitattributes`, and that file is the user's. So git is pointed at a
stand-in for the git folder, in which every other entry is a link to the real one.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tools.shell.git_filter.attributes import DENIED, Deny, attribute_lines, macro_lines, path_line
from tools.shell.git_filter.forms import answer

HIDDEN = "-diff"
_HISTORY = ["log", "--all", "--reflog", "--format=", "-z", "--no-show-signature", "--no-relative", "--no-follow"]
_ALL_DENIED = f":(top,attr:{DENIED})"


class Repository:
    def __init__(self, git: list[str], folder: str, denies: list[Deny], stand_in: str) -> None:
        """`git` is the program with its own options, `folder` the git folder, and `stand_in` an empty folder."""
        self.git, self._folder, self._denies = git, Path(folder), denies
        self._attributes = Path(stand_in, "info/attributes")
        self.env = os.environ | {"GIT_COMMON_DIR": stand_in}
        self.tops = self._checkouts()
        self._former_names: list[str] = []
        self._attributes.parent.mkdir()
        for real in (*self._folder.iterdir(), *self._folder.glob("info/*")):
            if (link := stand_in / real.relative_to(folder)) not in (self._attributes, self._attributes.parent):
                link.symlink_to(real)
        self._keep_includes(Path(stand_in, "config"))

    @property
    def may_hold_denied(self) -> bool:
        return bool(attribute_lines(self._denies, self.tops))

    def mark(self, effect: str = HIDDEN) -> None:
        """Give the denied files these attributes."""
        lines = [*macro_lines(self._denies, effect), *attribute_lines(self._denies, self.tops)]
        lines += [path_line(name, self._denies[0].group) for name in self._former_names]
        own = b""
        with suppress(FileNotFoundError):
            own = (self._folder / "info/attributes").read_bytes()
        self._attributes.write_bytes(own + os.fsencode("\n" + "\n".join(lines) + "\n"))

    def ask(self, *args: str, given: str = "") -> str:
        """What git answers. A failure gives nothing: the command itself will report it."""
        general = [word for word in self.git if not word.endswith("-pathspecs")]
        env = {name: value for name, value in self.env.items() if not name.endswith("_PATHSPECS")}
        done = subprocess.run([*general, *args], input=os.fsencode(given), env=env, capture_output=True, check=False)
        return os.fsdecode(done.stdout)

    def denied(self, names: Iterable[str], *, from_top: bool = True) -> list[str]:
        up = self.ask("rev-parse", "--show-cdup").strip() if from_top else ""
        given = "".join(f"{up}{name}\0" for name in dict.fromkeys(names) if name)
        fields = self.ask("check-attr", "--stdin", "-z", DENIED, given=given).split("\0")
        return [name.removeprefix(up) for name, state in zip(fields[::3], fields[2::3], strict=False) if state == "set"]

    def denied_anywhere(self) -> list[str]:
        """The denied files of the index and of all history."""
        past = self.ask(*_HISTORY, "--name-only", "--no-renames", "-m").split("\0")
        return self.denied([*self._tracked(_ALL_DENIED), *past])

    def unreadable(self) -> list[str]:
        """The denied files that git would have to open to compare them, and that the sandbox hides."""
        names = {name for name in self._tracked(_ALL_DENIED) if not os.access(f"{self.tops[0]}/{name}", os.R_OK)}
        changed = self.ask("diff-files", "--name-only", "--no-relative", "-z").split("\0") if names else []
        return [name for name in changed if name in names and os.path.lexists(f"{self.tops[0]}/{name}")]

    def assume_unchanged(self, name: str) -> None:
        """In a copy of the index, which git uses from here on."""
        if not (copy := self._attributes.with_name("reins-index")).exists():
            own_folder = self.ask("rev-parse", "--absolute-git-dir").removesuffix("\n")
            shutil.copy2(self.env.get("GIT_INDEX_FILE") or f"{own_folder}/index", copy)
            self.env["GIT_INDEX_FILE"] = str(copy)
        self.ask("update-index", "--assume-unchanged", "--", f"{self.tops[0]}/{name}")

    def names_of(self, blob: str) -> list[str]:
        """The paths that have held an object."""
        past = self.ask(*_HISTORY, "--name-only", "--no-renames", "-m", f"--find-object={blob}").split("\0")
        return [*past, *(entry.partition("\t")[2] for entry in self._tracked("--stage", ":/") if blob in entry)]

    def follow_renames(self, *, in_history: bool) -> None:
        """Also mark the names that denied files had before, unless another file has such a name now."""
        names = self._tracked(_ALL_DENIED)
        renames = ["-M", "--diff-filter=R", "--name-status"]
        staged = self.ask("diff-index", "--cached", "-z", *renames, "HEAD") if names else ""
        while names:
            paths = "".join(f":(top,literal){name}\n" for name in names if "\n" not in name)
            past = self.ask(*_HISTORY, *renames, "--full-diff", "--stdin", given=f"--\n{paths}") if in_history else ""
            fields, wanted = (staged + past).split("\0"), set(names)
            former = {old for old, new in zip(fields[1::3], fields[2::3], strict=False) if new in wanted}
            names = sorted(former.difference(self._former_names, self._tracked(":/"))) if former else []
            self._former_names += names
        self.mark()

    def _keep_includes(self, link: Path) -> None:
        """A relative `include.path` counts from the name under which git opened the file, so add the real one."""
        if link.is_file() and b"[include" in (text := link.read_bytes()).lower():
            real = os.fsencode(link.readlink()).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
            link.unlink()
            link.write_bytes(b'%s\n[include]\npath = "%s"\n' % (text, real))

    def _tracked(self, *args: str) -> list[str]:
        return self.ask("ls-files", "-z", "--full-name", *args).split("\0")[:-1]

    def _checkouts(self) -> list[str]:
        """A file that is denied in one worktree has the same history in the others."""
        found = [str(self._folder.parent)] if self._folder.name == ".git" else []
        for pointer in self._folder.glob("worktrees/*/gitdir"):
            found.append(os.path.realpath(pointer.parent / os.path.dirname(os.fsdecode(pointer.read_bytes()))))
        return list(dict.fromkeys(filter(None, [answer([*self.git, "rev-parse", "--show-toplevel"]), *found])))
