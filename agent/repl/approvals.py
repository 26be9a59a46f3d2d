"""Putting a call's approval, a plan or the model's questions to the user."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from agent import UserError
from agent.core.host import NETWORK_ACCESS, STOP, Answer, Approval
from agent.render.console import prose
from agent.render.displays import display_rows, render_display
from agent.render.lines import BOLD, DIM, YELLOW, cached, indent, indented, one_line, paint, wrap
from agent.repl.dialog import Dialog, Option, Picked
from agent.repl.screen import Screen
from agent.settings.updates import AUTO, Update
from tools.display import Diff, Question, Questions, Text
from tools.files.atomic import write_file
from tools.text import replace_surrogates

REASONS_SHOWN, LONGEST_DESCRIPTION = 6, 300
Editor = Callable[[Path], Awaitable[None]]


async def ask_approval(
    screen: Screen, approval: Approval, mode: str, edit: Editor, offers_auto: bool = False
) -> Answer:
    if approval.tool == NETWORK_ACCESS:
        return await _host(screen, approval, mode)
    preview = approval.preview
    if isinstance(preview, Questions):
        return await _questions(screen, approval, preview.questions)
    if isinstance(preview, Text) and approval.is_plan(mode):
        return await _plan(screen, approval, preview.text, edit)
    choices = _yeses(approval, mode)
    if offers_auto and all(option.key != "s-tab" for option, _ in choices):
        option = Option("Yes, and switch to auto mode: no prompts in the sandbox", "Shift+Tab", key="s-tab")
        choices.append((option, Answer(True, updates=[AUTO])))
    _add_no(choices)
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


def _yeses(approval: Approval, mode: str) -> list[tuple[Option, Answer]]:
    keys = {"allow": ("", "y"), "acceptEdits": ("Shift+Tab", "s-tab")}
    choices = []
    for name, (words, answer) in approval.ways_to_allow(mode).items():
        hint, key = keys.get(name, ("", ""))
        choices.append((Option(words, hint, key=key), answer))
    return choices


def _add_no(choices: list[tuple[Option, Answer]]) -> None:
    """Fingers know `3` as no, so it never stands for a yes."""
    choices.insert(2, (Option("No", key="n"), Answer(False)))


def _body(approval: Approval, columns: int) -> Iterator[str]:
    lines = display_rows(approval.shown, columns - 2)
    asking = [part for part in approval.verdict.parts if part.decision == "ask"]
    reasons = [f"{paint(one_line(part.text[:200]), BOLD)}: {paint(one_line(part.reason), DIM)}" for part in asking]
    if len(reasons) > REASONS_SHOWN:
        reasons[REASONS_SHOWN:] = [paint(f"and {len(reasons) - REASONS_SHOWN} more", DIM)]
    if not any(part.reason in approval.verdict.reason for part in asking):
        reasons.append(one_line(approval.verdict.reason))
    why = [row for reason in reasons for row in indent(wrap(reason, columns - 4), paint("? ", YELLOW))]
    return indented(chain(lines, _description(approval, columns - 2), [""], why), "  ")


def _description(approval: Approval, columns: int) -> list[str]:
    """It is marked as a claim, since the command may do something else."""
    said = approval.input.get("description")
    if not (approval.preview and "command" in approval.input and isinstance(said, str) and said.strip()):
        return []
    words = one_line(said[:LONGEST_DESCRIPTION]) + ("…" if len(said) > LONGEST_DESCRIPTION else "")
    return ["", *wrap(f"{paint('The model says:', DIM)} {words}", columns)]


async def _host(screen: Screen, approval: Approval, mode: str) -> Answer:
    """A no ends neither the command nor the turn: many programs try hosts that they can do without."""
    choices, text = _yeses(approval, mode), [approval.verdict.reason]
    if approval.registries:
        rules = msgspec.convert(approval.registries[0], Update).rules
        hosts = [(rule.rule_content or "").removeprefix("domain:") for rule in rules]
        text.append(f"The registries are {', '.join(hosts)}.")
    _add_no(choices)
    dialog = Dialog(
        f"Allow connections to {one_line(approval.label)}?",
        [option for option, _ in choices],
        lambda columns: indent([row for line in text for row in wrap(one_line(line), columns - 2)], "  "),
        escape="stop",
    )
    picked = await screen.ask(dialog)
    return choices[picked.index][1] if picked else STOP


async def _plan(screen: Screen, approval: Approval, written: str, edit: Editor) -> Answer:
    screen.show(lambda columns: render_display(Text(written, "markdown"), columns))
    yeses = list(approval.ways_to_allow("plan").values())
    options = [
        Option(yeses[0][0], key="y"),
        Option(yeses[1][0]),
        Option("No, keep planning", key="n", asks="What should change? "),
        Option("Edit it first", "Ctrl+G", key="c-g"),
    ]
    plan = written
    while True:
        title = "Start on this plan?" if plan == written else "Start on the plan as you edited it?"
        if not (picked := await screen.ask(Dialog(title, options, comments=True, escape="stop"))):
            return STOP
        if picked.index != 3:
            break
        try:
            plan = await _edited(plan, Path(approval.input["planFilePath"]), edit)
        except (UserError, OSError) as error:
            screen.say(f"{error} The plan is unchanged.", "error")
    comment = picked.text
    if plan != written:
        screen.transcript.remember(lambda columns: render_display(Text(plan, "markdown"), columns))
        comment = f"{comment}\nI edited the plan file. My version replaces yours.".strip()
    if picked.index == 2:
        return Answer(False, comment, interrupt=not picked.text)
    return Answer(True, comment, approval.input | {"plan": plan}, yeses[picked.index][1].updates)


async def _edited(plan: str, file: Path, edit: Editor) -> str:
    """The editor gets a copy, so that giving up halfway leaves the plan file as it was."""
    with TemporaryDirectory(prefix="reins-") as folder:
        copy = Path(folder, "plan.md")
        copy.write_bytes(replace_surrogates(plan).encode())
        await edit(copy)
        text = copy.read_text("utf-8-sig", "replace")
    if not text.strip():
        raise UserError("The file was left empty.")
    if text.strip() == plan.strip():
        return plan
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, text.encode(), 0o600)
    return text


async def _questions(screen: Screen, approval: Approval, questions: list[Question]) -> Answer:
    picks: dict[int, Picked] = {}
    at = 0
    while at < len(questions):
        if not (picked := await screen.ask(_question(questions, at, picks.get(at)), expected=bool(picks))):
            return STOP
        if picked.key:
            at -= 1
            continue
        if at in picks and len(questions[at].options) in picked.indexes:
            picked.text = picked.text or picks[at].text
        picks[at] = picked
        at += 1
    answers = {question.question: _in_words(question, picks[at]) for at, question in enumerate(questions)}
    return Answer(True, input=approval.input | {"answers": answers})


def _question(questions: list[Question], at: int, earlier: Picked | None) -> Dialog:
    """One that the user has come back to shows its `earlier` answer."""
    question = questions[at]
    options = [Option(choice.label, choice.description, preview=choice.preview or "") for choice in question.options]
    chosen = earlier.indexes if earlier else []
    return Dialog(
        question.header + (f" ({at + 1} of {len(questions)})" if len(questions) > 1 else ""),
        [*options, Option("Something else", earlier.text if earlier else "", asks="Your answer: ")],
        lambda columns: prose(question.question, columns),
        at=max(chosen, default=0),
        many=question.multi_select,
        ticked=[index for index in chosen if question.multi_select and index < len(options)],
        escape="stop",
        shortcuts={"left": "← to go back"} if at else {},
    )


def _in_words(question: Question, picked: Picked) -> str:
    labels = [choice.label for index, choice in enumerate(question.options) if index in picked.indexes]
    return ", ".join(filter(None, [*labels, picked.text]))
