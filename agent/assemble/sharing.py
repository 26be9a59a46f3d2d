"""What is handed to the user besides answers: notices, files, pages and the findings of a review."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from agent.assemble.commands import offer, saying
from agent.core.events import Notice
from agent.core.seams import Command
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App

REVIEW = """\
Review code for faults. Unless the user names something below (a pull request, a branch, a commit or files), review \
the uncommitted changes, or if there are none, this branch against the one that it will merge into. Read enough of \
the code around each change to know how it is called. Look for wrong results, lost data, security holes, races, and \
breaches of the project's own written rules; leave out what a formatter or linter would say. For each suspicion, find \
the input or state that sets it off, and drop it if there is none. Change no file. Then call ReportFindings once, with \
every finding or an empty list. Mark a finding CONFIRMED only if you traced it or ran it. If that tool is not \
available, list the findings in your answer."""
ONBOARDING = """\
Write ONBOARDING.md at the project's root, for a teammate on their first day; if it exists, bring it up to date and \
keep what people wrote. Cover what the project is, how to set it up, run it and test it, where things are, the team's \
conventions, the skills, commands, agents and MCP servers that the project provides, and a good first task. Take every \
fact from the project's own files and history, and put no secret or personal path in it. Then call \
ShareOnboardingGuide, and give the user the link."""


def wire(app: App) -> None:
    session = app.session
    host, toolbox = session.host, session.toolbox

    async def alert(message: str) -> bool:
        host.show(Notice(message, alerts=True))
        kind = "push_notification"
        await session.seams.hooks.fire("Notification", kind, notification_type=kind, message=message, title="Reins")
        return host.watches_output

    webhook = partial(app.config.get, "notificationWebhook", str, "")
    toolbox.add("PushNotification", lazily("tools.sharing.notification:PushNotification", alert, webhook))
    toolbox.add("SendUserFile", lazily("tools.sharing.send_file:SendUserFile"))
    for name in ("Artifact", "ShareOnboardingGuide"):
        toolbox.add(name, lazily(f"tools.sharing.artifact:{name}", app.config.places.state / "artifacts"))
    toolbox.add("ReportFindings", lazily("tools.findings:ReportFindings", host.watches_output))
    offer(
        session,
        Command("review", "Look for faults in the current changes", saying(REVIEW), "[what]"),
        Command("team-onboarding", "Write a guide for new teammates, as a page", saying(ONBOARDING)),
    )
