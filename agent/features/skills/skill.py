"""One skill, as its file describes it."""

from __future__ import annotations

import re
from pathlib import Path

from msgspec import Struct

from agent import UserError
from agent.definitions.front_matter import Document
from permissions import split_rules
from tools.text import single_spaced

LONGEST_DESCRIPTION = 1536


class Skill(Struct):
    """What every start needs is read at once. The rest waits in `document` until the skill is used."""

    name: str
    path: Path
    scope: str
    trusted: bool
    """When false it is a plain prompt: it grants nothing and runs nothing."""
    document: Document
    description: str
    argument_hint: str
    for_model: bool
    for_user: bool
    paths: list[str]
    """The model hears of it once it has touched a file that one of these matches."""
    variables: dict[str, str]

    @classmethod
    def read(
        cls, name: str, path: Path, scope: str, trusted: bool, document: Document, variables: dict[str, str]
    ) -> Skill:
        """Raises UserError, which names the file."""
        if not name.isprintable():
            raise UserError(f"{path}: its name holds a control character.")
        about = document.text("description") or _first_paragraph(document.body)
        about = f"{about} {document.text('when_to_use')}"
        return cls(
            name,
            path,
            scope,
            trusted,
            document,
            single_spaced(about, LONGEST_DESCRIPTION),
            document.text("argument-hint"),
            not document.flag("disable-model-invocation"),
            document.flag("user-invocable", True),
            document.items("paths"),
            variables,
        )

    @property
    def is_command(self) -> bool:
        """A lone file, where a skill proper has a folder of its own."""
        return self.path.name.lower() != "skill.md"

    @property
    def aliases(self) -> tuple[str, ...]:
        """A plugin's skill can be typed without the plugin's name, and by the `name` in its front matter."""
        if self.scope != "plugin":
            return ()
        plugin, _, short = self.name.partition(":")
        own = "-".join(self.document.text("name").split()) or short
        return short, own, f"{plugin}:{own}"

    @property
    def allowed_tools(self) -> list[str]:
        return self._rules("allowed-tools") if self.trusted else []

    @property
    def disallowed_tools(self) -> list[str]:
        return self._rules("disallowed-tools")

    @property
    def argument_names(self) -> list[str]:
        return [name for item in self.document.items("arguments") for name in item.split() if not name.isdigit()]

    @property
    def model(self) -> str:
        return "" if (name := self.document.text("model")).lower() == "inherit" else name

    @property
    def effort(self) -> str:
        return self.document.text("effort").lower()

    @property
    def forks(self) -> bool:
        return self.document.text("context").lower() == "fork"

    def _rules(self, key: str) -> list[str]:
        return [rule for item in self.document.items(key) for rule in split_rules(item)]


def _first_paragraph(body: str) -> str:
    return re.split(r"\n[ \t]*\n", body.lstrip()[: 2 * LONGEST_DESCRIPTION], maxsplit=1)[0].lstrip("# ")
