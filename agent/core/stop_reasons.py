"""Why the model stopped, and how much of its reply counts."""

from __future__ import annotations

from agent.model.assembly import UNPARSED
from tools.text import Json

CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "server_timeout")
CUT_OFF_NOTE = (
    "Your reply was cut short by a limit, and a call that it cut off did not run. Go on from there, in smaller pieces."
)
EMPTY_NOTE = "Your last reply was empty. Go on with the work, or if it is done, give your answer."
EMPTY_TWICE = "The model gave an empty reply twice in a row."

UNFINISHED = {
    "pause_turn": (25, "The server paused this turn more than 25 times in a row."),
    "max_tokens": (3, "The reply reached the output limit 4 times in a row."),
    "model_context_window_exceeded": (1, "The conversation no longer fits the model's context window."),
    "schema_enforcement_failed": (2, "The model could not produce output that fits the schema."),
    "server_timeout": (3, "The server ran out of time on this reply 4 times in a row."),
    "compaction": (3, "The server compacted the conversation 4 times in a row."),
}
"""The model is asked again after these: how many times in a row, and what the user is told after that."""


def reason_of(reply: Json) -> str:
    return reply.get("stop_reason") or "end_turn"


def usable_content(reply: Json) -> list[Json]:
    content: list[Json] = reply["content"]
    if reason_of(reply) in ("refusal", "schema_enforcement_failed"):
        return []
    if reason_of(reply) not in CUT_SHORT or not content:
        return content
    # A last call is left out even if its JSON happens to be whole: more fields may have been to come.
    whole = content[:-1] if content[-1]["type"].endswith("tool_use") else content
    return [block for block in whole if not (block["type"].endswith("tool_use") and UNPARSED in block["input"])]


def is_cut_in_prose(reply: Json) -> bool:
    """Then the next reply is the rest of the same answer."""
    return reason_of(reply) == "max_tokens" and [block["type"] for block in reply["content"][-1:]] == ["text"]


def why_give_up(reply: Json, streak: int) -> str:
    """Empty if the turn may go on. `streak` counts the replies in a row that stopped for this reason."""
    if (reason := reason_of(reply)) == "refusal":
        why = (reply.get("stop_details") or {}).get("explanation") or "It gave no reason."
        return f"The model refused to answer. {why} Reword the request, or try another model."
    most, complaint = UNFINISHED.get(reason, (streak, ""))
    return complaint if streak > most else ""
