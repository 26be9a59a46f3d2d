"""From the name that a user gives a model to the id that is sent, with all that the user has declared about it."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from agent.errors import UserError
from agent.model.catalogue import ALIASES, EFFORTS, ModelInfo, describe
from agent.model.platforms import Platform
from tools.variables import number, switch

SMALL = "small-fast"
"""The model for side requests."""
LONG_WINDOW, USUAL_WINDOW = 1_000_000, 200_000
_PINS = {alias: f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL" for alias in ALIASES}


class Names(Struct):
    """Every model of a session is named through this: the main one, fallbacks, subagents' and the advisor."""

    env: Mapping[str, str]
    platform: Platform
    overrides: Mapping[str, str] = {}
    """The `modelOverrides` setting: from Anthropic's ids to those of a deployment."""
    zero_retention: bool = False

    def look_up(self, wanted: str) -> ModelInfo:
        name, suffix = _split(wanted)
        for alias, meaning in self._indirect():
            if name.lower() == alias:
                name, suffix = _split(meaning + suffix)
        if name.lower() == "opusplan":
            phases = self.look_up(f"sonnet{suffix}"), self.look_up(f"opus{suffix}")
            return replace(phases[0], phases=phases)
        if (alias := name.lower()) in ALIASES:
            name, suffix = _split((self._variable(_PINS[alias]) or ALIASES[alias]) + suffix)
        info = self._sized(self._as_declared(self._identified(name), name), is_long=bool(suffix))
        if self.zero_retention and info.needs_retention:
            raise UserError(f"{info.id} needs 30 days of data retention, and zeroDataRetention is on")
        return info

    def _variable(self, name: str) -> str:
        return self.env.get(name, "").strip()

    def _indirect(self) -> list[tuple[str, str]]:
        """Names that stand for another name. A deployment that pins Opus and not Fable has no Fable."""
        lacks_fable = self._variable(_PINS["opus"]) and not self._variable(_PINS["fable"])
        return [
            (SMALL, self._variable("ANTHROPIC_SMALL_FAST_MODEL") or "haiku"),
            ("default", self._variable("ANTHROPIC_DEFAULT_MODEL") or "default"),
            ("default", "sonnet"),
            ("best", "opus" if lacks_fable else "fable"),
        ]

    def _identified(self, name: str) -> ModelInfo:
        info = describe(name)
        for usual, own in self.overrides.items():
            known = describe(usual)
            if name in (usual, own) or (name.startswith("claude-") and info.name and info.name == known.name):
                return replace(known, id=own)
        if not self.platform.switch:
            return info
        from agent.model.regions import id_on

        return replace(info, id=id_on(self.platform, info, self.env))

    def _as_declared(self, info: ModelInfo, name: str) -> ModelInfo:
        pins = [*_PINS.values(), "ANTHROPIC_CUSTOM_MODEL_OPTION"]
        pinned_by = [pin for pin in pins if _split(self._variable(pin))[0] == name]
        for pin in pinned_by:
            if listed := self._variable(f"{pin}_SUPPORTED_CAPABILITIES"):
                info = _capable_of(info, listed.lower().replace(",", " ").split())
        families = [alias for alias, pin in _PINS.items() if alias in info.name or (pin in pinned_by and not info.name)]
        if any(switch(self.env, f"DISABLE_PROMPT_CACHING_{family.upper()}") for family in families):
            info = replace(info, caches=False)
        return info

    def _sized(self, info: ModelInfo, is_long: bool) -> ModelInfo:
        window = LONG_WINDOW if is_long and not info.name else info.context_window
        if switch(self.env, "CLAUDE_CODE_DISABLE_1M_CONTEXT"):
            window = min(window, USUAL_WINDOW)
        if declared := number(self.env, "CLAUDE_CODE_MAX_CONTEXT_TOKENS", 0):
            window = min(window, declared) if info.name else declared
            info = replace(info, max_output=min(info.max_output, window // 2))
        return replace(info, context_window=window)


def _split(name: str) -> tuple[str, str]:
    """A name, and the `[1m]` that may follow it."""
    bare = name.strip()
    while bare.lower().endswith("[1m]"):
        bare = bare[: -len("[1m]")]
    return bare, "" if bare == name.strip() else "[1m]"


def _capable_of(info: ModelInfo, listed: list[str]) -> ModelInfo:
    needs = {"xhigh": "xhigh_effort", "max": "max_effort"}
    efforts = tuple(level for level in EFFORTS if needs.get(level, "effort") in listed)
    if "adaptive_thinking" in listed:
        return replace(info, efforts=efforts, thinking="adaptive")
    if "thinking" in listed:
        return replace(info, efforts=efforts, thinking="budget")
    return replace(info, efforts=efforts, thinking=None)
