"""Output styles: standing instructions on how the model answers, chosen by the `outputStyle` setting."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.feature import Feature, Told
from agent.core.session import Session
from agent.definitions import homes, markdown_files, open_definition
from agent.options import Options

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.settings.load import Config

BUILT_IN = {
    "default": "",
    "Explanatory": "Teach as you work. Before and after a change, say briefly why you chose it over the alternatives, "
    "and what it shows about this codebase. Leave out general programming lore.",
    "Learning": "The user wants to learn by doing. Do the routine work yourself and explain your choices. Where a few "
    "lines hold a real design decision, mark the place in the code, say what is at stake, and wait for the user to "
    "write them.",
}


def find_styles(config: Config, plugins: Sequence[Plugin], bare: bool, without: str = "") -> dict[str, str]:
    """Each style's instructions, by name, `without` one scope's. An unusable file adds to `config.warnings`."""
    places = [(scope, "", home / "output-styles") for scope, home in homes(config, bare) if scope != without]
    places += [("plugin", f"{plugin.name}:", path) for plugin in plugins for path in plugin.output_style_paths()]
    styles = dict(BUILT_IN)
    for scope, prefix, place in reversed(places):
        for name, file in markdown_files(place):
            try:
                document = open_definition(Path(file), scope, config)
            except UserError as error:
                config.warnings.append(f"Skipped the output style {name}: {error}")
            else:
                styles[prefix + document.text("name", name)] = document.body.strip()
    return styles


class OutputStyle(Feature):
    """It is told as a note, so that a change keeps the system prompt, and the cache, as they are."""

    def __init__(self, session: Session, options: Options, plugins: Sequence[Plugin]) -> None:
        self.available = partial(find_styles, session.config, plugins, options.bare)
        self.name, self._text = "default", ""
        wanted = session.config.get("outputStyle", str, "") or "default"
        if wanted.lower() != "default":
            styles = self.available()
            if name := next((name for name in styles if name.casefold() == wanted.casefold()), None):
                self.name, self._text = name, styles[name]
            else:
                session.warn(f"There is no output style named {wanted}. Choose from: {', '.join(styles)}.")

    def choose(self, name: str) -> None:
        self.name, self._text = name, self.available()[name]

    def is_the_projects(self) -> bool:
        return self.name not in self.available("project")

    def news(self, told: Told) -> str:
        if not told.changed("output_style", self._text):
            return ""
        if not self._text:
            return "The earlier output style no longer applies."
        return f"From now on, answer in this style:\n{self._text}"
