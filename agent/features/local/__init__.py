"""The server behind --local. It outlives any one session, so a front end holds it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from agent.model.endpoint import LocalServer
from agent.options import Options
from agent.settings.load import Config


def local_server(
    options: Options,
    config: Config,
    confirm: Callable[[str], bool] | None,
    report: Callable[[str], None],
    on_download: Callable[[str, int], None] | None = None,
) -> AbstractContextManager[LocalServer | None]:
    if options.local is None:
        return nullcontext()
    from agent.features.local.server import serve

    return serve(options.local, config.env, confirm, report, options.model, on_download)
