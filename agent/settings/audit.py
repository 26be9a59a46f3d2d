"""What an audit of the rules found, and saving what it recommends."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from agent.settings.load import Config
from agent.settings.places import LOCAL_FILE
from agent.settings.updates import apply_updates, rules_update
from tools.text import plural

Destination = Literal["localSettings", "userSettings"]


class Breach(Struct):
    """A deny rule, and the calls that ran although it covers them."""

    rule: str
    times: int
    calls: list[str]


class DeadRule(Struct):
    rule: str
    why: str
    repair: str
    """The deny rule that was meant, where that can be told."""
    destination: Destination


class Suggestion(Struct):
    rules: list[str]
    """More than one when the calls need them together."""
    prompts_removed: int
    example: str


class Audit(Struct):
    calls: int
    transcripts: int
    all_projects: bool
    is_partial: bool
    """Older calls were left out."""
    denies: int
    breaches: list[Breach]
    dead: list[DeadRule]
    suggestions: list[Suggestion]
    prompts: int
    prompts_with_rules: int
    prompts_in_sandbox: int
    sandbox_works: bool

    @property
    def additions(self) -> list[tuple[str, Literal["allow", "deny"], Destination]]:
        destination: Destination = "userSettings" if self.all_projects else "localSettings"
        found: list[tuple[str, Literal["allow", "deny"], Destination]]
        found = [(dead.repair, "deny", dead.destination) for dead in self.dead if dead.repair]
        return found + [(rule, "allow", destination) for one in self.suggestions for rule in one.rules]

    def offer(self, config: Config) -> str:
        """Such as "3 rules to .claude/settings.local.json"."""
        state = str(config.places.state / "settings.json").replace(f"{config.places.home}/", "~/", 1)
        files = {state if where == "userSettings" else str(LOCAL_FILE) for _, _, where in self.additions}
        return f"{plural(len(self.additions), 'rule')} to {' and '.join(sorted(files))}"

    def save(self, config: Config) -> list[str]:
        """Returns a note on whatever could not be saved."""
        updates = [rules_update("addRules", [rule], behavior, where) for rule, behavior, where in self.additions]
        return list(dict.fromkeys(apply_updates(config, updates)))
