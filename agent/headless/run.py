"""`reins -p`: answer a prompt, say how it went, and exit."""

from __future__ import annotations

import asyncio
import signal

from agent.assemble.app import App, configure, open_app
from agent.assemble.local import local_server
from agent.headless.output import Output, complain
from agent.headless.stdin import read_prompt
from agent.model.endpoint import LocalServer
from agent.options import Options
from agent.settings.load import Config


def run_headless(options: Options) -> int:
    config = configure(options)
    if options.trust is None and (held_back := config.held_back):
        more = f" and {len(held_back) - 3} more" if len(held_back) > 3 else ""
        complain(f"this project is not trusted, so these do not apply: {'; '.join(held_back[:3])}{more}. See --trust.")
    prompt = read_prompt(options.prompt)
    with local_server(options, config, None, complain) as local:
        return asyncio.run(_Run(options).main(prompt, config, local))


class _Run:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.output = Output(options)
        self.signalled: int | None = None

    async def main(self, prompt: str, config: Config, local: LocalServer | None) -> int:
        status = 1
        async with open_app(self.options, config, self.output, local) as app:
            self.output.app = app
            work = asyncio.create_task(app.session.ask(prompt))
            self._watch_signals(app, work)
            await asyncio.wait([work])
            if not work.cancelled():
                status = int(work.result().ending != "completed")
                self.output.finish()
        if self.signalled == signal.SIGINT and self.options.output_format == "stream-json":
            return 0
        return 128 + self.signalled if self.signalled else status

    def _watch_signals(self, app: App, work: asyncio.Task[object]) -> None:
        def stop(number: int) -> None:
            self.signalled = number
            if number == signal.SIGINT:
                app.session.interrupt()
            else:
                work.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        self.output.on_closed = lambda: stop(signal.SIGPIPE)
