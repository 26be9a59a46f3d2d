"""Putting the parts of the core together into a session."""

from __future__ import annotations

import asyncio
import re
from functools import partial

from agent.assemble.model import wanted_model
from agent.assemble.system_prompt import mode_news, surroundings, system_prompt
from agent.core.compaction import Timing
from agent.core.context import Context
from agent.core.dispatch import Dispatcher
from agent.core.gate import Gate
from agent.core.history import History
from agent.core.host import Host
from agent.core.prefix import Prefix, Wishes
from agent.core.seams import Seams
from agent.core.session import Session
from agent.errors import UserError
from agent.model.client import Model
from agent.options import Options
from agent.settings.load import Config
from tools.registry import Toolbox
from tools.variables import SECRET_VARIABLES, number, switch
from tools.workspace import Workspace

SMALL_WINDOW = 100_000
LONG_INPUTS = ("Agent", "Bash", "Edit", "NotebookEdit", "PowerShell", "Workflow", "Write")
"""The tools whose input can take minutes to write. The API goes on checking the JSON of all others."""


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
    if wanted_model(options, config).lower().startswith("best") and not model.provider.zero_retention:
        session.fallback_models = ["opus", *session.fallback_models]  # Not every account has Fable.
    if options.autocompact and not config.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW"):
        session.context.timing.window = _window(options.autocompact, "--autocompact")
    if options.name:
        file.rename(options.name)
    return session


def build_session(gate: Gate, history: History, model: Model, wishes: Wishes) -> Session:
    """The main session and every subagent are put together here."""
    config, tools = gate.config, gate.workspace.shared(Toolbox)
    wishes.streamed_tools = LONG_INPUTS if model.tuning.streams_input else ()
    context = Context(history, Prefix(wishes, tools, history), gate.seams, gate.host)
    context.timing = _timing(config)
    if not model.tuning.defers_tools:
        tools.by_reference = False
        if history.holds("tool_reference"):
            context.prefix.stop_deferring()
    dispatcher = Dispatcher(tools, gate)
    if (window := model.info.context_window) < SMALL_WINDOW:
        # No result may take much over a quarter of the window, at four characters a token.
        dispatcher.output_limit = window * 5 // 4
        gate.workspace.env.setdefault("CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS", str(window // 4))
    session = Session(context, dispatcher, model)
    gate.seams.after_compaction.append(partial(_ongoing, session))
    return session


def _ongoing(session: Session) -> str:
    from agent.assemble import ongoing

    return ongoing.describe(session)


def _timing(config: Config) -> Timing:
    env, variable = config.env, "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
    allowed = not switch(env, "DISABLE_COMPACT")
    setting = config.get("autoCompactWindow", int | str, "auto")
    return Timing(
        allowed,
        automatic=allowed and not switch(env, "DISABLE_AUTO_COMPACT") and config.get("autoCompactEnabled", bool, True),
        window=_window(env[variable], variable) if env.get(variable) else _window(str(setting), "autoCompactWindow"),
        percent=number(env, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", 0) or None,
        trusts_unknown_window=not switch(env, "CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT"),
    )


def _window(text: str, source: str) -> int | None:
    """`200000`, `200k` and `200` are the same size."""
    if (text := text.strip().lower()) == "auto":
        return None
    if not (found := re.fullmatch(r"(\d{1,9})([km]?)", text)):
        raise UserError(f"{source} must be a number of tokens, such as 200000 or 200k, not {text!r}")
    unit = {"k": 1000, "m": 1_000_000}.get(found[2], 1000 if int(found[1]) <= 1000 else 1)
    return max(int(found[1]) * unit, SMALL_WINDOW)
