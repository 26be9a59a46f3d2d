"""What is handed to the user besides answers: notices, files, pages and the findings of a review."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from agent.core import hooks
from agent.core.events import Notice
from agent.core.feature import Command, Feature
from agent.core.session import Session
from tools.registry import Offer, lazily

ONBOARDING = """\
Write ONBOARDING.md at the project's root, for a teammate on their first day; if it exists, bring it up to date and \
keep what people wrote. Cover what the project is, how to set it up, run it and test it, where things are, the team's \
conventions, the skills, commands, agents and MCP servers that the project provides, and a good first task. Take every \
fact from the project's own files and history, and put no secret or personal path in it. Then call \
ShareOnboardingGuide, and give the user the link."""


class Sharing(Feature):
    def __init__(self, session: Session) -> None:
        self._session = session

    def tools(self) -> Iterator[Offer]:
        config = self._session.config
        webhook = partial(config.get, "notificationWebhook", str, "")
        yield Offer("PushNotification", lazily("tools.sharing.notification:PushNotification", self._alert, webhook))
        yield Offer("SendUserFile", lazily("tools.sharing.send_file:SendUserFile"))
        cause = config.turned_off("Artifact", "CLAUDE_CODE_DISABLE_ARTIFACT")
        for name in ("Artifact", "ShareOnboardingGuide"):
            make = lazily(f"tools.sharing.artifact:{name}", config.places.state / "artifacts")
            yield Offer(name, make, unavailable=cause and f"{cause} to be unset")
        is_shown = self._session.host.watches_output
        yield Offer("ReportFindings", lazily("tools.sharing.findings:ReportFindings", is_shown))

    def commands(self) -> list[Command]:
        return [Command.saying("team-onboarding", "Write a guide for new teammates, as a page", ONBOARDING)]

    async def _alert(self, message: str) -> bool:
        session = self._session
        session.host.show(Notice(message, alerts=True))
        await session.hooks.fire(hooks.Notification("push_notification", message))
        return session.host.watches_output
