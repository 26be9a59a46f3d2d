"""The REPL as a host: it opens a conversation, runs what the user submits, and stays up whatever fails."""

from __future__ import annotations

import asyncio
import errno
import signal
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from agent import UserError, __version__
from agent.assemble import App, open_app
from agent.core import events
from agent.core.build import configure
from agent.core.host import Answer, Approval
from agent.core.inbox import Prompt
from agent.core.side_question import SideQuestions
from agent.features.mcp.elicitation import FrontEnd
from agent.model.endpoint import NoCredentials
from agent.render.lines import BOLD, DIM, fit, one_line, paint
from agent.render.theme import THEME
from agent.repl import auto_mode, login, outside, slash
from agent.repl.attachments import named_images, with_images
from agent.repl.early import ENDING_SIGNALS, EarlyPrompt
from agent.repl.first_run import ask_first_questions, find_a_model
from agent.repl.output import Output
from agent.repl.receipts import show_receipt
from agent.repl.replay import replay
from agent.repl.transcript import Transcript
from agent.repl.view import View
from agent.settings.places import Places
from tools.base import ToolError

if TYPE_CHECKING:
    from agent.model.endpoint import LocalServer
    from agent.options import Options
    from agent.repl.draft import Draft
    from agent.repl.editor import Editor
    from agent.repl.review import Review
    from agent.repl.screen import Screen
    from agent.settings.load import Config

HEAD_START = 0.05
"""Seconds for which a prompt from the command line has the processor to itself, before the editor loads."""


def converse(options: Options, local: LocalServer | None, early: EarlyPrompt) -> int:
    return asyncio.run(Repl(options, configure(options), local, early).run())


