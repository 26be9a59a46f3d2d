"""Putting a call's approval, a plan, the model's questions or a project's trust to the user."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Literal

from acp import schema

from agent.acp.calls import Content, ShownCall, text_content
from agent.acp.link import NO_ANSWER, Link
from agent.acp.view import View
from agent.core.host import NETWORK_ACCESS, STOP, Answer, Approval
from agent.features.mcp.elicitation import Elicitation
from agent.settings.load import Config
from agent.text import escape_controls, new_uuid
from tools.base import Result
from tools.display import Question, Questions
from tools.text import Json, fenced, replace_surrogates

Kind = Literal["allow_once", "allow_always", "reject_once"]
Choices = dict[str, tuple[str, Kind, Answer]]
"""By the id of each option: its words, its kind and what it stands for."""


async def ask_approval(view: View, approval: Approval, mode: str) -> Answer:
    is_shown = approval.call_id in view.calls  # A connection is no call, and a hook's agent works unseen.
    name = "Connect to" if approval.tool == NETWORK_ACCESS else approval.tool
    call = view.start(approval.call_id, name, approval.label, approval.input, approval.agent)
    call.input, answer = approval.input, STOP  # A hook may have changed the input.
    try:
        if isinstance(approval.preview, Questions):
            answer = await _questions(view.link, call, approval.preview.questions)
        else:
            answer = await _choose(view.link, call, _content(call, approval), _choices(approval, mode))
    except NO_ANSWER as error:
        answer = Answer(False, f"No valid answer came from the editor: {error}")
    finally:
        if not is_shown:
            view.finish(call.id, Result("", is_error=not answer.allow))
    if answer.allow and is_shown:
        view.link.send(schema.ToolCallProgress(tool_call_id=call.id, status="in_progress"))
    return answer


def _choices(approval: Approval, mode: str) -> Choices:
    choices: Choices = {
        id: (words, "allow_always" if answer.updates else "allow_once", answer)
        for id, (words, answer) in approval.ways_to_allow(mode).items()
    }
    if approval.is_plan(mode):
        return choices | {"reject": ("No, keep planning", "reject_once", STOP)}  # The user has something to say first.
    return choices | {"reject": ("No", "reject_once", Answer(False))}


def _content(call: ShownCall, approval: Approval) -> list[Content]:
    """Nothing is left out of what the user approves."""
    why = [] if call.kind == "switch_mode" else [text_content(fenced(escape_controls(approval.verdict.reason)))]
    return [*call.content(approval.shown, sys.maxsize), *why]


async def _choose(link: Link, call: ShownCall, content: list[Content], choices: Choices) -> Answer:
    options = [_option(id, words, kind) for id, (words, kind, _) in choices.items()]
    picked = await link.ask(schema.ToolCallUpdate(**call.fields(), status="pending", content=content), options)
    if picked is None:
        return STOP
    return (
        choices[picked][2] if picked in choices else Answer(False, "The editor picked an option that was not offered.")
    )


def _option(id: str, words: str, kind: Kind) -> schema.PermissionOption:
    return schema.PermissionOption(option_id=id, name=replace_surrogates(words), kind=kind)


async def _questions(link: Link, call: ShownCall, questions: list[Question]) -> Answer:
    if link.has_forms:
        return await _form(link, call, questions)
    answers: Json = {}
    for question in questions:
        choices: Choices = {
            str(at): (choice.label, "allow_once", Answer(True, choice.label))
            for at, choice in enumerate(question.options)
        }
        choices["reject"] = "Something else", "reject_once", STOP
        rows = [question.question, *(f"- {choice.label}: {choice.description}" for choice in question.options)]
        if not (answer := await _choose(link, call, [text_content("\n".join(rows))], choices)).allow:
            return answer
        answers[question.question] = answer.comment
    return Answer(True, input=call.input | {"answers": answers})


async def _form(link: Link, call: ShownCall, questions: list[Question]) -> Answer:
    fields: Json = {}
    for at, question in enumerate(questions):
        listed = [{"const": one.label, "title": one.label, "description": one.description} for one in question.options]
        shape = {"type": "array", "items": {"anyOf": listed}} if question.multi_select else {"oneOf": listed}
        fields[f"choice{at}"] = {"type": "string", "title": question.header, "description": question.question} | shape
        fields[f"other{at}"] = {"type": "string", "title": "Something else"}
    asked = schema.ElicitationSchema.model_validate({"type": "object", "properties": fields})
    await link.flush()
    reply = await link.client.create_elicitation(
        " ".join(question.question for question in questions),
        schema.ElicitationFormSessionMode(session_id=link.session_id, tool_call_id=call.id, requested_schema=asked),
    )
    if not isinstance(reply, schema.AcceptElicitationResponse):
        return Answer(False) if isinstance(reply, schema.DeclineElicitationResponse) else STOP
    answers: Json = {}
    for at, question in enumerate(questions):
        picked, typed = ((reply.content or {}).get(f"{field}{at}", "") for field in ("choice", "other"))
        parts = [*picked, typed] if isinstance(picked, list) else [picked, typed]
        answers[question.question] = [str(part) for part in parts if part]
    return Answer(True, input=call.input | {"answers": answers})


async def elicit(link: Link, question: Elicitation) -> Json:
    """An MCP server's question, which the editor shows if it can."""
    mode: schema.ElicitationFormSessionMode | schema.ElicitationUrlSessionMode
    scope = {"sessionId": link.session_id}
    with suppress(*NO_ANSWER):
        if question.mode == "url" and link.has_pages:
            page = {"url": question.url, "elicitationId": question.elicitation_id or new_uuid()}
            mode = schema.ElicitationUrlSessionMode.model_validate(scope | page)
        elif question.mode == "form" and link.has_forms:
            form = {"requestedSchema": question.requested_schema}
            mode = schema.ElicitationFormSessionMode.model_validate({**scope, **form})
        else:
            return {"action": "cancel"}
        await link.flush()
        reply = await link.client.create_elicitation(f"{question.mcp_server_name}: {question.message}", mode)
        return dict(reply.model_dump(mode="json", include={"action", "content"}))
    return {"action": "cancel"}


async def pick(view: View, title: str, content: list[Content], ways: dict[str, Kind]) -> int | None:
    """A question of our own. Gives the place of the way that was picked, or None if no answer came."""
    id = view.send_own_call(title, "pending", content)
    options = [_option(str(at), words, kind) for at, (words, kind) in enumerate(ways.items())]
    picked = None
    try:
        call = schema.ToolCallUpdate(tool_call_id=id, title=replace_surrogates(title), kind="other", content=content)
        answer = await view.link.ask(call, options)
        picked = next((at for at, option in enumerate(options) if option.option_id == answer), None)
    except NO_ANSWER:
        pass
    finally:
        view.link.send(schema.ToolCallProgress(tool_call_id=id, status="failed" if picked is None else "completed"))
    return picked


async def settle_trust(view: View, config: Config) -> bool:
    """Asks only where the project has something to grant. True if it has now been trusted."""
    if config.overrides.trust is not None or not (grants := config.held_back):
        return False
    listed = text_content("Its files would grant this:\n" + fenced(escape_controls("\n".join(grants))))
    ways: dict[str, Kind] = {"Go on without these": "reject_once", "Trust it from now on": "allow_always"}
    if await pick(view, f"Trust {config.places.project}?", [listed], ways) != 1:
        return False
    config.grant_trust()
    return True
