"""The user's own programs: their editor, their clipboard and their shell."""

from __future__ import annotations

import asyncio
import os
import shlex
import shutil
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from agent import UserError
from agent.core.events import CallOutput
from agent.repl.calls import ShownCall
from agent.text import new_uuid
from tools.base import Call, Result
from tools.shell.process import run
from tools.text import replace_surrogates
from tools.variables import find_program, with_own_path

if TYPE_CHECKING:
    from agent.repl.repl import Repl

COMMAND_SECONDS = 2 * 60 * 60
_CLIPBOARD_WRITERS = (("pbcopy",), ("wl-copy",), ("xclip", "-selection", "clipboard"), ("xsel", "-ib"))


async def edit_file(repl: Repl, path: Path) -> None:
    installed = filter(None, (find_program(name, os.environ) for name in ("editor", "nano", "vim", "vi")))
    usual = next(map(shlex.quote, installed), "")
    if not (editor := os.environ.get("VISUAL") or os.environ.get("EDITOR") or usual):
        raise UserError("No editor was found. Set $EDITOR.")
    name, space, arguments = editor.partition(" ")
    found = "/" not in name and find_program(name, os.environ)  # Not a namesake that a sandboxed command has planted.
    if found is None and (planted := shutil.which(name)):
        raise UserError(f"Commands can change {planted}. If that is your editor, set $EDITOR to its full path.")
    command = f"{shlex.quote(found)}{space}{arguments}" if found else editor
    async with repl.screen.terminal.lent():
        process = await asyncio.create_subprocess_exec("/bin/sh", "-c", f'exec {command} "$1"', "sh", path)
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            process.terminate()
            raise
    if status:
        raise UserError(f"{editor} ended with status {status}.")


async def edit_draft(repl: Repl) -> None:
    with TemporaryDirectory(prefix="reins-") as folder:
        path = Path(folder, "prompt.md")
        path.write_bytes(replace_surrogates(repl.draft.text).encode())
        await edit_file(repl, path)
        repl.draft.buffer.save_to_undo_stack()
        repl.draft.set(path.read_text("utf-8-sig", "replace").rstrip("\n"))


async def copy(repl: Repl, text: str) -> str:
    """Gives what was done. Over SSH, or without a clipboard program, the terminal is asked (OSC 52)."""
    env = with_own_path(repl.opened.session.workspace.env if repl.opened else repl.config.env)
    data = replace_surrogates(text).encode()
    for argv in () if env.get("SSH_TTY") else _CLIPBOARD_WRITERS:
        if find_program(argv[0], env) and (await run(argv, env=env, stdin=data, timeout=3)).status == 0:
            return "Copied"
    repl.screen.terminal.send(f"\x1b]52;c;{b64encode(data).decode()}\x07")
    return "Asked the terminal to copy"


async def run_command(repl: Repl, command: str) -> None:
    """`!command` is the user's own act, so no rule is asked. The model reads its output with the next prompt."""
    session, view, call_id = repl.app.session, repl.view, new_uuid()
    shell = repl.app.builtin_tools.users_shell
    shown = view.calls[call_id] = ShownCall("!", command, by_user=True)
    result = None
    try:
        shell.runner.recover_directory()
        call = Call(call_id, lambda text: view.show(CallOutput(call_id, text)))
        result = await shell.runner.run(await shell.launch_unconfined(command), call, COMMAND_SECONDS)
    finally:
        result = result or Result(f"{shown.output}\nStopped before it finished.".strip(), is_error=True)
        view.finish(call_id, result)
        session.context.note(f"The user ran this command themselves:\n{command}\n\nIts output:\n{result.text}")
