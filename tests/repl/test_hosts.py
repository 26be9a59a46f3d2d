"""The question that a sandboxed command raises by connecting to a host that no setting allows."""

import json

import pytest

from tests.repl.terminal import ESC
from tests.support.replies import Response, call
from tests.tools.sandbox.conftest import bubblewrap  # noqa: F401

pytestmark = pytest.mark.usefixtures("bubblewrap")


def fetch(*hosts):
    code = f"import urllib.request as r; [print(r.urlopen(f'http://{{h}}/page').read().decode()) for h in {hosts}]"
    return call("Bash", command=f'python -c "{code}"')


@pytest.fixture
def begin(api, start, project):
    """The fake API also plays the user's own proxy, and so answers for every host."""
    api.route("GET", "/page", lambda request: Response(b"from the server"))
    (project / "package.json").write_text("{}")

    def begin():
        settings = {"env": {"http_proxy": api.url, "no_proxy": "127.0.0.1", "NPM_CONFIG_REGISTRY": "http://npm.test"}}
        terminal = start("--trust", "--permission-mode", "auto", "--settings", json.dumps(settings))
        terminal.send("go")
        return terminal

    return begin


def saved(project):
    return json.loads((project / ".claude/settings.local.json").read_text())["permissions"]["allow"]


def test_yes_always_and_no(api, begin, project):
    first, refused = fetch("a.test", "b.test", "a.test"), fetch("c.test")
    api.script(first, fetch("b.test"), refused, "Done.")
    terminal = begin()
    terminal.answer("Allow connections to a.test?", "y")
    assert "registries" not in terminal.screen
    terminal.answer("Allow connections to b.test?", "2")
    terminal.answer("Allow connections to c.test?", "n")
    terminal.wait_idle("Done.")
    assert api.result(first).text == "\n".join(["from the server"] * 3)
    assert "the user declined it" in api.result(refused).text and saved(project) == ["WebFetch(domain:b.test)"]


def test_the_registries_are_one_answer(api, begin, project):
    api.script(fetch("npm.test"), "Done.")
    terminal = begin()
    terminal.answer("npm.test, registry.npmjs.org", "4")
    terminal.wait_idle("Done.")
    assert saved(project) == ["WebFetch(domain:npm.test)", "WebFetch(domain:registry.npmjs.org)"]


def test_esc_stops_the_turn_and_the_question_comes_again(api, begin):
    api.script(fetch("a.test"), again := fetch("a.test"), "Done.")
    terminal = begin()
    terminal.answer("Allow connections to a.test?", ESC)
    terminal.wait_idle("Interrupted")
    terminal.send("again")
    terminal.answer("Allow connections to a.test?", "y")
    terminal.wait_idle("Done.")
    assert api.result(again).text == "from the server"
