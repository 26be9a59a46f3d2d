"""Putting the parts of the core together into a session."""

from __future__ import annotations

import asyncio

from agent.assemble.system_prompt import mode_news, surroundings, system_prompt
from agent.core.context import Context
from agent.core.dispatch import Dispatcher
from agent.core.gate import Gate
from agent.core.history import History
from agent.core.host import Host
from agent.core.prefix import Prefix, Wishes
from agent.core.seams import Seams
from agent.core.session import Session
from agent.model.client import Model
from agent.model.endpoint import SECRET_VARIABLES
from agent.options import Options
from agent.settings.load import Config
from tools.registry import Toolbox
from tools.variables import number, switch
from tools.workspace import Workspace

SMALL_WINDOW = 100_000


def main_session(options: Options, config: Config, host: Host, model: Model, history: History) -> Session:
    file, policy = history.file, config.policy
    env = {name: value for name, value in config.env.items() if name not in SECRET_VARIABLES}
    env |= {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": file.id}
    workspace = Workspace(config.places.launch, env, policy, file)
    policy.free_reads[:] = [file.folder, file.path]
    policy.free_writes[:] = [workspace.plan_file]
    seams = Seams(
        opening=[lambda: surroundings(workspace), lambda: mode_news(workspace, file, again=True)],
        reminders=[lambda: mode_news(workspace, file)],
    )
    gate = Gate(config, workspace, host, seams, asyncio.Lock())
    session = build_session(gate, history, model, Wishes(*system_prompt(options), is_local=options.local is not None))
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
    turned_off = switch(config.env, "DISABLE_AUTO_COMPACT") or not config.get("autoCompactEnabled", bool, True)
    context.compacts_itself = not turned_off
    context.compact_percent = number(config.env, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", 0) or None
    dispatcher = Dispatcher(tools, gate)
    if (window := model.info.context_window) < SMALL_WINDOW:
        # No result may take much over a quarter of the window, at four characters a token.
        dispatcher.output_limit = window * 5 // 4
        gate.workspace.env.setdefault("CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS", str(window // 4))
    return Session(context, dispatcher, model)
