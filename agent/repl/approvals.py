"""Putting a call's approval, a plan or the model's questions to the user."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import msgspec

from agent.core.host import NETWORK_ACCESS, Answer, Approval
from agent.render.console import prose
from agent.render.displays import display_rows, render_display
from agent.render.lines import BOLD, DIM, YELLOW, cached, indent, indented, one_line, paint, wrap
from agent.repl.dialog import Dialog, Option
from agent.repl.screen import Screen
from agent.settings.updates import Update
from agent.text import to_json
from tools.display import Diff, Question, Questions, Text
from tools.text import Json

REASONS_SHOWN = 6
STOP = Answer(allow=False, interrupt=True)
ACCEPT_EDITS = {"type": "setMode", "mode": "acceptEdits", "destination": "session"}
AUTO = ACCEPT_EDITS | {"mode": "auto"}
_PLACES = {"localSettings": "this project", "projectSettings": "this project", "userSettings": "every project"}


async def ask_approval(screen: Screen, approval: Approval, mode: str, offers_auto: bool = False) -> Answer:
    if approval.tool == NETWORK_ACCESS:
        return await _host(screen, approval)
    preview = approval.preview
    if isinstance(preview, Questions):
        return await _questions(screen, approval, preview.questions)
    if isinstance(preview, Text) and preview.language == "markdown" and mode == "plan":
        return await _plan(screen, preview)
    choices = [(Option("Yes", key="y"), Answer(True))]
    if approval.always:
        always = Option(f"Always allow {'; '.join(map(_describe, approval.always))}")
        choices.append((always, Answer(True, updates=approval.always)))
    choices.append((Option("No", key="n", number=3), Answer(False)))
    if isinstance(preview, Diff) and mode == "default":
        option = Option("Yes, and accept edits from now on", "Shift+Tab", key="s-tab", number=4)
        choices.append((option, Answer(True, updates=[ACCEPT_EDITS])))
    elif offers_auto:
        option = Option("Yes, and switch to auto mode: no prompts in the sandbox", "Shift+Tab", key="s-tab", number=4)
        choices.append((option, Answer(True, updates=[AUTO])))
    subject = preview.path if isinstance(preview, Diff) else ""
    title = " ".join(filter(None, ["Allow", approval.tool, subject, approval.agent and f"for {approval.agent}"]))
    body = cached(lambda columns: _body(approval, columns))
    dialog = Dialog(f"{title}?", [option for option, _ in choices], body, comments=True, escape="stop")
    if not (picked := await screen.ask(dialog)):
        return STOP
    answer = choices[picked.index][1]
    answer.comment = picked.text
    # After a bare no, the user has something to say, and the model should not guess what.
    answer.interrupt = not answer.allow and not picked.text
    return answer


def _describe(raw: Json) -> str:
    update = msgspec.convert(raw, Update)
    what = ", ".join([*(rule.text for rule in update.rules), *update.directories]) or f"{update.mode} mode"
    return f"{what} in {_PLACES.get(update.destination or '', 'this session')}"


def _body(approval: Approval, columns: int) -> Iterator[str]:
    preview = approval.preview or Text(msgspec.json.format(to_json(approval.input)).decode(), "json")
    lines = display_rows(preview, columns - 2)
    asking = [part for part in approval.verdict.parts if part.decision == "ask"]
    reasons = [f"{paint(one_line(part.text[:200]), BOLD)} {paint(one_line(part.reason), DIM)}" for part in asking]
    if len(reasons) > REASONS_SHOWN:
        reasons[REASONS_SHOWN:] = [paint(f"and {len(reasons) - REASONS_SHOWN} more", DIM)]
    if not any(part.reason in approval.verdict.reason for part in asking):
        reasons.append(one_line(approval.verdict.reason))
    why = [row for reason in reasons for row in indent(wrap(reason, columns - 4), paint("? ", YELLOW))]
    return indented(chain(lines, [""], why), "  ")


async def _host(screen: Screen, approval: Approval) -> Answer:
    """A no ends neither the command nor the turn: many programs try hosts that they can do without."""
    choices = [(Option("Yes, for this session", key="y"), Answer(True))]
    if approval.always:
        choices.append((Option("Yes, always for this project"), Answer(True, updates=approval.always)))
    choices.append((Option("No", key="n", number=3), Answer(False)))
    text = [approval.verdict.reason]
    if approval.registries:
        option = Option("Yes, always for all of this project's package registries", number=4)
        choices.append((option, Answer(True, updates=approval.registries)))
        rules = msgspec.convert(approval.registries[0], Update).rules
        hosts = [(rule.rule_content or "").removeprefix("domain:") for rule in rules]
        text.append(f"The registries are {', '.join(hosts)}.")
    dialog = Dialog(
        f"Allow connections to {one_line(approval.label)}?",
        [option for option, _ in choices],
        lambda columns: indent([row for line in text for row in wrap(one_line(line), columns - 2)], "  "),
        escape="stop",
    )
    picked = await screen.ask(dialog)
    return choices[picked.index][1] if picked else STOP


async def _plan(screen: Screen, plan: Text) -> Answer:
    screen.show(lambda columns: render_display(plan, columns))
    options = [
        Option("Yes", key="y"),
        Option("Yes, and accept edits without asking"),
        Option("No, keep planning", key="n", asks="What should change? "),
    ]
    if not (picked := await screen.ask(Dialog("Start on this plan?", options, comments=True, escape="stop"))):
        return STOP
    if picked.index == 2:
        return Answer(False, picked.text, interrupt=not picked.text)
    return Answer(True, picked.text, updates=([ACCEPT_EDITS] if picked.index else []))


async def _questions(screen: Screen, approval: Approval, questions: list[Question]) -> Answer:
    answers = {}
    for number, question in enumerate(questions, 1):
        title = question.header + (f" ({number} of {len(questions)})" if len(questions) > 1 else "")
        if (answer := await _question(screen, title, question, expected=number > 1)) is None:
            return STOP
        answers[question.question] = answer
    return Answer(True, input=approval.input | {"answers": answers})


async def _question(screen: Screen, title: str, question: Question, *, expected: bool) -> str | None:
    options = [Option(choice.label, choice.description, preview=choice.preview or "") for choice in question.options]
    dialog = Dialog(
        title,
        [*options, Option("Something else", asks="Your answer: ")],
        lambda columns: prose(question.question, columns),
        many=question.multi_select,
        escape="stop",
    )
    if not (picked := await screen.ask(dialog, expected=expected)):
        return None
    return ", ".join(filter(None, [*(options[at].label for at in picked.indexes if at < len(options)), picked.text]))
