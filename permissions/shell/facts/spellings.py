"""The other names under which a program runs."""

from __future__ import annotations

# Homebrew and MacPorts install these GNU tools with a `g` before their names.
_GNU_TOOLS = """
    [ awk b2sum base32 base64 basename basenc cat chgrp chmod chown chroot cksum cmp comm cp csplit cut date dd df diff
    dircolors dirname du echo egrep env expand expr factor false fgrep find fmt fold grep head install join kill link ln
    locate ls make md5sum mkdir mkfifo mknod mktemp mv nice nl nohup nproc numfmt od paste patch printenv printf pwd
    readlink realpath rm rmdir sed seq sha1sum sha224sum sha256sum sha384sum sha512sum shred shuf sleep sort split stat
    stdbuf stty sum tac tail tar tee test time timeout touch tr true truncate tsort uname unexpand uniq unlink wc which
    whoami xargs yes
"""
OTHER_NAMES = {f"g{tool}": tool for tool in _GNU_TOOLS.split()} | {
    "bsdtar": "tar",
    "gnutar": "tar",
    "gnumake": "make",
    "rmtrash": "trash",
    "trash-put": "trash",
}
# Unrelated programs have these names too, so they are never taken to be harmless.
SHARED_NAMES = ("gdu", "gcp", "rmtrash")
