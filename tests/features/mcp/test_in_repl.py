import os

from tests.features.mcp.peers import flag, odd
from tests.repl.terminal import Terminal
from tests.support.replies import call


def test_the_repl_works_while_a_server_never_answers(api):
    api.script("Hello there.", using := call("mcp__odd__a_b"), "Used it.")
    servers = flag(mute=odd("mute"), odd=odd())
    terminal = Terminal("--allowedTools", "mcp__odd", "--mcp-config", servers, env=os.environ | api.env)
    try:
        terminal.wait("% con")
        terminal.send("hi")
        terminal.wait_idle("Hello there.")
        terminal.send("use it")
        terminal.wait("Used it.")
        terminal.send("/mcp")
        terminal.wait("connected, 9 tools")
        assert "pending" in terminal.screen
    finally:
        terminal.close()
    assert api.result(using).text.startswith("a_b")
