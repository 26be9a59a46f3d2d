"""A session with every feature that the options and settings call for."""

from __future__ import annotations

import gc
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agent.assemble import (
    hooks,
    instructions,
    lsp,
    mcp,
    monitors,
    output_style,
    planning,
    plugins,
    powershell,
    schedules,
    server_tools,
    sharing,
    skills,
    structured_output,
    subagents,
    toolbox,
    undo,
    workflows,
    worktrees,
)
from agent.assemble.model import connect
from agent.assemble.sessions import main_session
from agent.assemble.storage import open_history
from agent.core.events import Notice
from agent.core.host import Host
from agent.core.session import Session
from agent.errors import UserError
from agent.model.endpoint import LocalServer
from agent.options import Options
from agent.settings.load import Config, Overrides, load_config
from agent.settings.rules import directory
from agent.settings.trust import make_state_folder
from permissions.families import facts_of
from tools.base import Json

if TYPE_CHECKING:
    from agent.extensions.hooks.live import SessionHooks
    from agent.extensions.instructions import Instructions
    from agent.extensions.mcp.live import Mcp
    from agent.extensions.plugins.plugin import Plugin
    from agent.extensions.skills.library import Skills
    from agent.undo.live import Undo
    from tools.worktree.trees import Worktrees

FEATURES = (
    toolbox,
    planning,
    server_tools,
    structured_output,
    plugins,
    powershell,
    lsp,
    hooks,
    skills,
    monitors,
    schedules,
    sharing,
    output_style,
    instructions,
    undo,
    worktrees,
    subagents,
    workflows,
    mcp,
)
"""Each has a `wire(app)`, called in this order."""


class App:
    """A session and the features around it."""

    # Set as the features are wired.
    agents: subagents.Agents
    hooks: SessionHooks
    instructions: Instructions | None
    mcp: Mcp | None = None
    output_style = "default"
    skills: Skills
    undo: Undo
    worktrees: Callable[[], Worktrees]

    def __init__(self, options: Options, config: Config, session: Session, earlier: App | None) -> None:
        self.options = options
        self.config = config
        self.session = session
        self.plugins: list[Plugin] = []
        self.starting: list[Callable[[], Awaitable[None]]] = []
        """Awaited once every feature is wired."""
        self.ask_client: Callable[..., Awaitable[Json]] | None = None
        """Sends a control request to the program that drives this run, if one does."""
        self.end_reason = "other"
        """For SessionEnd hooks."""

        # What lasts through a /clear.
        asked = options.allow_bypass or config.policy.mode == "bypassPermissions"
        self.may_bypass: bool = earlier.may_bypass if earlier else asked and config.may_bypass
        self.worktree: Json | None = earlier.worktree if earlier else None
        self._warned: int = earlier._warned if earlier else 0
        self.follows_another = earlier is not None

    def set_mode(self, name: str, *, announce: bool = True) -> None:
        if name == "bypassPermissions" and not self.may_bypass:
            raise UserError("bypassPermissions has to be made available at the start, by a flag.")
        self.config.set_mode(name)
        if announce:
            self.session.announce_mode()

    def set_model(self, name: str | None) -> None:
        self.session.model = self.session.model.sibling(name or "default")
        self.session.follow_mode()

    def show_warnings(self) -> str:
        """Those that reading the configuration has added since the last time. They are no news for the model."""
        for warning in self.config.warnings[self._warned :]:
            self.warn(warning)
        self._warned = len(self.config.warnings)
        return ""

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
        inherited=options.inherited_rules,
    )
    return load_config(cwd, os.environ if options.environ is None else options.environ, overrides)


@asynccontextmanager
async def open_app(
    options: Options, config: Config, host: Host, local: LocalServer | None = None, earlier: App | None = None
) -> AsyncIterator[App]:
    """On leaving, everything that the session started has ended.

    After /clear or /resume, the `earlier` App hands on its model, with what has been spent.
    """
    if config.policy.mode == "bypassPermissions" and config.guard_hooks_held_back:
        raise UserError(
            "this project's PreToolUse hooks wait for your trust, and in bypass mode they may be the only guard. "
            "Give --trust to run them, or --no-trust to go on without."
        )
    model = earlier.session.model if earlier else connect(options, config, local)
    with suppress(UserError):  # The session file says so when it cannot be written.
        make_state_folder(config.places)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(model.provider.transport.close)
        history = open_history(options, config.places, config.warnings, stack)
        session = main_session(options, config, host, model, history)
        await stack.enter_async_context(session.workspace.cleanup)
        app = App(options, config, session, earlier)
        for feature in FEATURES:
            feature.wire(app)
        for start in app.starting:
            await start()
        if not earlier:
            config.warnings += _flags_without_effect(app)
        session.seams.reminders.append(app.show_warnings)
        app.show_warnings()
        if not gc.isenabled():  # The command turns it off to start. What start-up made need never be searched.
            gc.freeze()
            gc.enable()
        yield app


def _flags_without_effect(app: App) -> Iterator[str]:
    toolbox, places = app.session.toolbox, app.config.places
    for name in toolbox.named if app.options.tools else ():
        if not (offer := toolbox.offered.get(name)) and not facts_of(name):
            yield f"--tools: there is no built-in tool named {name}. `reins tools` lists them."
        elif offer and offer.unavailable:
            yield f"--tools: {name} is not available. It needs {offer.unavailable}."
    for text in app.options.add_dir:
        if not directory(text, places.launch, places).is_dir():
            yield f"--add-dir: {text} is not a folder."
