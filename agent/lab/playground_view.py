"""The playground's screen: a call on top, its verdict below, the rules at the bottom."""

from __future__ import annotations

from prompt_toolkit import ANSI, Application
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.bindings.focus import focus_next
from prompt_toolkit.layout import AnyContainer, Dimension, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.widgets import Frame, TextArea

from agent.lab.playground import Playground
from agent.repl.render.console import draw, plain
from agent.repl.render.lines import YELLOW

_KEYS = " Tab call/rules   Shift+Tab mode   Enter next call   Up earlier call   Esc leave"


def application(playground: Playground, first_call: str) -> Application[None]:
    call = TextArea(first_call, multiline=False, prompt="> ", accept_handler=lambda _: False)
    rules = TextArea(playground.text, line_numbers=True, scrollbar=True, height=Dimension(min=3, weight=2, preferred=3))
    for area in (call, rules):
        area.buffer.cursor_position = len(area.text)
    rules.buffer.on_text_changed += lambda buffer: playground.edit(buffer.text)

    def verdict() -> ANSI:
        problems = [plain(problem, YELLOW) for problem in playground.problems[:3]]
        return ANSI("\n".join(draw(app.output.get_size().columns - 3, *problems, *playground.answer(call.text)[1])))

    keys = KeyBindings()
    keys.add("tab")(focus_next)
    keys.add("s-tab")(lambda _: playground.next_mode())
    for key in ("escape", "c-c", "c-d"):
        keys.add(key)(lambda event: event.app.exit())

    shown = Window(FormattedTextControl(verdict), wrap_lines=True, height=Dimension(min=3, weight=3, preferred=3))
    panes: list[AnyContainer] = [
        Frame(call, "A command, or a call such as Read(.env)"),
        Frame(shown, lambda: f"Verdict in {playground.policy.mode} mode"),
        Frame(rules, "Rules, such as: deny Bash(git push *)"),
        Window(FormattedTextControl(_KEYS), height=1, style="reverse"),
    ]
    app: Application[None] = Application(Layout(HSplit(panes), call), key_bindings=keys, full_screen=True)
    app.ttimeoutlen = app.timeoutlen = 0.05
    return app
