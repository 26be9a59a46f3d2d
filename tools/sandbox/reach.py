"""The file tools need no approval for what a sandboxed command could do unasked. Every run imports this module."""

from __future__ import annotations

import os

from permissions.calls import BadInput, named_path
from permissions.families import TOOLS
from tools.base import ToolError
from tools.text import Json
from tools.workspace import Workspace


async def sandbox_reaches(workspace: Workspace, tool: str, input: Json) -> bool:
    family = TOOLS[tool].family if tool in TOOLS else ""
    if family not in ("read", "edit") or not (workspace.wants_sandbox or workspace.plans_in_sandbox):
        return False
    try:
        path = os.path.join(workspace.cwd, named_path(tool, input, workspace.policy.home))
        return await workspace.shell.sandbox.reaches(path, writes=family == "edit")
    except (BadInput, ToolError):
        return False
