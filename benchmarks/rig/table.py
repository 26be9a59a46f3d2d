"""Figures, their targets, and the Markdown table that shows both."""

from itertools import cycle

from msgspec import Struct

HEADER = "| Measure | Reins | Beside | Target | Result |\n|---|---|---|---|---|"


class Target(Struct):
    """At most `times` the figure of the yardstick named `of`, and `plus` more. With no yardstick, just `plus`."""

    plus: float = 0
    times: float = 1
    of: str = ""


class Row(Struct):
    what: str
    figures: list[float]
    """One, or one for each front end."""
    unit: str = "ms"
    beside: dict[str, list[float]] = {}
    """Yardsticks by name. Each has one figure, or as many as `figures`."""
    target: Target | None = None

    @property
    def missed(self):
        target = self.target
        return bool(target) and any(ours > target.times * theirs + target.plus for ours, theirs in self._pairs())

    def __str__(self):
        beside = "; ".join(f"{name} {_numbers(figures)}" for name, figures in self.beside.items())
        return line(self.what, f"{_numbers(self.figures)} {self.unit}", beside, self._goal(), self._result())

    def _pairs(self):
        return zip(self.figures, cycle(self.beside[self.target.of] if self.target.of else [0]))

    def _goal(self):
        if not (target := self.target):
            return ""
        yardstick = target.of if target.times == 1 else f"{target.times:g} × {target.of}"
        return " + ".join(filter(None, [yardstick, target.plus and f"{target.plus:g} {self.unit}"]))

    def _result(self):
        if not self.target:
            return ""
        verdict = "**missed**" if self.missed else "met"
        if not self.target.of:
            return verdict
        if self.target.plus and self.target.times == 1:
            return f"{verdict}: {max(ours - theirs for ours, theirs in self._pairs()):+.0f} {self.unit}"
        return f"{verdict}: {max(ours / theirs for ours, theirs in self._pairs()):.2f} ×"


def line(*cells):
    return "| " + " | ".join([*cells, *[""] * (5 - len(cells))]) + " |"


def _numbers(figures):
    return " / ".join(f"{figure:,.{2 if figure < 1 else 1 if figure < 20 else 0}f}" for figure in figures)
