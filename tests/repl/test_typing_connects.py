"""The connection to the model is opened while the user types."""

from tests.repl.terminal import ENTER, ctrl


def test_a_prompt_opens_the_connection_that_then_carries_it(api, start):
    api.script("Heard.")
    terminal, connections = start(), api._server.connections
    terminal.type("/sta")
    terminal.pause(0.3)
    assert not connections
    terminal.press(ctrl("u"))
    terminal.type("hello")
    terminal.until(lambda: connections, "a connection")
    (port,) = (connection.getpeername()[1] for connection in connections)
    assert not api.traffic
    terminal.press(ENTER)
    terminal.wait_idle("Heard.")
    assert api.requests[0].connection == port
