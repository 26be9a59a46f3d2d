"""The slash commands that make sense in a script, and that Reins answers itself."""

from __future__ import annotations

from agent.core.events import TurnEnded, TurnStarted
from agent.core.session import Session
from agent.errors import UserError
from agent.model.usage import Usage

LOCAL_COMMANDS = {
    "clear": "Start a new conversation",
    "compact": "Replace the conversation with a summary",
    "context": "Where the tokens go",
    "cost": "Dollars so far",
}
# Sent to the model as text, `/undo` would change nothing and still exit with 0.
REPL_COMMANDS = (
    "add-dir agents config copy diff doctor effort exit export help hooks mcp memory model permissions plan "
    "redo rename resume rewind sandbox skills status tasks undo vim "
)


def waiting_command(session: Session) -> str | None:
    """The name of the command, if the next prompt is one."""
    prompts = session.inbox.prompts
    words = prompts[0].text[:100].split(maxsplit=1) if prompts and not prompts[0].verbatim else None
    if not words or not words[0].startswith("/"):
        return None
    name = words[0][1:]
    needs_repl = name in REPL_COMMANDS.split() and name not in session.seams.commands
    return name if name in LOCAL_COMMANDS or needs_repl else None


async def run_command(session: Session, name: str) -> TurnEnded:
    prompt = session.inbox.take_first()
    assert prompt
    session.host.show(TurnStarted())
    report = TurnEnded("completed", "", Usage(), prompt_uuids=[prompt.uuid])
    try:
        report.text = await _answer(session, name, prompt.text.strip().removeprefix(f"/{name}").strip())
    except UserError as error:
        report.ending, report.text = "stopped", str(error)
    session.host.show(report)
    return report


async def _answer(session: Session, name: str, arguments: str) -> str:
    if name not in LOCAL_COMMANDS:
        raise UserError(f"/{name} works only in the REPL. `reins --help` lists the flags and commands for scripts.")
    if name == "compact":
        await session.compact(arguments)
    elif name == "cost":
        return f"${session.model.provider.ledger.dollars:.4f}"
    elif name == "context":
        from agent.core.context_usage import context_usage

        usage = context_usage(session)
        lines = [f"{category}: {tokens:,}" for category, tokens in usage.categories.items()]
        return "\n".join([f"{usage.total:,} of {usage.window:,} tokens", *lines])
    return ""
