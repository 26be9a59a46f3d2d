"""What becomes of a prompt before the model sees it: hooks, `/commands` and `@files`."""

from __future__ import annotations

import os
import re

from agent import UserError
from agent.core import hooks
from agent.core.blocks import as_blocks, note_block
from agent.core.compaction import record_instructions
from agent.core.dispatch import Dispatcher
from agent.core.feature import Features
from agent.core.hooks import HookOutcome, HookStop
from agent.core.inbox import Prompt
from agent.model.assembly import text_of
from tools.text import Json
from tools.workspace import Workspace

# Thai, Chinese and Japanese are written without blanks, so next to such a script a mention can start or end anywhere.
_MENTION = r'(?<![^\s(\u0e00-\U0010ffff])@(?=(?:"([^"\n]+)"|((?:\\ |[^ \t\r\n]){1,1000})))'
_NAME_END = r"""(?=[.,;:!?)'"]*+(?:\Z|\s|[\u0e00-\U0010ffff]))(?:(?<![\u0e00-\U0010ffff])|(?!\w))"""
_LINES = r"#L(\d{1,9})(?:-L?(\d{1,9}))?$"
_PATH = r"[\w~./][\w./ -]*"
MOST_MENTIONS = 50


async def expand(prompt: Prompt, features: Features, dispatcher: Dispatcher) -> list[Json]:
    """The blocks that go with a prompt. Raises UserError if it must not be sent."""
    if not as_blocks(prompt.content):
        raise UserError("The prompt is empty.")
    attached = _context_from(await features.hooks.fire(hooks.UserPromptSubmit(prompt.text, prompt.uuid)))
    if not prompt.verbatim:
        made = await _command(prompt.text, features, dispatcher)
        attached += made + await _mentioned_files(f"{prompt.text}\n{text_of(made)}", prompt.text, dispatcher)
    for feature in features:
        attached += await feature.on_prompt(prompt)
    return attached


def _context_from(outcome: HookOutcome) -> list[Json]:
    if outcome.blocked is not None or outcome.stop is not None:
        raise HookStop(f"A hook blocked the prompt: {outcome.blocked or outcome.stop}")
    return [note_block(text) for text in outcome.context]


async def _command(text: str, features: Features, dispatcher: Dispatcher) -> list[Json]:
    found = re.fullmatch(r"/(\S+)\s*(.*)", text.strip(), re.DOTALL) if text.lstrip().startswith("/") else None
    if not found or not (command := features.command(found[1])):
        return []
    name, arguments = command.name, found[2]
    kind = "mcp_prompt" if command.source == "mcp" else "slash_command"
    outcome = await features.hooks.fire(hooks.UserPromptExpansion(name, arguments, text, kind, command.source))
    context, instructions = _context_from(outcome), await command.expand(arguments)
    record_instructions(dispatcher.toolbox.workspace, name, instructions)
    return context + as_blocks(instructions)


async def _mentioned_files(text: str, typed: str, dispatcher: Dispatcher) -> list[Json]:
    if "@" not in text or not dispatcher.toolbox.offers("Read"):
        return []
    workspace, attached, seen = dispatcher.toolbox.workspace, [], []
    mentions = dict.fromkeys(quoted or bare.replace("\\ ", " ") for quoted, bare in re.findall(_MENTION, text))
    for mention in list(mentions)[:MOST_MENTIONS]:
        # The sentence may go on right after the name.
        names = [mention[: found.start()] for found in re.finditer(_NAME_END, mention)]
        if not (call := next(filter(None, (_call_for(name, workspace) for name in reversed(names))), None)):
            if names and names[0] in typed and _is_meant_as_path(name := _split_lines(names[0])[0], workspace):
                workspace.user.warn(f"@{name} was not attached: there is no such file or folder.")
        elif call not in seen:
            seen.append(call)
            tool, path, raw = call
            if dispatcher.toolbox.offers(tool):
                result = (await dispatcher.run(tool, raw)).result
                attached += [note_block(f"The user mentioned {path}. {tool} gave:"), *as_blocks(result.content)]
                attached += map(note_block, result.notes)
            else:
                workspace.user.warn(f"@{mention} was not attached: listing a folder needs the {tool} tool.")
    return attached


def _call_for(mention: str, workspace: Workspace) -> tuple[str, str, Json] | None:
    """The tool, the path and the input that read a file or list a folder."""
    name, lines = _split_lines(mention)
    if "\0" in name or name in ("", "/", ".", "..", "~"):
        return None
    if os.path.isfile(path := str(workspace.path(name))):
        return "Read", path, {"file_path": path} | lines
    return ("Glob", path, {"pattern": "**/*", "path": path}) if os.path.isdir(path) else None


def _is_meant_as_path(name: str, workspace: Workspace) -> bool:
    """People, decorators and packages are written with an @ too: `@ann`, `@pytest.fixture`, `@types/node`."""
    if not re.fullmatch(_PATH, name) or not name.strip("./~"):
        return False
    first, slash, _ = name.partition("/")
    has_ending = re.search(r"(/|\.[a-zA-Z]\w{0,3})$", name)
    return bool(has_ending or (first and slash and os.path.isdir(workspace.path(first))))


def _split_lines(mention: str) -> tuple[str, Json]:
    """`app.py#L10-20` names some lines of a file."""
    if not (found := re.search(_LINES, mention)):
        return mention, {}
    first, last = int(found[1]), int(found[2] or found[1])
    return mention[: found.start()], {"offset": first, "limit": max(1, last - first + 1)}
