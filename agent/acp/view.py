"""A session's events, and its stored history, as the updates that an editor draws."""

from __future__ import annotations

import asyncio
from typing import Any, Literal

from acp import schema

from agent.acp import selectors
from agent.acp.calls import SHOWN_CHARACTERS, Content, ShownCall, text_block
from agent.acp.link import Link
from agent.assemble import App
from agent.commands import CLEAR, on_offer
from agent.core import events
from agent.core.blocks import as_blocks
from agent.core.session_outline import title_of, typed_words
from agent.model import server_blocks
from agent.replay import blocks_of, label_of, stored_lines, stored_result, whole_conversation
from agent.text import new_uuid, tokens
from tools.base import Result
from tools.display import Text
from tools.text import Json, replace_surrogates

EDITOR_COMMANDS = ("plan", "diff", "undo", "redo")
"""They work in an editor, though not in a script."""
OUTPUT_SECONDS = 0.1
"""Each update replaces a call's content, so live output is sent no more often than this."""


class View:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.app: App | None = None
        self.calls: dict[str, ShownCall] = {}
        self._inputs: dict[str, Json] = {}
        self._with_new_output: set[str] = set()
        self._held: list[str] | None = []
        """Notices wait for the first prompt, since some editors show text only during a turn."""
        self._said = ""
        """The kind of text that was sent last, or "" if a call came after it."""
        self._has_streamed = False
        self._sent: dict[type, Any] = {schema.AgentPlanUpdate: schema.AgentPlanUpdate(entries=[])}

    def show(self, event: events.Event, agent: str = "") -> None:
        match event:
            case events.FromSubagent():
                self.show(event.event, event.name)
            case events.Replied():
                self._replied(event.message["content"], agent)
            case events.CallStarted():
                self.start(event.id, event.name, event.label, self._inputs.pop(event.id, {}), agent)
            case events.CallOutput() if event.id in self.calls:
                self._add_output(self.calls[event.id], event.text)
            case events.CallFinished():
                self.finish(event.id, event.result)
                self._send_changes(self._checklist())
            case events.Notice() if not agent or event.level != "info":
                self.say(f"{agent}: {event.text}" if agent else event.text)
            case _ if not agent:
                self._show_main(event)

    def _show_main(self, event: events.Event) -> None:
        match event:
            case events.Streamed({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}):
                self._stream("answer", text)
            case events.Streamed(
                {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": text}}
            ):
                self._stream("thought", text)
            case events.Retrying():
                again = " The reply starts again." if self._has_streamed else ""
                self._has_streamed = False
                self.say(f"{event.reason} (retry {event.attempt} of {event.max_retries}).{again}")
            case events.Compacted():
                self.say(f"Compacted {tokens(event.tokens_before)} tokens of conversation into a summary.")
            case events.ModeChanged():
                self.catch_up()
            case events.TaskChanged(task) if task.status != "running" and not (task.in_foreground or task.is_teammate):
                self.say(f"Background task {task.id} {task.status}: {task.description[:200]}")
            case events.TurnEnded():
                self._end_calls()
                self._has_streamed = False
                if event.ending not in ("completed", "api_error", "aborted_streaming", "aborted_tools"):
                    self.say(event.text)
                self._said = ""

    # Text

    def say(self, text: str) -> None:
        """Words of our own, in a paragraph apart from the model's."""
        if self._held is not None:
            self._held.append(text)
        elif text:
            self._text("notice", f"{text}\n\n")

    def show_notices(self) -> None:
        held, self._held = self._held or [], None
        for text in dict.fromkeys(held):
            self.say(text)

    def _stream(self, kind: str, text: str) -> None:
        self._has_streamed |= kind == "answer"
        self._text(kind, text)

    def _text(self, kind: str, text: str) -> None:
        if not text:
            return
        if kind == "thought":
            self.link.send(schema.AgentThoughtChunk(content=text_block(text)))
        else:
            is_new_paragraph = self._said == "reply" or (self._said == "answer" and kind == "notice")
            self.link.send(schema.AgentMessageChunk(content=text_block(f"\n\n{text}" if is_new_paragraph else text)))
        self._said = kind

    def _replied(self, content: list[Json], agent: str) -> None:
        for block in content:
            if block["type"] == "tool_use":
                self._inputs[block["id"]] = block["input"]
            elif block["type"] == "text" and not (agent or self._has_streamed):
                self._text("answer", block["text"])
            else:
                self._server_work(block, agent)
        if agent:
            return
        if cited := server_blocks.sources_as_text(content):
            self.say(cited)
        self._has_streamed = False
        if self._said == "answer":
            self._said = "reply"

    # Calls

    def start(self, id: str, name: str, label: str, given: Json, agent: str = "") -> ShownCall:
        """Announce a call, unless that has been done."""
        if not (call := self.calls.get(id)):
            assert self.app
            call = self.calls[id] = ShownCall(id, name, label, given, self.app.session.workspace.cwd, self.link, agent)
            self.link.send(schema.ToolCallStart(**call.fields(), status="in_progress"))
            self._said = ""
        return call

    def finish(self, id: str, result: Result) -> None:
        if call := self.calls.pop(id, None):
            self.link.send(call.outcome(result))

    def send_own_call(self, title: str, status: Literal["pending", "completed"], content: list[Content]) -> str:
        """A call is the protocol's only frame for a diff or a question, so ours get one too. Gives its id."""
        id, title = new_uuid(), replace_surrogates(title)
        self.link.send(schema.ToolCallStart(tool_call_id=id, title=title, kind="other", status=status, content=content))
        return id

    def _server_work(self, block: Json, agent: str = "") -> None:
        if server_blocks.is_call(block):
            self.start(block["id"], *server_blocks.describe_call(block), block.get("input") or {}, agent)
        elif server_blocks.is_result(block):
            went = server_blocks.describe_result(block)
            self.finish(block["tool_use_id"], Result(went.summary, is_error=went.is_error, display=went.display))

    def _add_output(self, call: ShownCall, text: str) -> None:
        def send() -> None:
            self._with_new_output.remove(call.id)
            if call.id in self.calls:
                self.link.send(schema.ToolCallProgress(tool_call_id=call.id, content=call.content(Text(call.output))))

        call.output = (call.output + text)[-SHOWN_CHARACTERS:]
        if call.id not in self._with_new_output:
            self._with_new_output.add(call.id)
            asyncio.get_running_loop().call_later(OUTPUT_SECONDS, send)

    def _end_calls(self) -> None:
        """Those of a background agent go on."""
        for id in [id for id, call in self.calls.items() if not call.agent]:
            self.finish(id, Result("No result came.", is_error=True))

    # History

    def replay(self) -> None:
        assert self.app
        session = self.app.session
        entries = [entry for entry in whole_conversation(session) if not entry.is_meta]
        lines = stored_lines(session, entries)
        for entry in entries:
            if entry.is_prompt:
                self._replay_prompt(entry.uuid, as_blocks(entry.decoded()))
                continue
            for block in blocks_of(entry):
                if block["type"] == "text":
                    self._text("answer", block["text"])
                    self._said = "reply"
                elif block["type"] == "thinking":
                    self._text("thought", block["thinking"])
                elif block["type"] == "tool_use":
                    self.start(block["id"], block["name"], label_of(block, session), block["input"])
                elif block["type"] == "tool_result":
                    self.finish(block["tool_use_id"], stored_result(block, lines[entry.uuid].tool_use_result))
                else:
                    self._server_work(block)
        self._end_calls()
        self._said = ""

    def _replay_prompt(self, uuid: str, content: list[Json]) -> None:
        self._said = ""
        if words := typed_words([block["text"] for block in content if block["type"] == "text"]):
            self.link.send(schema.UserMessageChunk(content=text_block(words), message_id=uuid))
        for block in content:
            match block:
                case {"type": "image", "source": {"data": data, "media_type": kind}}:
                    image = schema.ImageContentBlock(data=data, mime_type=kind)
                    self.link.send(schema.UserMessageChunk(content=image, message_id=uuid))

    # What stands beside the conversation

    def catch_up(self) -> None:
        """Send whichever of the menus, commands, checklist, title and usage have changed."""
        self._send_changes([*self._menus(), *self._checklist(), *self._standing()])

    def count_as_sent(self) -> None:
        """The menus go out with the response that opens the conversation."""
        self._sent |= {type(update): update for update in self._menus()}

    def _send_changes(self, updates: list[Any]) -> None:
        for update in updates:
            if self._sent.get(type(update)) != update:
                self._sent[type(update)] = update
                self.link.send(update)

    def _menus(self) -> list[Any]:
        if not self.app:
            return []
        mode = schema.CurrentModeUpdate(current_mode_id=self.app.config.policy.mode)
        return [mode, schema.ConfigOptionUpdate(config_options=[*selectors.options(self.app)])]

    def _checklist(self) -> list[Any]:
        items = self.app.session.workspace.checklist.listing().items if self.app else []
        steps = [
            schema.PlanEntry(content=item.text, priority="medium", status=item.state or "pending") for item in items
        ]
        return [schema.AgentPlanUpdate(entries=steps)]

    def _standing(self) -> list[Any]:
        if not self.app:
            return []
        session = self.app.session
        ours, theirs = on_offer(session, EDITOR_COMMANDS)
        listed = [_command(one.name, one.summary, one.hint) for one in ours if one is not CLEAR]
        listed += [_command(one.name, one.description, one.argument_hint) for one in theirs]
        updates: list[Any] = [schema.AvailableCommandsUpdate(available_commands=listed)]
        if session.history.entries:
            cost = schema.Cost(amount=session.model.provider.ledger.dollars, currency="USD")
            updates += [
                schema.UsageUpdate(used=session.history.tokens, size=session.model.info.context_window, cost=cost)
            ]
        if session.file.path.exists() and (title := title_of(session.file.path)):
            updates += [schema.SessionInfoUpdate(title=replace_surrogates(title))]
        return updates


def _command(name: str, description: str, hint: str) -> schema.AvailableCommand:
    takes = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None
    return schema.AvailableCommand(name=name, description=replace_surrogates(description), input=takes)
