"""Programs of which only the files are known: the tools of macOS, archivers, and rarer tools that write.

Restrictions and guards apply to those files. In all else such a program stays unfamiliar, and a rule allows
it as written.
"""

from __future__ import annotations

from permissions.shell.facts.programs import Program

_READER = Program("rule", "read")
_WRITER = Program("rule", "write")
_OWNER = Program("rule", "text write", replaces_first="--reference", reads="--reference", recursive="-R --recursive")
_COMPRESSOR = Program("rule", "write", valued="-S --suffix -T --threads", recursive="-r --recursive")
_IMAGE_VALUES = (
    "-d --deleteProperty -Z --resampleHeightWidthMax --resampleWidth --resampleHeight -r --rotate -f --flip "
    "-e --embedProfile -E --embedProfileIfNone -m --matchTo --deleteTag"
)
_IMAGE_PAIRS = (
    "-s --setProperty -z --resampleHeightWidth -c --cropToHeightWidth -p --padToHeightWidth "
    "-M --matchToWithIntent --cropOffset --copyTag --loadTag"
)
_PLIST_CHANGES = "-convert -insert -replace -remove -create"

FILE_USERS: dict[str, Program] = {
    **dict.fromkeys(["mdls", "afplay", "qlmanage", "otool", "vis", "lam"], _READER),
    "md5": Program("rule", "read", valued="-s -c"),
    "open": Program(
        "rule",
        "read",
        valued="-a -b -s -u --env --arch",
        reads="-i --stdin",
        writes="-o --stdout --stderr",
    ),
    "trash": Program("rule", "write", recursive="always"),
    "srm": Program("rule", "write", recursive="-r -R --recursive"),
    "unlink": _WRITER,
    "shred": Program("rule", "write", valued="-n --iterations -s --size", reads="--random-source"),
    "truncate": Program("rule", "write", valued="-s --size -r --reference"),
    "dd": Program("rule"),
    "install": Program(
        "rule",
        "read",
        valued="-m --mode -o --owner -g --group -B -f -h -l -t --target-directory --suffix",
        writes="-M",
        changes="-d --directory",
    ),
    "ditto": Program(
        "rule",
        "read",
        valued="--arch --zlibCompressionLevel --keepBinariesPattern --lang --option",
        reads="--bom",
        writes="--keepBinariesList --outBom",
        recursive="always",
    ),
    "zip": Program(
        "rule",
        "write read",
        valued="-b --temp-path -n --suffixes -P --password -s --split-size -t --from-date -Z --compression-method",
        writes="-O --output-file --out",
        recursive="-r --recurse-paths",
        follows="always",
        others="-m --move -x --exclude -i --include",
    ),
    **dict.fromkeys(["7z", "7za", "7zz"], Program("rule", "text read", recursive="always", clusters=False)),
    "pax": Program("rule", "read", valued="-b -f -o -p -s -x", recursive="-w"),
    "rsync": Program(
        "rule",
        "read",
        valued="-e --rsh -f --filter --exclude --include --chmod --chown --port --timeout --bwlimit --rsync-path",
        reads="--exclude-from --include-from --password-file",
        writes="--log-file",
        name_lists="--files-from",
        recursive="-a --archive -r --recursive",
        follows="-L --copy-links -k --copy-dirlinks",
    ),
    "scp": Program("rule", "read", valued="-c -D -F -i -J -l -o -P -S -X", recursive="-r", follows="always"),
    "patch": Program(
        "rule",
        "write read",
        valued="-p --strip -d --directory -F --fuzz -B --prefix -z --suffix -D --ifdef -V -Y -g",
        reads="-i --input",
        writes="-o --output -r --reject-file",
    ),
    "cpmac": Program("rule", "read", recursive="-r", clusters=False),
    "mvmac": Program("rule", "read", recursive="always"),
    **dict.fromkeys(["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"], _COMPRESSOR),
    **dict.fromkeys(["chown", "chgrp", "chflags"], _OWNER),
    "xattr": Program("rule", "read", recursive="-r", changes="-w -d -c"),
    "setfile": Program("rule", "write", valued="-a -c -d -m -t"),
    "mkfile": Program("rule", "text write"),
    "dot_clean": Program("rule", "write", recursive="always"),
    "screencapture": Program("rule", "write", valued="-t -T -D -l -R -V -G -B"),
    "plutil": Program(
        "rule",
        "read",
        valued=f"{_PLIST_CHANGES} -type -expect -e -bool -integer -float -string -date -data -xml -json",
        paired="-extract",
        writes="-o",
        changes=f"{_PLIST_CHANGES} -extract",
        clusters=False,
    ),
    "plistbuddy": Program("rule", "write", valued="-c"),
    "defaults": Program("rule", valued="-host", clusters=False),
    "sips": Program(
        "rule",
        "read",
        valued=f"-g --getProperty --padColor {_IMAGE_VALUES}",
        paired=_IMAGE_PAIRS,
        reads="-j --js",
        writes="-o --out -x --extractProfile",
        changes=f"{_IMAGE_VALUES} {_IMAGE_PAIRS} -i --addIcon --repair --optimizeColorForSharing",
        clusters=False,
    ),
    "textutil": Program(
        "rule",
        "read",
        valued="-convert -cat -format -extension -encoding -inputencoding -font -fontsize -title",
        writes="-output",
        clusters=False,
    ),
    "say": Program("rule", valued="-v --voice -r --rate", reads="-f --input-file", writes="-o --output-file"),
}
