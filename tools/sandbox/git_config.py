"""Lets git record upstreams and remotes, though its configuration is read-only.

A stand-in for `git` gives the real one a copy of the file to change. When the command has ended, those changes that
can start no program are made in the real file. So not even for a moment does the user's own git see any other.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from shlex import join, quote
from urllib.parse import unquote

from permissions.git_layout import read_small
from tools.git import QUIET
from tools.shell.process import run
from tools.variables import system_program

HARMLESS = (
    r"branch\..+\.(remote|pushremote|merge|rebase|description)|remote\.pushdefault"
    r"|remote\..+\.(url|pushurl|fetch|push|tagopt|prune|prunetags|gh-resolved)|submodule\.(.+\.)?(url|active|branch)"
    r"|user\.(name|email)|pull\.(rebase|ff)|push\.(default|autosetupremote|followtags)|fetch\.prune|init\.defaultbranch"
    r"|merge\.(ff|conflictstyle)|rebase\.(autostash|autosquash)|rerere\.enabled|(advice|color)\..+"
    r"|core\.(autocrlf|eol|filemode|ignorecase|quotepath)"
)
ADDRESSES = ("url", "pushurl", "remote", "pushremote", "pushdefault")
OVER_THE_NETWORK = r"(https?|ssh|git)://\w[^\s]*|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//)\S*"
START = "import sys; sys.path.append(sys.argv.pop(1)); from tools.sandbox.git_moves import main; main()"
CHECK_MOVE = [sys.executable, "-I", "-B", "-c", START, str(Path(__file__).parents[2])]

# A folder of links stands in for the repository's, as in git's own git-new-workdir. Only `config` is a copy.
STAND_IN = """#!/bin/sh
rest=":$PATH:"
while case $rest in *:@HERE@:*) true ;; *) false ;; esac; do rest=${rest%%:@HERE@:*}:${rest#*:@HERE@:}; done
rest=${rest#:}; PATH=${rest%:}
action= count=0 skip= moves= configures= linked=
for word do
  if [ "$skip" ]; then skip=; else
    case $word in -C|-c|--git-dir|--work-tree|--namespace) skip=1 ;; -*) ;; *) action=$word; break ;; esac
  fi
  count=$((count + 1))
done
case $action in
  ''|clone|init|version|help|gc|repack|prune|maintenance|diff|clean|grep|blame|ls-files|cat-file)
    exec git "$@" ;;
  status|log|show|commit|tag|rev-parse|rev-list|merge-base|describe|for-each-ref|symbolic-ref|ls-*|show-ref|reflog) ;;
  branch|config|remote|submodule) configures=1 ;;
  push|fetch|pull|worktree)
    case " $* " in *" -u "*|*" -"[fq]"u "*|*" -u"[fq]" "*|*" --set-upstream "*|*" worktree add "*) configures=1 ;; esac
    case $action in pull) moves=1 ;; push) [ "$(git config push.autoSetupRemote)" != true ] || configures=1 ;; esac ;;
  merge|rebase|stash|reset|restore|cherry-pick|revert|bisect|add|rm|mv|am|apply) moves=1 ;;
  *) configures=1 moves=1 ;;
esac
# Husky 9 gives up quietly if this fails. Otherwise it goes on to write in `.husky`, and the whole install fails.
case "$npm_lifecycle_script:$*" in *husky*":config core.hooksPath "*)
  echo "The sandbox does not let husky install git's hooks." >&2; exit 1 ;;
esac
repository() {
  left=$count
  for word do shift; if [ $left -gt 0 ]; then set -- "$@" "$word"; left=$((left - 1)); fi; done
  git "$@" rev-parse --path-format=absolute --git-common-dir 2>/dev/null
}
if [ "$configures" ] || [ -d "$REINS_GIT/copies" ]; then
  real=$(repository "$@"); copy=$REINS_GIT/copies$real
  if [ "$configures" ] && [ ! -d "$copy" ] && [ -w "$real/objects" ] && [ ! -w "$real/config" ]; then
    mkdir -p "$copy" "$real/logs" && cp "$real/config" "$copy/config" && cp "$real/config" "$copy/config.before"
  fi
  if [ -f "$copy/config.before" ] && { [ "$configures" ] || ! cmp -s "$copy/config" "$copy/config.before"; }; then
    case $action in
      commit) set -- -c "include.path=$copy/config" "$@" ;;  # Its hooks must not inherit the folder of links.
      worktree) if [ "$configures" ]; then mkdir -p "$real/worktrees"; linked=1; fi ;;
      *) linked=1 ;;
    esac
  fi
