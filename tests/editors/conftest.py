"""An editor on the protocol's official client, with the real command at the other end of its pipes."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema


class Editor:
    """Like real ones, it keeps text with LF and no byte-order mark. It saves that text as it stands."""

    def __init__(self):
        self.updates, self.questions, self.forms, self.reads, self.writes = [], [], [], [], []
        self.picks = []
        """The answer to each question: an option's id or words, or None to cancel. Any other question fails."""
        self.buffers = {}
        self.saves = True
        self.on_write = lambda text: text
        self.form_content = {}

    async def session_update(self, session_id, update, **rest):
        self.updates.append((session_id, update))

    async def request_permission(self, session_id, tool_call, options, **rest):
        self.questions.append((tool_call, options))
        if callable(pick := self.picks.pop(0)):
            pick = await pick()
        if pick is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        chosen = next((option.option_id for option in options if option.name == pick), pick)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def create_elicitation(self, message, mode, **rest):
        self.forms.append(mode.requested_schema)
        return schema.AcceptElicitationResponse(content=self.form_content)

    async def read_text_file(self, session_id, path, **rest):
        self.reads.append(path := Path(path))
        if path not in self.buffers and not path.exists():
            raise acp.RequestError.resource_not_found(str(path))
        text = self.buffers[path] if path in self.buffers else path.read_text("utf-8-sig")
        return schema.ReadTextFileResponse(content=text)

    async def write_text_file(self, session_id, path, content, **rest):
        self.buffers[Path(path)] = text = self.on_write(content)
        self.writes.append(Path(path))
        if self.saves:
            Path(path).write_bytes(text.encode())

    async def new(self, cwd=None, **more):
        self.opened = await self.agent.new_session(str(cwd or Path.cwd()), **{"mcp_servers": []} | more)
        self.id = self.opened.session_id
        return self.id

    async def ask(self, *blocks, id=None):
        prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(id or self.id, prompt)).stop_reason

    def sent(self, kind, id=None):
        return [one for of, one in self.updates if one.session_update == kind and id in (None, of)]

    def text(self, kind="agent_message_chunk", id=None):
        return "".join(getattr(update.content, "text", "") for update in self.sent(kind, id))

    def call(self, scripted):
        """A call as it stands after all its updates."""
        state = {}
        for _, update in self.updates:
            if getattr(update, "tool_call_id", None) == scripted["id"]:
                state |= update.model_dump(exclude_none=True)
        return state

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.02)


@pytest.fixture
def editor_of(api, tmp_path):
    """The command starts in a folder of its own, as it does under an editor. It must log no complaint."""

    @asynccontextmanager
    async def started(*flags, env=(), opens=True, **capabilities):
        editor, variables = Editor(), {**os.environ, **api.env, **dict(env)}
        variables = {name: value for name, value in variables.items() if value is not None}
        capabilities.setdefault("fs", {"readTextFile": True, "writeTextFile": True})
        command = (shutil.which("reins"), "acp", *flags)
        process = {"env": variables, "cwd": tmp_path, "transport_kwargs": {"stderr": asyncio.subprocess.PIPE}}
        spawned = acp.spawn_agent_process(editor, *command, **process, use_unstable_protocol=True)
        async with spawned as (editor.agent, editor.process):
            can = schema.ClientCapabilities.model_validate(capabilities)
            editor.hello = await editor.agent.initialize(acp.PROTOCOL_VERSION, can)
            if opens:
                await editor.new()
            yield editor
        assert await editor.process.stderr.read() == b""

    return started
