"""The colours that depend on the terminal's background: those of diffs. All else uses the terminal's own palette."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from agent.render.lines import BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW

if TYPE_CHECKING:
    from agent.settings.load import Config

NAMES = ("auto", "dark", "light", "dark-daltonized", "light-daltonized", "dark-ansi", "light-ansi")
TRUE_COLOUR = 1 << 24
BACKGROUND_QUERY = "\x1b]11;?\x1b\\"
BACKGROUND_REPLY = re.compile(r"\x1b\]11;([^\x07\x1b]{0,40})(?:\x07|\x1b\\)")


class CodeColours(Struct, frozen=True):
    """The colours of code, as rich names them. These defaults are the terminal's own."""

    text: str = ""
    comment: str = "dim"
    keyword: str = MAGENTA
    string: str = GREEN
    number: str = YELLOW
    function: str = BLUE
    builtin: str = CYAN


class Tint(Struct, frozen=True):
    """How added or removed lines look. Without backgrounds, the whole line takes the sign's colour."""

    sign: str
    row: str = ""
    word: str = ""


class Palette(Struct, frozen=True):
    code: CodeColours
    added: Tint
    removed: Tint


# From the fixed part of the 256 colours, so that they are the same at both depths.
_INKS = {
    "dark": CodeColours(*(f"color({number})" for number in (253, 249, 219, 186, 223, 117, 122))),
    "light": CodeColours(*(f"color({number})" for number in (234, 240, 91, 22, 94, 20, 24))),
}
# Each in true colour and then in 256, where the nearest colour to a dark tint would be grey.
_TINTS = {
    ("dark", GREEN): (Tint("#87ff87", "#12331c", "#1c6630"), Tint("color(120)", "color(22)", "color(28)")),
    ("dark", RED): (Tint("#ffafaf", "#42161a", "#8a252c"), Tint("color(217)", "color(52)", "color(124)")),
    ("dark", BLUE): (Tint("#87d7ff", "#102c4c", "#1a559c"), Tint("color(117)", "color(17)", "color(25)")),
    ("light", GREEN): (Tint("#005f00", "#dffbe3", "#9de8ad"), Tint("color(22)", "color(194)", "color(120)")),
    ("light", RED): (Tint("#af0000", "#ffe6e4", "#ffb3ae"), Tint("color(124)", "color(224)", "color(217)")),
    ("light", BLUE): (Tint("#0000af", "#deeeff", "#a3cfff"), Tint("color(19)", "color(195)", "color(153)")),
}


class Theme:
    """The `theme` setting, and what is known of the terminal. What is drawn after a change follows it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.name = "auto"
        """One of `NAMES`. Any other, such as a custom theme of Claude Code's, counts as `auto`."""
        self.highlights_syntax = True
        self.colours = _colours(env)
        self._has_light_background = env.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")

    def configure(self, config: Config) -> None:
        self.name = config.get("theme", str, "") or str(config.claude_state.get("theme", "auto"))
        self.highlights_syntax = not config.get("syntaxHighlightingDisabled", bool, False)

    @property
    def follows_terminal(self) -> bool:
        return self.name not in NAMES[1:] and self.colours > 16

    def note_background(self, colour: str) -> None:
        """Take the terminal's answer to `BACKGROUND_QUERY`, such as `rgb:ffff/ffff/dddd`."""
        if found := re.match(r"rgba?:([\da-f]{1,4})/([\da-f]{1,4})/([\da-f]{1,4})", colour.lower()):
            red, green, blue = (int(part, 16) / (16 ** len(part) - 1) for part in found.groups())
            self._has_light_background = 0.3 * red + 0.59 * green + 0.11 * blue > 0.5

    @property
    def palette(self) -> Palette:
        shade, _, variant = self.name.partition("-")
        if self.name not in NAMES[1:]:
            shade, variant = "light" if self._has_light_background else "dark", ""
        added = BLUE if variant == "daltonized" else GREEN
        if variant == "ansi" or self.colours <= 16:
            return Palette(CodeColours(), Tint(added), Tint(RED))
        depth = 0 if self.colours == TRUE_COLOUR else 1
        return Palette(_INKS[shade], _TINTS[shade, added][depth], _TINTS[shade, RED][depth])


def _colours(env: Mapping[str, str]) -> int:
    term = env.get("TERM", "")
    if env.get("NO_COLOR") or term == "dumb":
        return 0
    is_modern = re.search("direct|kitty|ghostty|alacritty|wezterm|foot", term) or "WT_SESSION" in env
    if is_modern or env.get("COLORTERM") in ("truecolor", "24bit"):
        return TRUE_COLOUR
    return 256 if "256" in term else 16


THEME = Theme(os.environ)
