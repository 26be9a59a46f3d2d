"""What an agent file makes of a session: a subagent's, or with --agent the main one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from agent import UserError
from agent.core.build import system_prompt
from agent.core.feature import Feature
from agent.core.inbox import Prompt
from agent.core.prompts import expand
from agent.core.session import Session
from agent.definitions import open_definition, start_of_memory
from agent.features.subagents.assignment import ConnectServers
from agent.features.subagents.catalogue import Catalogue
from agent.features.subagents.definition import Definition
from agent.features.subagents.limits import ANSWER_TOOL, choose_model, keep_to_reading, stricter
from agent.options import Options
from tools.base import ToolError


class AgentMemory(Feature):
    """The notes that a type of agent keeps from one run to the next."""

    def __init__(self, session: Session, definition: Definition, warn: Callable[[str], None]) -> None:
        self._session, self._name, self._warn = session, definition.name, warn
        self._scope = "user" if definition.memory == "user" else "project"
        places = session.config.places
        folder = "agent-memory-local" if definition.memory == "local" else "agent-memory"
        name = "".join(char if char.isalnum() or char == "_" else "-" for char in definition.name)
        bases = [places.state, places.claude] if self._scope == "user" else [places.checkout / ".claude"]
        self._files = [base / folder / name / "MEMORY.md" for base in bases]
        session.workspace.policy.free_reads += [file.parent for file in self._files]

    def opening(self) -> str:
        advice = ""
        if self._session.toolbox.offers("Write"):
            advice = f"Keep what is worth knowing next time in {self._files[0]}, briefly."
        if not (found := next(filter(os.path.exists, self._files), None)):
            return advice
        try:
            text = open_definition(found, self._scope, self._session.config).body
        except UserError as error:
            self._warn(f"Skipped the memory of {self._name}: {error}")
            return advice
        return "\n".join([f"Your memory of earlier runs, from {found}:", start_of_memory(text), advice]).strip()


def take_role(
    session: Session, definition: Definition, above: Iterable[Definition], warn: Callable[[str], None]
) -> None:
    """Its hooks, skills and memory."""
    role = definition.role(above)
    for feature in session.features:
        feature.take_role(role)
    if definition.memory:
        session.add(AgentMemory(session, definition, warn))


async def connect_servers(
    session: Session, definition: Definition, connect: ConnectServers, warn: Callable[[str], None]
) -> None:
    """The MCP servers that it spells out. One that is only named is the parent's."""
    if spelled_out := [entry for entry in definition.mcp_servers if isinstance(entry, dict)]:
        await connect(session, spelled_out, lambda problem: warn(f"{definition.origin}: {problem}"))


def adopt(session: Session, options: Options, catalogue: Catalogue, name: str, *, keeps_model: bool) -> Definition:
    """For --agent and the `agent` setting. Flags have the last word on the prompt and the model."""
    toolbox, requested, policy = session.toolbox, session.requested, session.workspace.policy
    try:
        definition = catalogue.find(name)
        if not keeps_model:
            model, effort = (None if options.model else definition.model), options.effort or definition.effort
            session.model = choose_model(session.model, model, effort)
    except ToolError as error:
        raise UserError(f"The session cannot run as {name}. {error} --agent picks another.") from None
    if definition.prompt and not options.system_prompt and options.system_prompt_file is None:
        requested.system, requested.system_asked = system_prompt(replace(options, system_prompt=definition.prompt))
    chosen = toolbox.chosen
    toolbox.chosen = lambda tool: chosen(tool) and (tool == ANSWER_TOOL or definition.permits(tool))
    keep_to_reading(toolbox, definition)
    requested.tools_asked = [requested.tools_asked, definition.tools, definition.disallowed_tools]
    policy.mode = stricter(policy.mode, definition.permission_mode)
    session.max_turns = session.max_turns or definition.max_turns
    take_role(session, definition, (), catalogue.warn)
    if session.file.latest("agent") != definition.name:
        session.file.remember("agent", definition.name)
    return definition


async def begin(session: Session, definition: Definition, connect: ConnectServers) -> None:
    """What --agent leaves until just before the first turn."""
    await connect_servers(session, definition, connect, session.warn)
    if definition.initial_prompt.strip() and not session.history.entries:
        prompt = Prompt(definition.initial_prompt)
        session.context.add_prompt(prompt, await expand(prompt, session.features, session.dispatcher))
