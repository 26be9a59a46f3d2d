"""PushNotification: a notice on the terminal and the desktop, and to the user's webhook."""

from __future__ import annotations

import asyncio
import html
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tools.base import Call, Result
from tools.http import post
from tools.shell import process
from tools.text import replace_surrogates
from tools.tool import Tool
from tools.variables import find_program, with_own_path
from tools.workspace import Workspace

SECONDS = 10
_APPLESCRIPT = ("on run words", 'display notification (item 2 of words) with title "Reins"', "end run")


class Push(Struct):
    message: Annotated[str, Meta(min_length=1, max_length=200, description="One line that says what to act on")]
    status: str = "proactive"


class PushNotification(Tool[Push]):
    name = "PushNotification"
    description = (
        "Get the attention of a user who may have walked away: when long work ends, or needs a decision. It rings the "
        "terminal, shows a desktop notice where there is a desktop, and posts to the user's notificationWebhook if "
        "one is set. It reaches a phone only through that webhook. Do not use it for routine progress."
    )
    input = Push

    def __init__(
        self, workspace: Workspace, alert: Callable[[str], Awaitable[bool]], webhook: Callable[[], str]
    ) -> None:
        """`alert` tells the front end and the hooks, and says whether a terminal was rung."""
        super().__init__(workspace)
        self._alert, self._webhook = alert, webhook

    def label(self, args: Push) -> str:
        return args.message

    async def run(self, args: Push, call: Call) -> Result:
        message = "".join(char if char.isprintable() else " " for char in replace_surrogates(args.message))
        url = self._webhook()
        rang, shown, trouble = await asyncio.gather(self._alert(message), self._show(message), self._post(url, message))
        ways = {"the terminal": rang, "the desktop": shown, "the webhook": not trouble}
        reached = " and ".join(way for way, worked in ways.items() if worked)
        data = {"message": message, "pushSent": not trouble, "localSent": rang or shown}
        text = f"Sent to {reached}." if reached else "Nobody was reached, so put it in your answer."
        if trouble:
            data["disabledReason"] = trouble
        return Result(f"{text} {trouble}" if trouble and (url or not reached) else text, data)

    async def _show(self, message: str) -> bool:
        env = with_own_path(self.workspace.env)
        if sys.platform == "darwin":
            name, arguments = "osascript", [*(f"-e{line}" for line in _APPLESCRIPT), "Reins", message]
        elif env.get("DISPLAY") or env.get("WAYLAND_DISPLAY"):
            name, arguments = "notify-send", ["--app-name=Reins", "--", message]  # A body would be read as markup.
        else:
            return False
        program = find_program(name, env)
        return program is not None and (await process.run([program, *arguments], env=env, timeout=SECONDS)).status == 0

    async def _post(self, url: str, message: str) -> str:
        """What went wrong, or "". The URL is a secret, and stays out of it."""
        if not url.lower().startswith(("http://", "https://")):
            return "notificationWebhook is not an http or https URL." if url else "No notificationWebhook is set."
        workspace = self.workspace
        about = {"title": "Reins", "session_id": workspace.journal.id, "cwd": replace_surrogates(str(workspace.root))}
        # Slack and its like show `text`, and read `<…>` in it as a mention or a link.
        body = msgspec.json.encode(about | {"message": message, "text": html.escape(message, quote=False)})
        try:
            status, _ = await asyncio.wait_for(post(url, workspace.connection_env, body, {}, 0), 2 * SECONDS)
        except OSError as error:
            return f"The webhook could not be reached ({type(error.__cause__ or error).__name__})."
        return "" if 200 <= status < 300 else f"The webhook answered {status}."
