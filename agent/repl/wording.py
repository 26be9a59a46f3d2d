"""Results and errors are written for the model. These give what a person needs of them, and Ctrl+O keeps the rest."""

from __future__ import annotations

import re

from agent.core.gate import DECLINED

PHRASES = {
    DECLINED: "You declined.",
    "The user moved this command to the background. ": "",
    "The user approved this plan. Carry it out.": "You approved this plan.",
    "The user answered:": "You answered:",
    "The user can install it": "You can install it",
    "The user can allow it": "You can allow it",
    "The user should check it.": "Check it.",
    "the user can add the allow rule": "add the allow rule",
    "only if the user agrees": "only if you agree",
    "The user has not agreed": "You have not agreed",
    "The user has a link to": "Sent",
    "You are in the worktree": "Now in the worktree",
    " You will be told when it ends, so do not poll.": "",
    " You will be told when it ends.": "",
    " Events will reach you by themselves.": "",
    " End your turn now.": "",
    " That was its time limit as a background command, which `timeout` sets.": "",
    " Its instructions follow.": "",
    " The user sees the list, so do not repeat it.": "",
    ", so put it in your answer.": ".",
    " Run the same command again, and the user will be asked.": "",
    " Until then, use find and grep in Bash.": "",
    "\nIf the task needs this, tell the user, or retry with dangerouslyDisableSandbox, which asks them.": "",
}
"""Only Reins's own words are taken out of an output. Whatever else speaks to the model there, the user should see."""
_PASSAGES = (
    r"\n\nagentId: \w+ \(SendMessage resumes it\)\Z",
    r"(?<= or is stopped\.)\nIts output goes to .*\Z",
    r" Use paths under .* from now on\.\Z",
    r" The (?:deferred )?tools are: .*\Z",
    r" (?:Read on with offset|Go on with offset|Narrow the pattern)[^\]\n]*(?=\]\Z)",
)
_ADVICE = (
    r"(?<=[.?]) (?:Add|Ask|Call|Copy|Do not|Fix|Give|Go on|Leave|Narrow|Read(?= it| the| them)|Send|Set|Stop|Try|Use|"
    r"Wait|Write)\b.*"
)


def for_people(text: str, *, is_error: bool = False) -> str:
    """A tool's own error says what went wrong, and then what the model should do. The second part is left out."""
    if is_error and text.startswith("Error: "):
        first, newline, rest = text.removeprefix("Error: ").partition("\n")
        if first.startswith(("old_string is ", "old_string occurs ")):  # What follows is the text to copy.
            first, newline, rest = first.replace("old_string", "The text to replace", 1), "", ""
        text = re.sub(_ADVICE, "", first) + newline + rest
    for phrase, plain in PHRASES.items():
        text = text.replace(phrase, plain)
    start, end = text[:-4000], text[-4000:]
    return start + re.sub("|".join(_PASSAGES), "", end)
