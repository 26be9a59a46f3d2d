"""Make docs/repl.png from a real run of the REPL. The model is scripted; the tools and the screen are real.

    python scripts/screenshot.py [PICTURE]

Needs the dev extra and the DejaVu Sans Mono font.
"""

import os
import sys
import tempfile
from pathlib import Path
from string import hexdigits

from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.repl.terminal import Terminal  # noqa: E402
from tests.support.fake_api import FakeApi  # noqa: E402
from tests.support.replies import Reply, call  # noqa: E402

DARK = {
    "paper": "#16181d",
    "default": "#d7dae0",
    "red": "#f07178",
    "green": "#98c379",
    "brown": "#e5c07b",
    "blue": "#61afef",
    "magenta": "#c678dd",
    "cyan": "#56b6c2",
}
LIGHT = {
    "paper": "#ffffff",
    "default": "#24292f",
    "red": "#cf222e",
    "green": "#116329",
    "brown": "#9a6700",
    "blue": "#0969da",
    "magenta": "#8250df",
    "cyan": "#1b7c83",
}
FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 25, 15, 33, 36

PRICES = '''\
def total(prices, discount=0):
    """The sum in cents, less a discount in percent."""
    cents = sum(prices)
    return int(cents * (1 - discount / 100))
'''
TESTS = """\
from prices import total


def test_plain():
    assert total([250, 750]) == 1000


def test_discount():
    assert total([1000], discount=7) == 930
"""
CAUSE = """\
`1000 * (1 - 7 / 100)` is **929.9999999999999** in floating point, and `int` cuts it down. Whole numbers avoid that:

```python
cents * (100 - discount) // 100
```"""


def picture(terminal, palette=DARK):
    rows = terminal.rows[: terminal.text.count("\n") + 1]
    size = (terminal.emulator.columns * CELL_WIDTH + 2 * MARGIN, len(rows) * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, palette["paper"])
    draw = ImageDraw.Draw(image, "RGBA")
    fonts = [ImageFont.truetype(f"DejaVuSansMono{face}.ttf", FONT_SIZE) for face in ("", "-Bold")]
    for y, row in enumerate(rows):
        for x, cell in sorted(row.items()):
            left, top = MARGIN + x * CELL_WIDTH, MARGIN + y * CELL_HEIGHT
            ink, paper = _colour(cell.fg, palette, "default"), _colour(cell.bg, palette, "paper")
            if cell.reverse:
                ink, paper = paper, ink
            draw.rectangle((left, top, left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1), paper)
            if cell.data == "▌":  # Terminals draw blocks themselves, to the cell's full height.
                draw.rectangle((left, top, left + CELL_WIDTH // 2, top + CELL_HEIGHT - 1), ink)
            else:
                draw.text((left, top + 1), cell.data, _faint(ink, palette) if cell.blink else ink, fonts[cell.bold])
    return image


def _colour(name, palette, default):
    if name == "default":
        return palette[default]
    return palette.get(name.removeprefix("bright"), palette[default]) if name.strip(hexdigits) else f"#{name}"


def _faint(ink, palette):
    return Image.blend(*(Image.new("RGB", (1, 1), colour) for colour in (ink, palette["paper"])), 0.42).getpixel((0, 0))


def main():
    with tempfile.TemporaryDirectory() as home, FakeApi() as api:
        project = Path(home, "shop").resolve()
        project.mkdir()
        (project / "prices.py").write_text(PRICES)
        (project / "test_prices.py").write_text(TESTS)
        (project / "CHANGES.md").write_text("# Changes\n")
        (project / ".gitignore").write_text("__pycache__/\n.pytest_cache/\n")
        fix = {"old_string": "int(cents * (1 - discount / 100))", "new_string": "cents * (100 - discount) // 100"}
        api.script(
            Reply(call("Grep", pattern="discount"), call("Read", file_path="prices.py")),
            Reply(CAUSE, call("Edit", file_path="prices.py", **fix)),
            Reply(call("Bash", command="pytest -q && echo '- Discounts are exact.' >> CHANGES.md")),
            Reply("Both tests pass, and the change log has its line."),
        )
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = api.env | {"HOME": str(project.parent), "PATH": path, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        env["COLORTERM"] = "truecolor"
        flags = ("--permission-mode", "acceptEdits", "--allowed-tools", "Bash(pytest *)", "Bash(echo *)")
        terminal = Terminal(*flags, env=env, cwd=project, columns=92, rows=60)
        try:
            terminal.wait_idle()
            terminal.send("A 7% discount comes out a cent short. Fix it, and note it in the change log.")
            terminal.wait_idle("Tab to review")
            picture(terminal).quantize(255, Image.Quantize.FASTOCTREE).save(
                sys.argv[1] if sys.argv[1:] else ROOT / "docs/repl.png", optimize=True
            )
        finally:
            terminal.close()


if __name__ == "__main__":
    main()
