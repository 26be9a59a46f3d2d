"""The monitors that plugins declare. Like a plugin's hooks, they run unasked and outside the sandbox."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct

from agent.definitions.plugin import Plugin
from agent.definitions.variables import fill_for_shell
from tools.monitor.tool import follow_output, open_feed
from tools.text import Json
from tools.workspace import Workspace

ALWAYS, ON_SKILL = "always", "on-skill-invoke:"


class Declared(Struct):
    name: str
    command: str
    description: str = ""
    when: str = ALWAYS


class PluginMonitors:
    def __init__(
        self, workspace: Workspace, entries: Iterable[tuple[Plugin, Json]], show: Callable[[str], None]
    ) -> None:
        self._workspace = workspace
        self._show = show
        self._waiting: defaultdict[str, list[tuple[Plugin, Declared]]] = defaultdict(list)
        """By the full name of the skill that starts them, or by ""."""
        for plugin, entry in entries:
            try:
                skill, declared = read_monitor(plugin, entry)
                self._waiting[skill].append((plugin, declared))
            except ValueError as error:
                plugin.warn(f"Skipped a monitor of the plugin {plugin.name}: {error}")

    def start(self, skill: str = "") -> None:
        for plugin, declared in self._waiting.pop(skill, ()):
            self._start(plugin, declared)

    def _start(self, plugin: Plugin, declared: Declared) -> None:
        shell = self._workspace.shell
        description = f"{plugin.name}: {declared.description or declared.name}"
        feed, output = open_feed(self._workspace, description, "", self._show)

        async def source() -> str:
            launch = await shell.launch_unconfined(fill_for_shell(declared.command, plugin.variables))
            launch.env = launch.env | plugin.variables
            job = shell.runner.start(launch, output)
            output.save()
            return await follow_output(job, feed)

        feed.start(source(), None)


def read_monitor(plugin: Plugin, entry: Json) -> tuple[str, Declared]:
    """With the skill that starts it, if any. Raises ValueError."""
    declared = msgspec.convert(entry, Declared)
    return _skill_of(plugin, declared.when), declared


def _skill_of(plugin: Plugin, when: str) -> str:
    if when == ALWAYS:
        return ""
    if not when.startswith(ON_SKILL):
        raise ValueError(f'`when` must be "{ALWAYS}" or "{ON_SKILL}NAME", not {when!r}')
    return f"{plugin.name}:{when.removeprefix(ON_SKILL).removeprefix(f'{plugin.name}:')}"
