"""What a definition adds to an agent besides its prompt: hooks, skills, memory and MCP servers."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agent.errors import UserError
from agent.extensions.definitions import open_definition
from agent.extensions.instructions import MEMORY_BYTES, MEMORY_LINES
from agent.extensions.subagents.definition import Definition
from agent.extensions.variables import fill
from agent.text import to_json

if TYPE_CHECKING:
    from agent.core.session import Session
    from agent.extensions.hooks.hook import Hook, Warn
    from agent.extensions.skills.library import Skills
    from agent.settings.load import Config


def hooks_of(definition: Definition, warn: Warn) -> list[Hook]:
    if not definition.hooks:
        return []
    from agent.extensions.hooks.hook import Origin, parse_hooks

    scope = "managed" if definition.scope == "managed" else "agent"
    return parse_hooks(definition.hooks, Origin(scope, definition.origin), warn)


def add_knowledge(session: Session, definition: Definition, skills: Skills) -> None:
    """Preloaded skills are text only: they approve no tool and run no command."""

    def preloaded() -> str:
        usable, texts = {skill.name: skill for skill in skills.for_model()}, []
        for name in definition.skills:
            skill = usable.get(name) or usable.get(f"{definition.name.partition(':')[0]}:{name}")
            verdict = session.workspace.policy.decide("Skill", {"skill": skill.name if skill else name}, hook="allow")
            if not skill or verdict.decision != "allow":
                skills.warn(f"{definition.origin}: skipped the skill {name}, which is not there for the model.")
                continue
            body = fill(skill.document.body.strip(), {"CLAUDE_SKILL_DIR": str(skill.path.parent), **skill.variables})
            texts.append(f"The skill {skill.name}, whose files are in {skill.path.parent}\n\n{body}")
        return "\n\n".join(texts)

    if definition.skills:
        session.seams.opening.append(preloaded)
    if definition.memory:
        _add_memory(session, definition, skills.config, skills.warn)


def _add_memory(session: Session, definition: Definition, config: Config, warn: Warn) -> None:
    places, is_personal = config.places, definition.memory == "user"
    folder = "agent-memory-local" if definition.memory == "local" else "agent-memory"
    name = "".join(char if char.isalnum() or char == "_" else "-" for char in definition.name)
    homes = [places.state, places.claude] if is_personal else [places.checkout / ".claude"]
    files = [home / folder / name / "MEMORY.md" for home in homes]

    def remembered() -> str:
        advice = f"Keep what is worth knowing next time in {files[0]}, briefly." * session.toolbox.offers("Write")
        if not (found := next(filter(os.path.exists, files), None)):
            return advice
        try:
            text = open_definition(found, "user" if is_personal else "project", config).body
        except UserError as error:
            warn(f"Skipped the memory of {definition.name}: {error}")
            return advice
        start = text[:MEMORY_BYTES].split("\n")[:MEMORY_LINES]
        return "\n".join([f"Your memory of earlier runs, from {found}:", *start, advice]).strip()

    session.workspace.policy.free_reads += [file.parent for file in files]
    session.seams.opening.append(remembered)


async def connect_servers(session: Session, definition: Definition, config: Config, warn: Warn) -> None:
    """Those that are spelled out, for as long as the agent runs. One that is only named is the parent's."""
    if not (spelled_out := [entry for entry in definition.mcp_servers if isinstance(entry, dict)]):
        return
    from agent.extensions.mcp.live import Mcp
    from agent.extensions.mcp.sources import Sources

    sources = Sources(config, [to_json({"mcpServers": entry}).decode() for entry in spelled_out], only_flags=True)
    for problem in sources.problems:
        warn(f"{definition.origin}: {problem.message.removeprefix('--mcp-config: ')}")
    wanted = {name for entry in spelled_out for name in entry}
    sources.entries = {name: entry for name, entry in sources.entries.items() if name in wanted}
    await Mcp(session, config.places, sources).ready()
