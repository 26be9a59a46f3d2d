"""The hook events of a team. An event is known by the name of its class."""

from __future__ import annotations

from agent.core import hooks
from tools.text import Json


class TeammateIdle(hooks.HookEvent):
    teammate_name: str
    team_name: str


class TeamTaskEvent(hooks.TaskEvent):
    team_name: str
    teammate_name: str
    """Empty for the lead, and then left out."""

    @property
    def fields(self) -> Json:
        return {key: value for key, value in super().fields.items() if value or key != "teammate_name"}


class TaskCreated(TeamTaskEvent):
    pass


class TaskCompleted(TeamTaskEvent):
    pass
