"""PushNotification: a notice on the terminal and the desktop, and to the user's webhook."""

from __future__ import annotations

import asyncio
import html
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tools.base import Call, Result, Tool
from tools.http import pool_for
from tools.shell import process
from tools.text import mend
from tools.threads import in_thread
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
        message = "".join(char if char.isprintable() else " " for char in mend(args.message))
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
        env = self.workspace.env
        if sys.platform == "darwin":
            name, arguments = "osascript", [*(f"-e{line}" for line in _APPLESCRIPT), "Reins", message]
        elif env.get("DISPLAY") or env.get("WAYLAND_DISPLAY"):
            name, arguments = "notify-send", ["--app-name=Reins", "--", message]  # A body would be read as markup.
        else:
            return False
        program = process.find_program(name, env)
        return program is not None and (await process.run([program, *arguments], env=env, timeout=SECONDS)).status == 0

    async def _post(self, url: str, message: str) -> str:
        """What went wrong, or "". The URL is a secret, and stays out of it."""
        if not url.lower().startswith(("http://", "https://")):
            return "notificationWebhook is not an http or https URL." if url else "No notificationWebhook is set."
        import urllib3

        workspace = self.workspace
        about = {"title": "Reins", "session_id": workspace.journal.id, "cwd": mend(str(workspace.root))}
        # Slack and its like show `text`, and read `<…>` in it as a mention or a link.
        body = msgspec.json.encode(about | {"message": message, "text": html.escape(message, quote=False)})

        def send() -> int:
            with pool_for(url, workspace.env, timeout=SECONDS) as pool:
                headers = {"Content-Type": "application/json"}
                with pool.urlopen(
                    "POST", url, body=body, headers=headers, redirect=False, preload_content=False
                ) as got:
                    return got.status

        try:
            status = await asyncio.wait_for(in_thread(send), 2 * SECONDS)
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            return f"The webhook could not be reached ({type(error).__name__})."
        return "" if 200 <= status < 300 else f"The webhook answered {status}."
