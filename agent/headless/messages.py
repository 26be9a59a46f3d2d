"""Events as the JSON messages that Claude Code's scripts and client expect."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from agent import COMPATIBLE_VERSION
from agent.commands import on_offer
from agent.core import events
from agent.core.blocks import result_block
from agent.model.server_blocks import log_line, sources
from agent.model.usage import Ledger, Spending, Usage
from agent.options import Options
from agent.text import new_uuid
from tools.text import Json, text_block

if TYPE_CHECKING:
    from agent.assemble import App
    from tools.background import Task

_SUBTYPES = {
    "api_error": "success",
    "max_turns": "error_max_turns",
    "budget_exhausted": "error_max_budget_usd",
    "structured_output_retry_exhausted": "error_max_structured_output_retries",
}


def messages_for(event: events.Event, app: App, parent: str | None = None) -> Iterator[Json]:
    options, origin = app.options, {"parent_tool_use_id": parent}
    message: Json
    match event:
        case events.Streamed() if options.include_partial_messages:
            yield {"type": "stream_event", "event": event.event} | origin
        case events.TurnStarted() if not parent:
            yield _init(app)
        case events.PromptTaken() if options.replay_user_messages and not parent:
            message = {"role": "user", "content": event.content}
            yield {"type": "user", "message": message, "uuid": event.uuid, "isReplay": True} | origin
        case events.Replied():
            for block in event.message["content"]:
                if not parent or options.forward_subagent_text or block["type"] not in ("text", "thinking"):
                    message = event.message | {"content": [block], "stop_reason": None}
                    last = {"uuid": event.uuid} if block is event.message["content"][-1] else {}
                    yield {"type": "assistant", "message": message} | origin | last
        case events.CallFinished() if event.uuid:
            if event.denied:
                yield _system(
                    "permission_denied", tool_name=event.name, tool_use_id=event.id, message=event.result.text
                )
            message = {"role": "user", "content": [result_block(event.id, event.result)]}
            yield {
                "type": "user",
                "message": message,
                "uuid": event.uuid,
                "tool_use_result": event.result.data,
            } | origin
        case events.HookRan() if options.include_hook_events or event.event in ("SessionStart", "Setup"):
            hook = {"hook_id": event.id, "hook_name": event.name, "hook_event": event.event} | (event.response or {})
            yield _system("hook_started" if event.response is None else "hook_response", **hook)
        case events.Notice() if options.input_format == "stream-json" and (event.level != "info" or not parent):
            yield _system("informational", content=event.text, level="notice" if event.level == "info" else "warning")
        case events.TaskChanged(task) if not parent:
            yield from _task_messages(task)
            if not task.in_foreground:
                tasks = [_about(one) for one in app.session.workspace.tasks.running if not one.in_foreground]
                yield _system("background_tasks_changed", tasks=tasks)
        case events.FromSubagent():
            yield from messages_for(event.event, app, event.call_id)
        case events.TurnEnded() if not parent:
            if event.ending == "api_error":
                yield _in_our_words(event.text) | {"error": events.error_name(event.error_status)}
            elif event.ending == "completed" and event.text and not event.model_calls:
                yield _in_our_words(event.text)
            yield result(event, app)
        case _ if not parent:
            yield from _system_messages(event)


def _system_messages(event: events.Event) -> Iterator[Json]:
    match event:
        case events.Retrying():
            timing = {"attempt": event.attempt, "max_retries": event.max_retries, "retry_delay_ms": event.delay * 1000}
            yield _system("api_retry", **timing, error_status=event.status, error=events.error_name(event.status))
        case events.Waiting("compaction"):
            yield _system("status", status="compacting")
        case events.Compacted():
            yield _system("status", status=None)
            metadata = {"trigger": event.trigger, "pre_tokens": event.tokens_before}
            yield _system("compact_boundary", compact_metadata=metadata)
        case events.ModeChanged():
            yield _system("status", status=None, permissionMode=event.mode)
        case events.TaskProgressed(task):
            step = {"description": task.description, "usage": event.usage, "last_tool_name": event.last_tool or None}
            yield _system("task_progress", task_id=task.id, tool_use_id=task.call_id, summary=task.activity, **step)


def _task_messages(task: Task) -> Iterator[Json]:
    if task.status == "running":
        yield _system("task_started", **_about(task), tool_use_id=task.call_id, is_backgrounded=not task.in_foreground)
        return
    yield _system("task_updated", task_id=task.id, patch={"status": task.status.replace("stopped", "killed")})
    outcome = {"status": task.status, "output_file": task.output_file, "summary": task.summary}
    yield _system("task_notification", task_id=task.id, tool_use_id=task.call_id, **outcome)


def _about(task: Task) -> Json:
    return {"task_id": task.id, "task_type": task.kind, "description": task.description}


def has_failed(report: events.TurnEnded, options: Options) -> bool:
    """A client throws on a failure, and a program that stops a turn by a hook has got what it wanted."""
    return report.ending != "completed" and not (report.by_hook and options.input_format == "stream-json")


def result(report: events.TurnEnded, app: App) -> Json:
    ledger, is_error = app.session.model.provider.ledger, has_failed(report, app.options)
    subtype = _SUBTYPES.get(report.ending, "error_during_execution") if is_error else "success"
    message = {
        "type": "result",
        "subtype": subtype,
        "is_error": is_error,
        "duration_ms": round(report.seconds * 1000),
        "duration_api_ms": round(report.api_seconds * 1000),
        "num_turns": report.model_calls + (report.ending == "max_turns"),
        **({"result": report.text} if subtype == "success" else {"errors": [report.text]}),
        "stop_reason": report.stop_reason,
        "terminal_reason": _terminal_reason(report),
        "api_error_status": report.error_status,
        "total_cost_usd": ledger.dollars,
        "usage": msgspec.to_builtins(report.usage),
        "modelUsage": usage_by_model(ledger),
        "permission_denials": report.denials,
    }
    if report.structured_output is not None:
        message["structured_output"] = report.structured_output
    if blocks := report.server_blocks:
        message["server_tool_calls"] = list(filter(None, map(log_line, blocks)))
        message["sources"] = [{"title": source.text, "url": source.link} for source in sources(blocks)]
    if report.prompt_uuids:
        return message | {"user_message_uuid": report.prompt_uuids[-1], "user_message_uuids": report.prompt_uuids}
    return message | {"origin": {"kind": "task-notification"}}


def _terminal_reason(report: events.TurnEnded) -> str:
    """One of the words in the client's own type."""
    if report.ending != "stopped":
        return report.ending
    return "hook_stopped" if report.by_hook else "model_error" if report.model_calls else "turn_setup_failed"