class Repl:
    watches_output = True

    def __init__(self, options: Options, config: Config, local: LocalServer | None, early: EarlyPrompt) -> None:
        self.options, self.config, self._local = options, config, local
        self.can_ask = options.permission_prompts == "host"
        self.opened: App | None = None
        self.first_mode = config.policy.mode
        self._waiting = deque([Prompt(options.prompt)] if options.prompt else [])
        """What cannot go to the session yet: a command that needs it idle, and whatever was sent after that."""
        self._idle: asyncio.Task[None] | None = None
        self._job: asyncio.Task[None] | None = None
        self._in_turn = False
        self._next: Options | None = None
        self._arrive: Callable[[App], None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._status = 0
        self._may_recommend = not options.prompt
        self.review: Review | None = None
        """Of the latest turn that changed files."""
        THEME.configure(config)
        self._early, self._output = early, Output(early)
        self.transcript: Transcript = Transcript(self._output, is_verbose=options.verbose or _starts_verbose(config))
        self.view = View(self.transcript, self._follow_state)
        self._has_vi_keys = config.get("editorMode", str, "") == "vim"  # A bad value ends the run before it begins.
        self._editor: Editor | None = None
        self._missed: list[events.Event] = []
        """What the editor has to catch up with."""
        self._editor_is_due = asyncio.Event()

    @property
    def editor(self) -> Editor:
        """Loaded when something first needs it, as that takes longer than sending a prompt does."""
        if not self._editor:
            from agent.repl.editor import Editor

            self._editor = Editor(self, self._early, has_vi_keys=self._has_vi_keys)
            self._editor_is_due.set()
            with self.reporting():
                if self.opened:  # Only a new conversation begins without the editor.
                    self._editor.settle_in(self.opened, is_resumed=False)
                while self._missed:
                    self._editor.follow(self._missed.pop(0))
        return self._editor

    @property
    def screen(self) -> Screen:
        return self.editor.screen

    @property
    def draft(self) -> Draft:
        return self.editor.draft

    @property
    def app(self) -> App:
        if not self.opened:
            raise UserError("No conversation is open yet.")
        return self.opened

    @property
    def is_busy(self) -> bool:
        return self._in_turn or self._job is not None

    @property
    def is_working(self) -> bool:
        """Unlike a command that shows a dialog, which only keeps it busy."""
        return self._in_turn or self.view.is_active

    @property
    def queued(self) -> list[Prompt]:
        return [*(self.opened.session.inbox.prompts if self.opened else ()), *self._waiting]

    def show(self, event: events.Event) -> None:
        try:
            self.view.show(event)
            if self._editor:
                self._editor.follow(event)
            else:
                self._missed.append(event)
        except Exception as error:  # A block that cannot be drawn is no reason to fail the turn.
            self.report(error)

    async def approve(self, approval: Approval) -> Answer:
        answer = await self.editor.approve(approval)
        if answer.interrupt and not approval.agent:
            self.take_back()
        if call := self.view.calls.get(approval.call_id):
            call.began = time.monotonic()
        return answer

    async def run(self) -> int:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self.report(context.get("exception") or context["message"]))
        for number in ENDING_SIGNALS:
            loop.add_signal_handler(number, self.leave, 128 + number)
        _greet(self.transcript, self.config.places)
        self._main = asyncio.create_task(self._converse())
        try:
            if _gets_head_start(self.options):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._editor_is_due.wait(), HEAD_START)
                await asyncio.to_thread(import_module, "agent.repl.editor")  # The request goes on meanwhile.
            await self.screen.terminal.run(until=self._main)
        except (EOFError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.EIO:
                raise
            self._status = self._status or 128 + signal.SIGHUP  # The window was closed.
        finally:
            self._main.cancel()
            await asyncio.wait([self._main])
            self._output.finish()  # After Ctrl+C at the early prompt, no editor has drawn the last frame.
            self._output.refresh_now()
        return self._status

    def leave(self, status: int = 0) -> None:
        if not self._main.cancelling():
            self._status = status
            self._main.cancel()

    def reopen(
        self,
        reason: str,
        resume: str | None = None,
        *,
        as_copy: bool = False,
        arrive: Callable[[App], None] | None = None,
    ) -> None:
        """Close this conversation once the running command is done, and open another.

        `arrive` is called in place of writing that one to the screen.
        """
        self.app.session.end_reason, self._next = reason, self.options.for_new_session(resume=resume)
        self._next.fork_session, self._arrive = as_copy, arrive

    def submit(self, text: str, *, joins_turn: bool = True) -> None:
        prompt = Prompt(text, joins_turn=joins_turn)
        found = slash.parse(text, self.opened)
        if found and self.opened and self._in_turn and not found[0].needs_idle:
            self.spawn(slash.run(self, *found, text))
        elif found or text.startswith("!") or not self._in_turn or self._waiting:
            self._waiting.append(Prompt(text))
            if self._idle:
                self._idle.cancel()
        elif named_images(text, self.app.session.workspace):
            self.spawn(self._send(prompt))
        else:
            self.app.session.inbox.submit(prompt)

    def interrupt(self) -> None:
        """What was queued goes back to the draft, as the user has changed course."""
        self.take_back()
        if self.opened:
            self.opened.session.interrupt()
        if self._job:
            self._job.cancel()

    def take_back(self) -> None:
        prompts = [*(self.opened.session.inbox.take_back() if self.opened else ()), *self._waiting]
        self._waiting.clear()
        self.draft.put_back([prompt.text for prompt in prompts])

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that ends with the conversation. Its failure is reported."""

        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.report(error)
            self._follow_state()  # A command may have renamed the conversation.
            self._output.refresh()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)
        return task

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(error)

    def report(self, error: BaseException | str) -> None:
        is_explained = isinstance(error, UserError | ToolError | OSError)
        text = str(error) if is_explained else f"Reins ran into a fault of its own: {error!r}"
        self.transcript.say(text[:1].upper() + text[1:], "error")

    def _follow_state(self) -> None:
        if self._editor:
            self._editor.attention.update()

    async def _converse(self) -> None:
        """One conversation after another, until the user leaves."""
        last = None
        front_end = FrontEnd(
            lambda question: self.editor.questions.ask(question),
            lambda server, visit: self.editor.questions.completed(server, visit),
        )
        try:
            self._next = self.options if await ask_first_questions(self) else None
            self.first_mode = self.config.policy.mode
            while options := self._next:
                self._next = None
                try:
                    async with open_app(options, self.config, self, self._local, last, front_end) as app:
                        last = app
                        if app.session.history.entries:  # Its diffs are about to be drawn.
                            await self.screen.terminal.wait_for_background()
                        await self._serve(app)
                except NoCredentials:
                    found = await find_a_model(self.screen, self.options, self.config)
                    self._next, self._status = (options if found else None), int(not found)
                except (UserError, OSError) as error:
                    if not last or options.resume is None:
                        raise
                    self.report(error)
                    file, self._arrive = last.session.file, None
                    can_return = file.path.exists() and options.resume != file.id
                    self._next = self.options.for_new_session(resume=file.id if can_return else None)
        except Exception as error:
            self.report(error)
            self._status = 1
        finally:
            if self._editor:
                self._editor.draft.take()
            if last and last.session.file.path.exists():
                self.transcript.say(f"To go on with this conversation: reins --resume {last.session.file.id}")

    async def _serve(self, app: App) -> None:
        self.opened, inbox = app, app.session.inbox
        try:
            self._settle_in(app)
            if self._may_recommend and not (self.queued or app.session.history.entries):
                self._may_recommend = False
                with self.reporting():
                    await auto_mode.recommend(self.screen, app, lambda: self.draft.text or self.queued)
            while not self._next:
                if inbox:
                    await self._turn(app)
                elif self._waiting:
                    self._job = self.spawn(self._carry_out(self._waiting.popleft()))
                    await asyncio.wait([self._job])
                    self._job = None
                    self.view.end()
                    if self._editor:
                        self._editor.footer.changed()
                else:
                    self._idle = self.spawn(inbox.wait())
                    await asyncio.wait([self._idle])
        except asyncio.CancelledError:
            app.session.end_reason = "prompt_input_exit"
            raise
        finally:
            self.view.end()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self.opened = self._job = self.review = None

    def _settle_in(self, app: App) -> None:
        session = app.session
        self.view.plan_file = session.workspace.shown(session.workspace.plan_file)
        self.side_questions = SideQuestions(session)
        app.hooks.begin()
        if app.mcp:
            app.mcp.connect()
        if unsent := session.inbox.take_back():
            self.draft.put_back([prompt.text for prompt in unsent])
        with self.reporting():
            if self._arrive:
                self._arrive(app)
            elif session.history.entries:
                replay(self)
            self.view.checklist = session.workspace.checklist.listing()
            if self._editor:
                self._editor.settle_in(app, is_resumed=bool(session.history.entries))
        self._output.refresh_now()

    async def _turn(self, app: App) -> None:
        self._in_turn = True
        self.view.begin("Starting")
        ledger = app.session.model.provider.ledger
        since, spent = time.time_ns(), ledger.dollars
        try:
            with self.reporting():
                await login.turn_with_a_key(self)
        finally:
            self._in_turn = False
            self.view.end()
        if app.undo.last_write >= since:
            last = next((entry.uuid for entry in reversed(app.session.history.entries) if not entry.is_meta), "")
            self.spawn(show_receipt(self, since, time.time_ns(), ledger.dollars - spent, last))

    async def _carry_out(self, prompt: Prompt) -> None:
        text = prompt.text
        if found := slash.parse(text, self.opened):
            await slash.run(self, *found, text)
        elif text.startswith("!"):
            self.view.begin("Running your command")
            await outside.run_command(self, text[1:].strip())
        else:
            await self._send(prompt)

    async def _send(self, prompt: Prompt) -> None:
        session, text = self.app.session, prompt.text
        try:
            if images := named_images(text, session.workspace):
                prompt.content = await with_images(text, images, session.workspace)
        except BaseException:
            self.draft.put_back([text])
            raise
        session.inbox.submit(prompt)


def _gets_head_start(options: Options) -> bool:
    """Only a new conversation's plain prompt does.

    A command may lend the terminal to a program, and importing it would race with the thread that loads the editor.
    A resumed conversation is drawn for the terminal's background, which the editor asks for.
    """
    is_resumed = options.continue_latest or options.resume is not None
    return bool(options.prompt and not options.prompt.startswith("/") and not is_resumed)


def _starts_verbose(config: Config) -> bool:
    if mode := config.get("viewMode", str, ""):
        return mode == "verbose"
    return config.get("verbose", bool, config.claude_state.get("verbose") is True)


def _greet(transcript: Transcript, places: Places) -> None:
    here, home = places.launch, places.home
    folder = str("~" / here.relative_to(home) if here.is_relative_to(home) else here)
    line = f"{paint('Reins', BOLD)} {paint(f'{__version__} · {one_line(folder)}', DIM)}"
    transcript.extend([fit(line, transcript.output.columns)])
    transcript.keep(lambda columns: [fit(line, columns)])
