"""The `git` that sandboxed commands run. It gives git a copy of its configuration, and calls `git_check` around it."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from shlex import join, quote

from tools.shell.git_filter.forms import GENERAL_WITH_VALUE

START = "import sys; sys.path.append(sys.argv.pop(1)); from tools.sandbox.git_check import main; main()"
CHECK = [sys.executable, "-I", "-B", "-c", START, str(Path(__file__).parents[2])]

# A folder of links stands in for the repository's, as in git's own git-new-workdir. Only `config` is a copy.
STAND_IN = """#!/bin/sh
rest=":$PATH:"
while case $rest in *:@HERE@:*) true ;; *) false ;; esac; do rest=${rest%%:@HERE@:*}:${rest#*:@HERE@:}; done
rest=${rest#:}; PATH=${rest%:}
[ "$REINS_GIT" ] || exec git "$@"
export REINS_GIT_CHECKED=1
action= count=0 skip= moves= configures= linked=
for word do
  if [ "$skip" ]; then skip=; else
    case $word in @VALUED@) skip=1 ;; -*) ;; *) action=$word; break ;; esac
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
  mkdir -p "$REINS_GIT"; echo '["core.hookspath"]' >> "$REINS_GIT/refused"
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
if [ "$moves" ]; then @CHECK@ before "$@"; case $? in 75) exit 1 ;; 76) exit 0 ;; esac; fi
if [ -f "$REINS_GIT/input-$$" ]; then exec < "$REINS_GIT/input-$$"; rm "$REINS_GIT/input-$$"; fi  # The check read it.
[ "$linked" ] || exec git "$@"
earlier=$REINS_GIT/config-$$
case $action in config|remote) cp "$copy/config" "$earlier" ;; *) earlier= ;; esac
git "$@"; status=$?
if [ "$earlier" ] && ! cmp -s "$earlier" "$copy/config"; then
  @CHECK@ after "$real" "$earlier" "$copy/config"; [ $? != 75 ] || status=1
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

# It stands in the place of the system's git, for a program that names that by its path or clears the environment.
DIVERSION = """#!/bin/sh
name=${{0##*/}}
case $name in git-upload-*|git-receive-pack) exec {core}/git "${{name#git-}}" "$@" ;; esac
[ -z "$REINS_GIT_CHECKED" ] || exec {core}/git "$@"
export PATH={core}:"${{PATH:+$PATH:}}/usr/bin:/bin" {variables}
exec {folder}/git "$@"
"""


def write_stand_in(folder: Path) -> None:
    script = STAND_IN.replace("@VALUED@", "|".join(GENERAL_WITH_VALUE)).replace("@CHECK@", join(CHECK))
    folder.mkdir()
    _write(folder / "git", script.replace("@HERE@", quote(str(folder))))


def write_diversion(file: Path, folder: Path, core: str, variables: Mapping[str, str]) -> None:
    """`folder` has the stand-in, and `core` git's own programs, with a second copy of git."""
    assignments = join(f"{name}={value}" for name, value in variables.items())
    _write(file, DIVERSION.format(core=quote(core), folder=quote(str(folder)), variables=assignments))


def _write(file: Path, script: str) -> None:
    file.write_text(script, errors="surrogateescape")
    file.chmod(0o700)