def failure_to_start(reason: str) -> Json:
    counts = dict.fromkeys(("duration_ms", "duration_api_ms", "num_turns", "total_cost_usd"), 0)
    return {"type": "result", "subtype": "error_during_execution", "is_error": True, "errors": [reason], **counts}


def _init(app: App) -> Json:
    session = app.session
    ours, theirs = on_offer(session)
    return _system(
        "init",
        cwd=session.workspace.root,
        tools=["Task" if name == "Agent" else name for name in session.toolbox.names()],
        **_mcp_fields(app),
        model=session.model.info.id,
        permissionMode=session.workspace.policy.mode,
        slash_commands=[command.name for command in ours] + [command.name for command in theirs],
        apiKeySource=session.model.key_source,
        claude_code_version=COMPATIBLE_VERSION,
        capabilities=["interrupt_receipt_v1", "mcp_read_resource_v1"],
        output_style=app.output_style.name,
        agents=list(app.subagents.catalogue.all),
        skills=[skill.name for skill in app.skills.library.all.values() if skill.for_user],
        plugins=[{"name": plugin.name, "path": plugin.root} for plugin in app.plugins],
    )


def _in_our_words(text: str) -> Json:
    """For clients that show only what the assistant says."""
    message: Json = {"id": new_uuid(), "type": "message", "role": "assistant", "model": "<synthetic>"}
    message |= {"content": [text_block(text)], "stop_reason": "end_turn", "stop_sequence": None, "usage": Usage()}
    return {"type": "assistant", "message": message, "parent_tool_use_id": None}


def _system(subtype: str, **fields: object) -> Json:
    return {"type": "system", "subtype": subtype, **fields}


def usage_by_model(ledger: Ledger) -> Json:
    return {name: _model_usage(spending) for name, spending in ledger.by_model.items()}


def _model_usage(spending: Spending) -> Json:
    return {
        "inputTokens": spending.usage.input_tokens,
        "outputTokens": spending.usage.output_tokens,
        "cacheReadInputTokens": spending.usage.cache_read_input_tokens,
        "cacheCreationInputTokens": spending.usage.cache_creation_input_tokens,
        "webSearchRequests": spending.searches,
        "costUSD": spending.dollars,
        "contextWindow": spending.model.context_window,
        "maxOutputTokens": spending.model.max_output,
    }


def _mcp_fields(app: App) -> Json:
    servers = app.mcp.servers.values() if app.mcp else ()
    fields = {"mcp_servers": [{"name": server.name, "status": server.status} for server in servers]}
    if not (app.mcp and app.mcp.problems):
        return fields
    errors = [{"name": one.name, "type": "invalid_config", "message": one.message} for one in app.mcp.problems]
    return fields | {"mcp_server_errors": errors}
