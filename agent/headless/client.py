"""The program that drives a stream-json run: its prompts go to the inbox, and its requests are answered."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Callable
from typing import Literal
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct, field

from agent import UserError
from agent.assemble import App
from agent.core.blocks import as_blocks
from agent.core.events import Event, TurnEnded
from agent.core.host import Answer, Approval
from agent.core.inbox import Prompt
from agent.core.session import Session
from agent.features.mcp.elicitation import Elicitation, FrontEnd
from agent.headless.approvals import Ruling
from agent.headless.channel import Channel, ClientError
from agent.headless.control import Control, respond
from agent.headless.initialize import Initialize
from agent.headless.output import Output, complain
from agent.headless.suggestions import PromptSuggestions
from agent.model.assembly import text_of
from agent.options import Options
from agent.text import new_uuid, to_json
from tools.base import ToolError
from tools.files.images import image_block
from tools.text import Json, text_block


class Body(Struct):
    content: str | list[Json]
    role: Literal["user"] = "user"


class UserMessage(Struct):
    message: Body
    uuid: str | None = None
    client_composed: bool = False
    priority: Literal["now", "next", "later"] | None = None
    should_query: bool | None = field(default=None, name="shouldQuery")
    pasted_content: list[str | list[Json]] | None = None


def message_from(line: Json) -> UserMessage:
    """Its content has been checked, and holds what was pasted."""
    try:
        given = msgspec.json.decode(to_json(line), type=UserMessage)
        content = given.message.content
        content = content if isinstance(content, str) else [_checked(block) for block in content]
        pasted = [text for entry in given.pasted_content or () if (text := text_of(entry)).strip()]
    except (ValueError, TypeError, ToolError) as error:
        raise UserError(f"a user message on standard input is malformed: {error}") from None
    if pasted:
        content = [*as_blocks(content), *map(text_block, pasted)]
    given.message.content = content
    return given


def submit(given: UserMessage, session: Session) -> None:
    content = given.message.content
    if given.should_query is False:
        session.context.attach(as_blocks(content))
        return
    if given.priority == "now":
        session.interrupt()
    joins_turn = given.priority == "next" and session.inbox.busy
    session.inbox.submit(Prompt(content, given.uuid or new_uuid(), joins_turn, verbatim=given.client_composed))


def _checked(block: Json) -> Json:
    match block:
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            return image_block(base64.b64decode(data))
        case {"type": "text", "text": str()} | {"type": "image" | "document", "source": dict()}:
            return block
        case {"type": "search_result" | "container_upload"}:
            return block
    raise ValueError(f"a prompt cannot hold this {block.get('type')} block")


class Client:
    """It outlasts any one App, because /clear opens another."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self.channel = Channel(output.send)
        self.ended = False
        self.failure: UserError | None = None
        self._launched: Initialize | None = None
        self._control: Control | None = None
        self._answering: WeakValueDictionary[str, asyncio.Task[None]] = WeakValueDictionary()
        self.front_end = FrontEnd(self._elicit, self._tell_of_completion, self.channel.request)

    def launch(self, options: Options) -> Options:
        """The options, with what the first line of input adds if that is `initialize`."""
        if options.prompt and not options.await_initialize:
            return options  # There is work to do, and there may never be a line.
        if isinstance(line := self.channel.peek(), UserError):
            raise line
        match line or {}:
            case {"type": "control_request", "request": {"subtype": "initialize"} as request} as first:
                try:
                    self._launched = Initialize.read(request)
                    options = self._launched.applied_to(options)
                except UserError as error:
                    respond(self.channel, first, {"subtype": "error", "error": str(error)})
                    raise
            case _ if options.await_initialize:
                raise UserError("with --await-initialize, the first line of input must be an `initialize` request")
        return options

    def listen(self, approves: bool) -> None:
        if approves:
            self._output.approver = self._approve
        self.channel.listen()

    async def serve(self, app: App, wake: Callable[[], None]) -> None:
        """Until the input ends. Requests overlap, so that none waits for a turn or for another."""
        control = self._control = Control(
            self.channel, app, self._launched, self._control, self._output.emit, self.front_end
        )
        app.session.add(control)
        app.session.add(suggestions := PromptSuggestions(app, self._output.emit))

        def follow(event: Event) -> None:
            control.tally.count(event)
            if isinstance(event, TurnEnded):
                suggestions.follow(event)

        self._output.on_event = follow
        try:
            async with asyncio.TaskGroup() as requests:
                while not self.ended:
                    self._take(await self.channel.arrivals.get(), app, control, requests)
                    await asyncio.sleep(0)  # A request takes effect before the line after it does.
                    if control.failure:
                        self.ended, self.failure = True, control.failure
        finally:
            wake()

    async def _approve(self, approval: Approval) -> Answer:
        assert self._control
        return await _ask(self.channel, approval, self._control.particulars(approval))

    async def _elicit(self, question: Elicitation) -> Json:
        order = list((question.requested_schema or {}).get("properties") or ())
        try:
            return await self.channel.request(
                "elicitation", **question.fields, **({"property_order": order} if order else {})
            )
        except ClientError as error:
            complain(f"the client did not answer the MCP server {question.mcp_server_name}: {error}")
            return {"action": "cancel"}

    def _tell_of_completion(self, server: str, elicitation_id: str) -> None:
        about = {"mcp_server_name": server, "elicitation_id": elicitation_id}
        self._output.emit({"type": "system", "subtype": "elicitation_complete"} | about)

    def _take(self, line: Json | UserError | None, app: App, control: Control, requests: asyncio.TaskGroup) -> None:
        match line:
            case None | UserError():
                self.ended, self.failure = True, line
            case {"type": "user"}:
                try:
                    submit(message_from(line), app.session)
                except UserError as error:
                    self.ended, self.failure = True, error
            case {"type": "control_request"}:
                self._answering[str(line.get("request_id"))] = requests.create_task(control.answer(line))
            case {"type": "control_cancel_request"}:
                if task := self._answering.get(str(line.get("request_id"))):
                    task.cancel()
            case _ if line["type"] != "keep_alive":
                complain(f"ignored an input line of the unknown type {line['type']}")


async def _ask(channel: Channel, approval: Approval, particulars: Json) -> Answer:
    try:
        ruling = await channel.request(
            "can_use_tool",
            tool_name=approval.tool,
            display_name=approval.tool,
            description=approval.label,
            input=approval.input,
            tool_use_id=approval.call_id,
            permission_suggestions=approval.always,
            decision_reason=approval.verdict.reason,
            **particulars,
        )
        return msgspec.convert(ruling, Ruling).answer
    except (ClientError, msgspec.ValidationError) as error:
        return Answer(False, f"No valid answer came: {error}")
