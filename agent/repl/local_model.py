"""Starting the server for --local, which may ask a question and download, before the REPL takes the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from agent.core.build import configure
from agent.features.local import local_server
from agent.model.endpoint import LocalServer
from agent.options import Options
from agent.render.progress import Report
from agent.subcommand import agrees


@contextmanager
def local_model(options: Options) -> Iterator[LocalServer | None]:
    with closing(Report()) as report:

        def on_download(file: str, percent: int) -> None:
            report.advance(file, f"Downloading {file}", percent, 100)

        with local_server(options, configure(options), agrees, report.say, on_download) as local:
            report.close()
            yield local