fi
if [ "$linked" ]; then
  export GIT_COMMON_DIR="$copy"
  ln -s "$real"/* "$real/packed-refs" "$real/shallow" "$copy" 2>/dev/null
fi
if [ "$moves" ]; then @CHECK@ check "$@"; [ $? != 75 ] || exit 1; fi
if [ -f "$REINS_GIT/input-$$" ]; then exec < "$REINS_GIT/input-$$"; rm "$REINS_GIT/input-$$"; fi  # The check read it.
[ "$linked" ] || exec git "$@"
unsaved() { git config --file "$copy/config" --list -z | tr '\\n\\0' '=\\n' | grep -Ev @HARMLESS@; }
[ "$action" != config ] || before=$(unsaved)
git "$@"; status=$?
if [ "$action" = config ] && [ "$before" != "$(unsaved)" ]; then
  echo "The sandbox will not save this setting: it could make git run a program." >&2
  [ "$npm_lifecycle_event" ] || status=1  # An install must not fail because it could not set up git's hooks.
fi
# In these three cases git has acted on a link, and not on what it leads to.
[ -L "$copy/HEAD" ] || mv "$copy/HEAD" "$real/HEAD"
[ -L "$copy/shallow" ] || [ ! -L "$copy/objects" ] || rm -f "$real/shallow"
[ "$action" != worktree ] || for own in "$real"/worktrees/*; do
  if [ -f "$own/gitdir" ] && grep -qsF "gitdir: $copy/" "$(cat "$own/gitdir")"; then
    printf 'gitdir: %s\\n' "$own" > "$(cat "$own/gitdir")"
  fi
done
exit $status
"""

Entries = dict[str, list[str]]


def install_stand_in(scratch: str) -> str:
    """Gives the folder to put first on the PATH."""
    folder = Path(scratch, "bin")
    if not folder.exists():
        folder.mkdir()
        script = STAND_IN.replace("@HERE@", quote(str(folder))).replace("@CHECK@", join(CHECK_MOVE))
        script = script.replace("@HARMLESS@", quote(f"^({HARMLESS})(=|$)"))
        (folder / "git").write_text(script)
        (folder / "git").chmod(0o700)
    return str(folder)


class ConfigChanges:
    """Of one command. `exchange` is where its git left copies, and nothing in there is trusted."""

    def __init__(self, exchange: str, env: Mapping[str, str], is_writable: Callable[[str], bool]) -> None:
        self._exchange, self._env, self._is_writable = exchange, env, is_writable

    async def save(self, repositories: list[str]) -> list[str]:
        """Gives what the model and the user should know."""
        said = []
        for repository in repositories:
            copy = f"{self._exchange}/copies{repository}/config"
            if os.path.realpath(copy) == copy and (new := read_small(copy)) != (old := read_small(f"{copy}.before")):
                said += await self._apply(repository, await self._entries(old), await self._entries(new))
        shutil.rmtree(self._exchange, ignore_errors=True)
        return said

    async def _apply(self, repository: str, old: Entries | None, new: Entries | None) -> list[str]:
        if old is None or new is None:
            return ["A change to git's configuration was not saved, because git cannot read it."]
        said, file = [], ("--file", f"{repository}/config")
        for key in (key for key in {**old, **new} if old.get(key) != new.get(key)):
            values = new.get(key, [])
            if not self._is_harmless(key, values, repository):
                said.append(f"The sandbox did not save git's setting {key[:200]!r}: it could make git run a program.")
                continue
            await self._config(*file, "--unset-all", "--", key)
            if None in [await self._config(*file, "--add", "--", key, value) for value in values]:
                said.append(f"Git's setting {key!r} could not be saved. Set it again.")
            elif values and key in old and key.endswith("url"):
                said.append(f"Git's setting {key!r} now leads to another address.")
        return said

    def _is_harmless(self, key: str, values: list[str], repository: str) -> bool:
        if not re.fullmatch(HARMLESS, key):
            return False
        return key.rpartition(".")[2] not in ADDRESSES or all(self._is_safe(key, one, repository) for one in values)

    def _is_safe(self, key: str, address: str, repository: str) -> bool:
        """A push to a folder runs the hooks there, so it must be one that no command can write."""
        if re.fullmatch(OVER_THE_NETWORK, address):
            return True
        top = os.path.dirname(repository)
        if not key.endswith("url") and re.fullmatch(r"\.|\w[\w.-]*", address):  # The name of a remote.
            return address == "." or not any(
                os.path.exists(f"{top}/{address}{end}") for end in ("/HEAD", "/.git", ".git")
            )
        path = unquote(address.removeprefix("file://")) if address.startswith("file:///") else address
        if ":" in path or path.startswith(("-", "~")):
            return False
        return not self._is_writable(os.path.join(top, path))

    async def _entries(self, text: bytes) -> Entries | None:
        listing = await self._config("--file", "-", "--no-includes", "--list", "-z", stdin=text)
        if listing is None:
            return None
        entries = defaultdict(list)
        for entry in filter(None, listing.split("\0")):
            key, has_value, value = entry.partition("\n")
            entries[key].append(value if has_value else "true")
        return dict(entries)

    async def _config(self, *arguments: str, stdin: bytes = b"") -> str | None:
        if not (program := system_program("git", self._env)):
            return None
        done = await run([program, *QUIET, "config", *arguments], cwd="/", env={}, stdin=stdin, timeout=10)
        return os.fsdecode(done.stdout) if done.status == 0 else None
