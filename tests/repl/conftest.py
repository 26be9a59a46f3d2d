import os

import pytest

from tests.repl.terminal import Terminal


@pytest.fixture
def start(api):
    """`start(*flags)` opens the REPL against `api`. A variable given as None is removed."""
    terminals = []

    def start(*arguments, env=None, ready=True, **size):
        variables = {**os.environ, **api.env, **(env or {})}
        terminal = Terminal(*arguments, env={name: value for name, value in variables.items() if value}, **size)
        terminals.append(terminal)
        if ready:
            terminal.wait("% con")
        return terminal

    yield start
    texts = [terminal.text for terminal in terminals]
    for terminal in terminals:
        terminal.close()
    for text in texts:
        assert "fault of its own" not in text and "Traceback" not in text, text
