"""`reins -p`: answer what is asked, say how it went, and exit."""

from __future__ import annotations

import asyncio
import os
import select
import signal
import stat
import sys
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from agent import UserError
from agent.assemble import App, open_app
from agent.commands import CLEAR
from agent.core.build import configure
from agent.core.inbox import Prompt
from agent.features.local import local_server
from agent.headless.driver import Driver, run_command
from agent.headless.output import Output, complain
from agent.model.endpoint import LocalServer
from agent.options import STREAM_ONLY, Options
from agent.settings.load import Config
from tools.files.text import encoding_of

if TYPE_CHECKING:
    from agent.headless.client import Client

LIMIT = 10 * 1024 * 1024
PATIENCE_SECONDS = 3
ADVICE = "if there is none, close it or add < /dev/null"


def read_prompt(argument: str | None) -> str:
    piped = _piped(is_needed=not (argument or "").strip())
    prompt = "\n".join(part for part in (argument, piped) if part and part.strip())
    if not prompt:
        raise UserError("there is no prompt: give one as an argument, or pipe it in")
    return prompt


def _piped(is_needed: bool) -> str:
    if sys.stdin is None or os.isatty(0):
        return ""
    data = bytearray()
    notice_at: float | None = time.monotonic() + PATIENCE_SECONDS
    while len(data) <= LIMIT:
        if select.select([0], [], [], notice_at and max(notice_at - time.monotonic(), 0))[0]:
            if not (chunk := os.read(0, 1 << 20)):
                encoding = encoding_of(bytes(data[:4]))
                return data[len(encoding.mark) :].decode(encoding.codec, "replace")
            data += chunk
        elif not (data or is_needed) and stat.S_ISSOCK(os.fstat(0).st_mode):
            # Node gives each child a socket, and leaves it open even with nothing to send.
            complain(f"nothing came on standard input in {PATIENCE_SECONDS} s, so it is ignored ({ADVICE})")
            return ""
        else:
            complain(f"waiting for standard input to end ({ADVICE})")
            notice_at = None
    raise UserError("piped input is over the limit of 10 MB; put it in a file, and name that in the prompt")


def run_headless(options: Options) -> int:
    output = Output(options)
    try:
        _check_stream_flags(options)
        client = None
        if options.input_format == "stream-json":
            from agent.headless.client import Client

            client = Client(output)
            options = client.launch(options)
        config = configure(options)
        _warn_of_distrust(options, config)
        if options.setup == "init-only":
            return asyncio.run(_only_set_up(options, config, output))
        text = read_prompt(options.prompt) if options.input_format == "text" else options.prompt
        with local_server(options, config, None, complain) as local:
            return asyncio.run(_Run(options, config, local, output, client).main([Prompt(text)] if text else []))
    except UserError as error:
        output.fail_to_start(str(error))
        raise


async def _only_set_up(options: Options, config: Config, output: Output) -> int:
    options.persist = False
    async with open_app(options, config, output) as app:
        output.follow(app)
        await app.hooks.before_turn()
    return 0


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
    def __init__(
        self, options: Options, config: Config, local: LocalServer | None, output: Output, client: Client | None
    ) -> None:
        self.options, self.config, self.local, self.output = options, config, local, output
        self.client = client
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
        if self.client:
            self.client.listen(approves=asked == "stdio")
        elif asked == "stdio":
            raise UserError("--permission-prompt-tool stdio needs --input-format stream-json")
        if asked and asked != "stdio":
            self.output.approve_by_tool(asked)

    async def _converse(self, prompts: list[Prompt]) -> None:
        options, earlier = self.options, None
        front_end = self.client.front_end if self.client else None
        while True:
            async with open_app(options, self.config, self.output, self.local, earlier, front_end) as app:
                self.output.follow(app)
                for prompt in prompts:
                    app.session.inbox.submit(prompt)
                if earlier:
                    self.output.emit({"type": "conversation_reset", "new_conversation_id": app.session.file.id})
                    await run_command(app, CLEAR)
                if not await self._drive(app):
                    return
                app.session.end_reason, prompts = "clear", app.session.inbox.take_back()
            options, earlier = options.for_new_session(), app

    async def _drive(self, app: App) -> bool:
        client, inbox = self.client, app.session.inbox
        serving = asyncio.create_task(client.serve(app, inbox.wake)) if client else None
        self.driver = Driver(
            app.session, lambda: bool(serving and not serving.done()), self.output.show_idle, partial(run_command, app)
        )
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
