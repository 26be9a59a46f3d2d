"""Adding the `/name` commands that come with Reins."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from agent.core.seams import Command
from agent.core.session import Session


def offer(session: Session, *commands: Command) -> None:
    """The user's own command of the same name wins."""
    for command in commands:
        session.seams.commands.setdefault(command.name, command)


def saying(instructions: str) -> Callable[[str], Awaitable[str]]:
    """For a command that stands for fixed instructions, followed by whatever the user added."""

    async def expand(wishes: str) -> str:
        return f"{instructions}\n\n{wishes}".strip()

    return expand
