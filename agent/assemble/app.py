"""Making a session, with every feature that the options and settings call for."""

from __future__ import annotations

import asyncio
import gc
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agent.assemble import instructions, toolbox
from agent.assemble.model import connect
from agent.assemble.storage import open_history
from agent.assemble.system_prompt import mode_news, plan_file, surroundings, system_prompt
from agent.core.context import Context
from agent.core.dispatch import Dispatcher
from agent.core.events import Notice
from agent.core.gate import Gate
from agent.core.history import History
from agent.core.host import Host
from agent.core.prefix import Prefix, Wishes
from agent.core.seams import Seams
from agent.core.session import Session
from agent.errors import UserError
from agent.model.client import Model
from agent.model.endpoint import SECRET_VARIABLES, LocalServer
from agent.options import Options
from agent.settings.load import Config, Overrides, load_config
from agent.settings.trust import make_state_folder
from tools.registry import Toolbox
from tools.variables import number, switch
from tools.workspace import Workspace

if TYPE_CHECKING:
    from agent.extensions.instructions import Instructions

FEATURES = (toolbox, instructions)
"""Each has a `wire(app)`, called in this order."""


class App:
    """A session and the features around it."""

    instructions: Instructions | None = None

    def __init__(self, options: Options, config: Config, session: Session) -> None:
        self.options = options
        self.config = config
        self.session = session
        self.end_reason = "other"
        """For SessionEnd hooks."""
        self.may_bypass = config.may_bypass and (options.allow_bypass or config.policy.mode == "bypassPermissions")

    def set_mode(self, name: str) -> None:
        if name == "bypassPermissions" and not self.may_bypass:
            raise UserError("bypassPermissions has to be made available at the start, by a flag.")
        self.config.set_mode(name)
        self.session.announce_mode()

    def set_model(self, name: str | None) -> None:
        self.session.model = self.session.model.sibling(name or "default")

    def warn(self, text: str) -> None:
        self.session.host.show(Notice(text, "warning"))


def configure(options: Options) -> Config:
    """Read the settings. A front end may ask about trust before it goes on to `open_app`."""
    try:
        cwd = options.cwd or Path.cwd()
    except FileNotFoundError:
        raise UserError("the current folder no longer exists") from None
    overrides = Overrides(
        settings=options.settings,
        sources=options.setting_sources,
        allow=options.allowed_tools,
        deny=options.disallowed_tools,
        mode=options.permission_mode,
        directories=options.add_dir,
        trust=options.trust,
    )
    return load_config(cwd, os.environ if options.environ is None else options.environ, overrides)


@asynccontextmanager
async def open_app(
    options: Options, config: Config, host: Host, local: LocalServer | None = None
) -> AsyncIterator[App]:
    """On leaving, everything that the session started has ended."""
    if config.policy.mode == "bypassPermissions" and config.guard_hooks_held_back:
        raise UserError(
            "this project's PreToolUse hooks wait for your trust, and in bypass mode they may be the only guard. "
            "Give --trust to run them, or --no-trust to go on without."
        )
    model = connect(options, config, local)
    with suppress(OSError):  # The session file says so when it cannot be written.
        make_state_folder(config.places)
    async with AsyncExitStack() as stack:
        history = open_history(options, config.places, config.warnings, stack)
        session = _main_session(options, config, host, model, history)
        await stack.enter_async_context(session.workspace.cleanup)
        app = App(options, config, session)
        for feature in FEATURES:
            feature.wire(app)
        while config.warnings:
            app.warn(config.warnings.pop(0))
        gc.freeze()  # What start-up made lasts for good, and need never be searched for garbage.
        gc.enable()
        yield app


def _main_session(options: Options, config: Config, host: Host, model: Model, history: History) -> Session:
    file, policy = history.file, config.policy
    policy.free_reads[:] = [file.folder, file.path]
    policy.free_writes[:] = [plan_file(file)]
    env = {name: value for name, value in config.env.items() if name not in SECRET_VARIABLES}
    workspace = Workspace(
        config.places.launch, env | {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": file.id}, policy, file
    )
    seams = Seams(
        opening=[lambda: surroundings(workspace), lambda: mode_news(workspace, file, again=True)],
        reminders=[lambda: mode_news(workspace, file)],
    )
    gate = Gate(config, workspace, host, seams, asyncio.Lock())
    session = build_session(gate, history, model, Wishes(*system_prompt(options)))
    session.max_turns = options.max_turns or number(env, "CLAUDE_CODE_MAX_TURNS", 0) or None
    fallbacks = options.fallback_model or config.get("fallbackModel", str | list[str], "")
    session.fallback_models = fallbacks.replace(",", " ").split() if isinstance(fallbacks, str) else fallbacks
    if options.name:
        file.rename(options.name)
    return session


def build_session(gate: Gate, history: History, model: Model, wishes: Wishes) -> Session:
    """The main session and every subagent are put together here."""
    config, tools = gate.config, gate.workspace.shared(Toolbox)
    context = Context(history, Prefix(wishes, tools, history), gate.seams, gate.host)
    context.compacts_itself = config.get("autoCompactEnabled", bool, True) and not switch(
        config.env, "DISABLE_AUTO_COMPACT"
    )
    context.compact_percent = number(config.env, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", 0) or None
    return Session(context, Dispatcher(tools, gate), model)
