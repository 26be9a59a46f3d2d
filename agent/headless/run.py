"""`reins -p`: answer what is asked, say how it went, and exit."""

from __future__ import annotations

import asyncio
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.assemble.app import App, configure, open_app
from agent.assemble.local import local_server
from agent.core.seams import Prompt
from agent.errors import UserError
from agent.flags import STREAM_ONLY
from agent.headless.driver import Driver
from agent.headless.local_commands import run_command
from agent.headless.output import Output, complain
from agent.headless.stdin import read_prompt
from agent.model.endpoint import LocalServer
from agent.options import Options
from agent.settings.load import Config

if TYPE_CHECKING:
    from agent.headless.client import Client


def run_headless(options: Options) -> int:
    output = Output(options)
    try:
        _check_stream_flags(options)
        config = configure(options)
        _warn_of_distrust(options, config)
        text = read_prompt(options.prompt) if options.input_format == "text" else options.prompt
        with local_server(options, config, None, complain) as local:
            return asyncio.run(_Run(options, config, local, output).main([Prompt(text)] if text else []))
    except UserError as error:
        output.fail_to_start(str(error))
        raise


def _check_stream_flags(options: Options) -> None:
    """Claude Code passes over the last two, so a script that has them must go on working."""
    if options.output_format == "stream-json":
        return
    for name in STREAM_ONLY:
        if getattr(options, name):
            problem = f"--{name.replace('_', '-')} works only with --output-format stream-json"
            if name not in STREAM_ONLY[-2:]:
                raise UserError(problem)
            complain(problem)


def _warn_of_distrust(options: Options, config: Config) -> None:
    if options.trust is None and (held_back := config.held_back):
        more = f" and {len(held_back) - 3} more" if len(held_back) > 3 else ""
        complain(f"this project is not trusted, so these do not apply: {'; '.join(held_back[:3])}{more}. See --trust.")


class _Run:
    def __init__(self, options: Options, config: Config, local: LocalServer | None, output: Output) -> None:
        self.options, self.config, self.local, self.output = options, config, local, output
        self.client: Client | None = None
        self.driver: Driver | None = None
        self.signalled: int | None = None

    async def main(self, prompts: list[Prompt]) -> int:
        self._choose_who_answers()
        work = asyncio.create_task(self._converse(prompts))
        self._watch_signals(work)
        with suppress(asyncio.CancelledError):
            await work
            if self.driver and self.driver.failure:
                self.output.fail_late(self.driver.failure)
            self.output.finish()
        if self.client and self.client.failure:
            raise self.client.failure
        if self.signalled == signal.SIGINT and self.options.output_format == "stream-json":
            return 0
        return 128 + self.signalled if self.signalled else int(self.output.failed)

    def _choose_who_answers(self) -> None:
        asked = self.options.permission_prompt_tool if self.options.permission_prompts == "host" else None
        if self.options.input_format == "stream-json":
            from agent.headless.client import Client

            self.client = Client(self.output, approves=asked == "stdio")
        elif asked == "stdio":
            raise UserError("--permission-prompt-tool stdio needs --input-format stream-json")
        if asked and asked != "stdio":
            self.output.approve_by_tool(asked)

    async def _converse(self, prompts: list[Prompt]) -> None:
        options, earlier = self.options, None
        while True:
            async with open_app(options, self.config, self.output, self.local, earlier) as app:
                self.output.follow(app)
                app.ask_client = self.client.channel.request if self.client else None
                for prompt in prompts:
                    app.session.inbox.submit(prompt)
                if earlier:
                    self.output.emit({"type": "conversation_reset", "new_conversation_id": app.session.file.id})
                    await run_command(app.session, "clear")
                if not await self._drive(app):
                    return
                app.end_reason, prompts = "clear", app.session.inbox.take_back()
            options, earlier = options.for_new_session(), app

    async def _drive(self, app: App) -> bool:
        client, inbox = self.client, app.session.inbox
        serving = asyncio.create_task(client.serve(app, inbox.wake)) if client else None
        self.driver = Driver(app.session, lambda: bool(serving and not serving.done()), self.output.show_idle)
        try:
            if app.mcp:
                await app.mcp.ready()
            return await self.driver.run()
        finally:
            if serving:
                serving.cancel()
                await asyncio.wait([serving])

    def _watch_signals(self, work: asyncio.Task[None]) -> None:
        def stop(number: int) -> None:
            if self.signalled == number:
                return  # Cancelling again would cut short the clean-up that the first one began.
            self.signalled = number
            if number == signal.SIGINT and self.driver:
                self.driver.stop()
            else:
                work.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        self.output.on_closed = lambda: stop(signal.SIGPIPE)
