"""Requests about the conversation: its turns, tasks, files and tokens."""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from agent import UserError, __version__
from agent.assemble import App
from agent.core.context_usage import context_usage
from agent.model.usage import Usage
from agent.text import to_json
from agent.text_commands import cost
from tools.display import line_counts
from tools.files.disk import read_bytes
from tools.files.text import readable
from tools.text import Json

TASK_TAIL_BYTES = 8192
FILE_BYTES = 1_000_000


async def interrupt(app: App, *, cancel_queued: bool = False) -> Json:
    inbox = app.session.inbox
    app.session.interrupt()
    if cancel_queued:
        return {"still_queued": [], "cancelled": [prompt.uuid for prompt in inbox.take_back()]}
    return {"still_queued": [prompt.uuid for prompt in inbox.prompts]}


async def cancel_async_message(app: App, *, message_uuid: str) -> Json:
    return {"cancelled": app.session.inbox.cancel(message_uuid)}


async def rename_session(app: App, *, title: str, source: str = "host", session_id: str | None = None) -> Json:
    if session_id not in (None, app.session.file.id):
        raise UserError(f"This is not the session {session_id}.")
    if not title.strip():
        raise UserError("The title is empty.")
    app.session.file.rename(title)
    return {}


async def rewind_files(app: App, *, user_message_id: str, dry_run: bool | None = False) -> Json:
    try:
        plan = await app.undo.plan_rewind(user_message_id)
    except UserError as error:
        if dry_run:
            return {"canRewind": False, "error": str(error)}
        raise
    top = app.config.places.checkout
    if dry_run:
        files = [file for file in plan.files if not file.conflict]
        added, removed = line_counts(*(file.diff for file in files))
        changed = [top / file.path for file in files]
        return {"canRewind": True, "filesChanged": changed, "insertions": added, "deletions": removed}
    outcome = await app.undo.restore(plan)
    changed, left = [top / path for path in outcome.restored], [top / path for path in outcome.left]
    return {"canRewind": True, "filesChanged": changed, "filesLeft": left, "skippedLinks": len(left)}


async def stop_task(app: App, *, task_id: str) -> Json:
    tasks = app.session.workspace.tasks
    await tasks.stop(tasks.find(task_id).id)
    return {}


async def background_tasks(app: App, *, tool_use_id: str | None = None) -> Json:
    """Commands only: a subagent stays where it was started."""
    return {"backgrounded": app.session.workspace.shell.runner.move_to_background(tool_use_id)}


async def get_task_output(app: App, *, task_id: str) -> Json:
    size, tail = 0, b""
    if (path := app.session.workspace.tasks.find(task_id).output_file).exists():
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - TASK_TAIL_BYTES, 0))
            tail = file.read(TASK_TAIL_BYTES)
    output = tail.decode(errors="replace")
    return {"output": output, "total_bytes": size, "truncated": size > TASK_TAIL_BYTES, "task_id": task_id}


async def read_file(
    app: App,
    *,
    path: str,
    max_bytes: Annotated[int, Meta(ge=0)] = FILE_BYTES,
    encoding: Literal["utf-8", "base64"] = "utf-8",
) -> Json:
    """For a viewer, which sees no more than the model could read without asking."""
    data = read_bytes(file := _readable_path(app, path))
    answer = {"absPath": file, "truncated": len(data) > max_bytes}
    if encoding == "base64":
        return answer | {"contents": base64.b64encode(data[:max_bytes]).decode(), "encoding": encoding}
    return answer | {"contents": readable(data[:max_bytes])}


async def seed_read_state(app: App, *, path: str, mtime: float) -> Json:
    """`mtime` is in milliseconds. A file that has changed since then still has to be read."""
    if (file := _readable_path(app, path)).stat().st_mtime_ns // 1_000_000 <= mtime:
        app.session.workspace.seen.note(file)
    return {}


def _readable_path(app: App, written: str) -> Path:
    workspace = app.session.workspace
    app.config.refresh()
    path = workspace.path(written)
    if (verdict := workspace.policy.decide("Read", {"file_path": str(path)})).decision != "allow":
        raise UserError(f"{path} may not be read: {verdict.reason}")
    return path


async def get_session_cost(app: App) -> Json:
    return {"text": await cost(app)}


async def get_binary_version(app: App) -> Json:
    return {"version": f"{__version__} (Reins)"}


async def set_has_subscribers(app: App, *, has_subscribers: bool | None) -> Json:
    """No output is held back, whoever watches."""
    return {}


async def get_context_usage(app: App, *, detail: Literal["summary", "full"] = "full") -> Json:
    session = app.session
    usage = context_usage(session)
    reported = next((entry.usage for entry in reversed(session.history.entries) if entry.usage), None)
    return {
        "categories": [
            {"name": name, "tokens": n, "color": "default", "kind": "used"} for name, n in usage.categories.items()
        ],
        "apiUsage": Usage().add(reported) if reported else None,
        "totalTokens": usage.total,
        "maxTokens": usage.compacts_at or usage.window,
        "rawMaxTokens": usage.window,
        "percentage": round(100 * usage.total / usage.window, 1),
        "model": session.model.info.id,
        "isAutoCompactEnabled": usage.compacts_at is not None,
        **({"autoCompactThreshold": usage.compacts_at} if usage.compacts_at else {}),
        "memoryFiles": [_memory_file(app, path) for path in app.instructions.loaded] if app.instructions else [],
        "mcpTools": [_mcp_tool(app, name) for name in session.toolbox.names() if name.startswith("mcp__")],
        "agents": [
            {"agentType": one.name, "source": one.scope, "tokens": len(one.description) // 4}
            for one in app.subagents.catalogue.all.values()
            if one.origin
        ],
        "gridRows": [],
    }


def _memory_file(app: App, path: Path) -> Json:
    places = app.config.places
    is_users = path.is_relative_to(places.claude) or path.is_relative_to(places.state)
    size = path.stat().st_size if path.exists() else 0
    return {"path": path, "type": "User" if is_users else "Project", "tokens": size // 4}


def _mcp_tool(app: App, name: str) -> Json:
    toolbox = app.session.toolbox
    size, is_loaded = len(to_json(toolbox.definition(name))), name in toolbox.requested or not toolbox.defers(name)
    return {"name": name, "serverName": name.split("__")[1], "tokens": size // 4, "isLoaded": is_loaded}


REQUESTS = (
    interrupt,
    cancel_async_message,
    rename_session,
    rewind_files,
    stop_task,
    background_tasks,
    get_task_output,
    read_file,
    seed_read_state,
    get_session_cost,
    get_binary_version,
    set_has_subscribers,
    get_context_usage,
)
