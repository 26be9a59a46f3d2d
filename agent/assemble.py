"""The only place that knows every feature. It builds them, for a main session and for each subagent."""

from __future__ import annotations

import gc
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.build import main_session
from agent.core.connect import connect
from agent.core.feature import Feature
from agent.core.host import Host
from agent.core.kept_model import resumed_model
from agent.core.session import Session
from agent.core.storage import open_history
from agent.features.briefing import Briefing
from agent.features.briefing.repository import Repository
from agent.features.cache import Cache
from agent.features.hooks import SessionHooks
from agent.features.hooks.table import HookTable
from agent.features.instructions import Instructions
from agent.features.instructions.memory import Memory
from agent.features.instructions.output_styles import OutputStyle
from agent.features.mcp import Mcp
from agent.features.plugins import Plugins
from agent.features.repeats import Repeats
from agent.features.schedules import Schedules
from agent.features.server_tools import ApiTools
from agent.features.skills import SessionSkills
from agent.features.subagents import Subagents
from agent.features.subagents.workflows import Workflows
from agent.features.toolbox import structured_output
from agent.features.toolbox.builtin import BuiltinTools
from agent.features.toolbox.lsp import LanguageServers
from agent.features.toolbox.planning import ChecklistTools, Planning
from agent.features.toolbox.prompts import PromptCommands
from agent.features.toolbox.sharing import Sharing
from agent.features.undo import Undo
from agent.features.worktrees import Worktrees
from agent.model.endpoint import LocalServer
from agent.options import Options
from agent.settings.load import Config
from agent.settings.rules import directory
from agent.settings.trust import make_state_folder
from permissions.families import facts_of

if TYPE_CHECKING:
    from agent.definitions.plugin import Plugin
    from agent.features.mcp.elicitation import FrontEnd
    from agent.features.mcp.servers import McpServers
    from agent.features.subagents.subagent import Subagent


class App:
    """A main session and its features. After /clear or /resume, an `earlier` one hands on what lasts."""

    def __init__(self, options: Options, session: Session, earlier: App | None, front_end: FrontEnd | None) -> None:
        self.options, self.config, self.session = options, session.config, session
        config = session.config
        asked = options.allow_bypass or config.policy.mode == "bypassPermissions"
        self.may_bypass: bool = earlier.may_bypass if earlier else asked and config.may_bypass

        self.builtin_tools = BuiltinTools(session, options)
        api_tools = ApiTools(session, options)
        structured_answer = structured_output.for_flag(session, options.json_schema)
        plugins = Plugins(session, options)
        self.plugins = plugins.all
        self._language_servers = LanguageServers.configured(session, options, self.plugins)
        self.mcp_setup: Mcp = Mcp(session, options, self.plugins, front_end, earlier.mcp_setup if earlier else None)
        self.subagents = Subagents(
            session,
            options,
            self.plugins,
            equip=self._equip_subagent,
            connect_servers=self.mcp_setup.connect_for_agent,
            keeps_model=earlier is not None or bool(session.history.entries and not options.agent),
        )
        table = HookTable(config, session.warn, self.mcp_setup.call, self.subagents.judge, bare=options.bare)
        self.hooks = SessionHooks(
            session,
            table,
            self.plugins,
            _source(session, options, earlier),
            setup=options.setup and options.setup.removesuffix("-only"),
            reload_skills=lambda: self.skills.library.refresh(),
        )
        self.skills: SessionSkills = SessionSkills(
            session,
            options,
            self.plugins,
            self.subagents.run_skill,
            plugins.start_monitors_of,
            self.hooks.unreviewed_skills,
        )
        self.output_style = OutputStyle(session, options, self.plugins)
        self.instructions = None if options.bare else Instructions(session)
        self.memory = None if options.bare else Memory.if_wanted(session)
        self.undo = Undo(session)
        self.cache = Cache(session)
        self.worktrees: Worktrees = Worktrees(session, options, earlier.worktrees if earlier else None)
        self.warnings: _SettingsWarnings = _SettingsWarnings(session, earlier.warnings if earlier else None)

        self.features = _present(
            Briefing(session, options.plan_mode_instructions),
            Repository(session, options),
            self.builtin_tools,
            Planning(session),
            ChecklistTools(session),
            api_tools,
            structured_answer,
            plugins,
            self._language_servers,
            self.hooks,
            self.skills,  # Before the features whose commands a user's own may replace.
            Schedules(session, options),
            PromptCommands(config),
            Sharing(session),
            self.output_style,
            self.instructions,
            self.memory,
            self.undo,
            self.worktrees,
            self.subagents,
            Workflows(session, options, self.plugins, self.subagents),
            self.mcp_setup,
            self.mcp,
            Repeats(session),
            self.cache,
            self.warnings,
        )

    @property
    def mcp(self) -> McpServers | None:
        return self.mcp_setup.servers

    @asynccontextmanager
    async def _equip_subagent(self, child: Session, agent: Subagent) -> AsyncIterator[None]:
        record = agent.record
        own_worktree = f"agent-{record.id}" if record.isolated else ""
        async with self.worktrees.place_subagent(child, own_worktree, agent.remarks.append):
            features = _present(
                Briefing(child),
                Instructions(child) if self.instructions else None,
                ChecklistTools(child),
                self._language_servers.for_subagent(child),
                self.undo.for_subagent(child),
                structured_output.for_subagent(child, agent.schema),
                Repeats(child),
                Cache(child),
            )
            if not agent.is_hidden:  # One that works for a hook sets off no hook itself.
                hooks = self.hooks.for_subagent(child, record.id, record.kind)
                features += [hooks, self.subagents.for_subagent(child), self.skills.for_subagent(child)]
            async with child.open(features):
                yield

    def set_mode(self, name: str, *, announce: bool = True) -> None:
        if name == "bypassPermissions" and not self.may_bypass:
            raise UserError("bypassPermissions has to be made available at the start, by a flag.")
        self.config.set_mode(name)
        if announce:
            self.session.announce_mode()

    async def set_plugins(self, plugins: list[Plugin]) -> None:
        self.plugins[:] = plugins  # The features share this list.
        for feature in self.session.features:
            await feature.follow_plugins()


class _SettingsWarnings(Feature):
    """Shows each warning that reading the settings has given, once in a run."""

    def __init__(self, session: Session, earlier: _SettingsWarnings | None) -> None:
        self._session = session
        self._shown: int = earlier._shown if earlier else 0

    def before_request(self) -> None:
        warnings = self._session.config.warnings
        for warning in warnings[self._shown :]:
            self._session.warn(warning)
        self._shown = len(warnings)


@asynccontextmanager
async def open_app(
    options: Options,
    config: Config,
    host: Host,
    local: LocalServer | None = None,
    earlier: App | None = None,
    front_end: FrontEnd | None = None,
) -> AsyncIterator[App]:
    """On leaving, everything that the session started has ended. An `earlier` App hands on its model and its bill."""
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
        model = resumed_model(model, history, options, config)
        app = App(options, main_session(options, config, host, model, history), earlier, front_end)
        await stack.enter_async_context(app.session.open(app.features))
        if not earlier:
            config.warnings += _flags_without_effect(app)
        app.warnings.before_request()
        if not gc.isenabled():  # The command turns it off to start. What start-up made need never be searched.
            gc.freeze()
            gc.enable()
        yield app


def _present(*features: Feature | None) -> list[Feature]:
    return [feature for feature in features if feature]


def _source(session: Session, options: Options, earlier: App | None) -> str:
    if not session.history.entries:
        return "clear" if earlier else "startup"
    return "fork" if options.fork_session else "resume"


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
