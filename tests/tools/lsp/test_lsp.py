"""Against ty, a real server for Python, and against a small one that misbehaves."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.subagents.stage import git
from tests.support.replies import call
from tests.tools.shell.waiting import is_alive
from tools.lsp import diagnostics
from tools.lsp.documents import from_protocol, to_protocol

pytestmark = pytest.mark.anyio
needs_ty = pytest.mark.skipif(not shutil.which("ty"), reason="needs ty")

TY = {"command": "ty", "args": ["server"], "extensionToLanguage": {".py": "python"}}
SHAPES = '''\
class Shape:
    def area(self) -> int:
        raise NotImplementedError


class Square(Shape):
    def area(self) -> int:
        return double(2)


def double(n: int) -> int:
    """Twice as much."""
    return n * 2
'''
MAIN = 'from shapes import double\n\n\ndef main():\n    return "😀😀😀😀😀😀😀😀", double(1)\n'


def settings(server, **more):
    return json.dumps({"lspServers": {"test": server}, **more})


def lsp(operation, path, line=None, character=None, **more):
    return call("LSP", operation=operation, filePath=path, line=line, character=character, **more)


def edit(path, old, new):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def notes(request):
    """What followed the results of the last calls."""
    text = json.dumps(request.body["messages"][-1]["content"])
    return text.partition("new problems:")[2]


@pytest.fixture
def code(project):
    (project / "shapes.py").write_text(SHAPES)
    (project / "main.py").write_bytes(b"\xef\xbb\xbf" + MAIN.replace("\n", "\r\n").encode())


@pytest.fixture
def odd(tmp_path, project):
    """Makes a server's entry. Afterwards, none of its processes may be left."""
    pids = tmp_path / "pids"
    (project / "a.odd").write_text("bad one\nfine\n")

    def odd(manner, **fields):
        args = [str(Path(__file__).with_name("odd_server.py")), manner, str(pids)]
        return {"command": sys.executable, "args": args, "extensionToLanguage": {".odd": "odd"}, **fields}

    odd.starts = lambda: pids.read_text().split() if pids.exists() else []
    yield odd
    for pid in odd.starts():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.fixture
def answers(api, session_of):
    async def answers(calls, **options):
        api.script(*calls, "Done.")
        async with session_of(permission_mode="acceptEdits", **options) as session:
            await session.ask("go")
        return [api.result(each).text for each in calls]

    return answers


@needs_ty
async def test_all_nine_operations(answers, code):
    calls = [
        lsp("goToDefinition", "main.py", 5, 24),
        lsp("findReferences", "shapes.py", 11, 5),
        lsp("hover", "main.py", 5, 24),
        lsp("documentSymbol", "shapes.py"),
        lsp("workspaceSymbol", "main.py", query="Square"),
        lsp("goToImplementation", "shapes.py", 2, 9),
        lsp("prepareCallHierarchy", "shapes.py", 11, 5),
        lsp("incomingCalls", "shapes.py", 11, 5),
        lsp("outgoingCalls", "main.py", 4, 5),
    ]
    definition, references, hover, outline, found, implementations, item, callers, callees = await answers(
        calls, settings=settings(TY)
    )
    assert definition == "shapes.py:11:5: def double(n: int) -> int:"
    assert 'main.py:5:24: return "😀' in references and "shapes.py:8:16: return double(2)" in references
    assert "Twice as much." in hover
    assert outline.startswith("1:7: class Shape\n  2:9: method area\n")
    assert found.startswith("shapes.py:6:") and "class Square" in found
    assert "shapes.py:7:9" in implementations
    assert item.startswith("shapes.py:11:5: function double")
    assert "main.py:4:5: function main" in callers and "with the call at main.py:5:24" in callers
    assert "shapes.py:11:5: function double" in callees and "with the call at main.py:5:24" in callees


@needs_ty
async def test_files_under_a_read_deny_are_left_out(answers, code):
    calls = [lsp(operation, "shapes.py", 11, 5) for operation in ("findReferences", "incomingCalls")]
    calls += [lsp("workspaceSymbol", "shapes.py", query="main"), lsp("documentSymbol", "main.py")]
    *allowed, refused = await answers(calls, settings=settings(TY, permissions={"deny": ["Read(main.py)"]}))
    assert "shapes.py:8:16" in allowed[0] and "shapes.py:8:16" in allowed[1] and "main" not in "".join(allowed)
    assert "Permission denied" in refused


@needs_ty
async def test_a_hover_does_not_quote_a_denied_file(answers, code):
    calls = [lsp("hover", "main.py", 5, 24), lsp("hover", "main.py", 4, 5)]
    withheld, own = await answers(calls, settings=settings(TY, permissions={"deny": ["Read(shapes.py)"]}))
    assert "a Read rule covers" in withheld and "Twice" not in withheld and "def main" in own


@needs_ty
async def test_it_sees_what_a_command_changed(answers, code):
    look = [lsp("goToDefinition", "main.py", 5, 24) for _ in "12"]
    change = call("Bash", command="(echo '# moved'; cat shapes.py) > new && mv new shapes.py")
    said = await answers([lsp("documentSymbol", "shapes.py"), look[0], change, look[1]], settings=settings(TY))
    assert said[1].startswith("shapes.py:11:5") and said[3].startswith("shapes.py:12:5")


@needs_ty
async def test_an_edit_is_followed_by_what_it_broke_and_nothing_older(answers, api, project, monkeypatch):
    monkeypatch.setattr(diagnostics, "WAIT_SECONDS", 30)
    (project / "a.py").write_text("x = 1\nprint(old)\n")
    calls = [
        call("Read", file_path="a.py"),
        edit("a.py", "x = 1", "x = 1\n'😀', fresh"),
        edit("a.py", "x = 1", "\nx = 2"),
    ]
    await answers(calls, settings=settings(TY))
    assert "a.py:2:6: error" in notes(api.requests[2]) and "fresh" in notes(api.requests[2])
    assert "old" not in notes(api.requests[2]) and notes(api.requests[3]) == ""


async def test_pushed_diagnostics_name_the_new_one_among_equals(answers, api, odd, monkeypatch):
    monkeypatch.setattr(diagnostics, "WAIT_SECONDS", 30)
    await answers([call("Read", file_path="a.odd"), edit("a.odd", "bad", "so bad\nbad")], settings=settings(odd("")))
    assert "a.odd:1:4: error: is bad" in notes(api.requests[2]) and "a.odd:2" not in notes(api.requests[2])


async def test_a_slow_servers_diagnostics_come_later(answers, api, odd, monkeypatch):
    monkeypatch.setattr(diagnostics, "WAIT_SECONDS", 0.05)
    calls = [call("Write", file_path="b.odd", content="bad"), lsp("hover", "b.odd", 1, 1)]
    await answers(calls, settings=settings(odd("slow")))
    assert notes(api.requests[1]) == "" and "b.odd:1:1" in notes(api.requests[2])


async def test_a_subagent_hears_of_its_own_edits(api, session_of, odd, monkeypatch):
    monkeypatch.setattr(diagnostics, "WAIT_SECONDS", 30)
    agent = call("Agent", description="write", prompt="write", run_in_background=False)
    api.script(agent, call("Write", file_path="b.odd", content="bad"), "Written.", "Done.")
    async with session_of(permission_mode="acceptEdits", settings=settings(odd(""))) as session:
        await session.ask("go")
    assert "b.odd:1:1" in notes(api.requests[2]) and notes(api.requests[3]) == ""


async def test_the_server_of_a_worktree_ends_with_its_agent(api, session_of, odd, project, monkeypatch):
    monkeypatch.setattr(diagnostics, "WAIT_SECONDS", 30)
    git(project, "init", "-q")
    git(project, "commit", "-q", "--allow-empty", "-m", "First")
    agent = call("Agent", description="write", prompt="write", isolation="worktree")
    api.script(lsp("hover", "a.odd", 1, 1), agent, call("Write", file_path="b.odd", content="bad"), "Written.", "Done.")
    async with session_of(permission_mode="acceptEdits", settings=settings(odd(""))) as session:
        await session.ask("go")
        assert [is_alive(int(pid)) for pid in odd.starts()] == [True, False]


async def test_nothing_starts_for_other_files_or_with_diagnostics_off(answers, odd):
    calls = [call("Write", file_path=name, content="bad") for name in ("b.odd", "b.txt")]
    await answers(calls, settings=settings(odd("", diagnostics=False)))
    assert odd.starts() == []


async def test_a_plugins_server_gets_its_fields_and_no_key(answers, api, odd, project, tmp_path):
    (project / "sub").mkdir()
    (tmp_path / "kit").mkdir()
    fields = {"initializationOptions": {"x": 1}, "settings": {"a": {"b": 2}}, "workspaceFolder": "sub"}
    entry = odd("", env={"WHERE": "${CLAUDE_PLUGIN_ROOT}/x"}, **fields)
    (tmp_path / "kit/.lsp.json").write_text(json.dumps({"odd": entry, "broken": {"command": 1}}))
    (hover,) = await answers([lsp("hover", "a.odd", 1, 1)], plugin_dir=[str(tmp_path / "kit")])
    seen = json.loads(hover)
    assert seen["env"]["WHERE"] == f"{tmp_path}/kit/x" and api.env["ANTHROPIC_API_KEY"] not in hover
    assert seen["initialize"]["initializationOptions"] == {"x": 1} and seen["answer"] == [2, None]
    assert seen["initialize"]["rootUri"] == (project / "sub").as_uri() and seen["cwd"] == str(project / "sub")
    assert seen["workspace/didChangeConfiguration"] == {"settings": {"a": {"b": 2}}}


async def test_bad_input_says_what_to_do(answers, odd, project):
    (project / "a.txt").touch()
    expected = [
        (lsp("rename", "a.odd"), "Invalid input"),
        (lsp("hover", "a.odd", 0, 1), ">= 1"),
        (lsp("hover", "a.odd"), "needs `line` and `character`"),
        (lsp("hover", "a.odd", 9, 1), "the file has 2"),
        (lsp("hover", "a.odd", 2, 9), "which has 4: fine"),
        (lsp("hover", "gone.odd", 1, 1), "does not exist"),
        (lsp("hover", ".", 1, 1), "is a directory"),
        (lsp("documentSymbol", "a.txt"), "There are servers for: .odd"),
        (lsp("incomingCalls", "a.odd", 1, 1), "not here"),
        (lsp("goToDefinition", "a.odd", 1, 1), "makes no sense"),
    ]
    said = await answers([each for each, _ in expected], settings=settings(odd("")))
    assert [text for text, (_, part) in zip(said, expected, strict=True) if part not in text] == []


@pytest.mark.parametrize(("fields", "starts"), [({"maxRestarts": 1}, 2), ({"restartOnCrash": False}, 1)])
async def test_a_crash_is_reported_and_restarts_are_bounded(answers, odd, fields, starts):
    said = await answers([lsp("hover", "a.odd", 1, 1) for _ in "123"], settings=settings(odd("crash", **fields)))
    assert "status 1: out of ideas" in said[0] and "not started again" in said[2] and len(odd.starts()) == starts


@pytest.mark.parametrize(
    ("manner", "fields", "part"),
    [
        ("deaf", {"startupTimeout": 200}, "no answer to initialize within 0.2 s"),
        ("huge", {}, "over the limit"),
        ("", {"command": "no-such-server"}, "cannot run no-such-server"),
    ],
)
async def test_a_server_that_fails_is_named(answers, odd, manner, fields, part):
    (said,) = await answers([lsp("hover", "a.odd", 1, 1)], settings=settings(odd(manner, **fields)))
    assert "language server test" in said and part in said


async def test_a_flood_leaves_the_session_free_to_stop(api, session_of, odd):
    api.script(lsp("hover", "a.odd", 1, 1))
    async with session_of(settings=settings(odd("flood"))) as session:
        turn = asyncio.create_task(session.ask("go"))
        while not odd.starts():
            await asyncio.sleep(0.05)
        await asyncio.sleep(1)
        assert not turn.done()
        turn.cancel()
        await asyncio.wait([turn])


def test_without_a_server_nothing_is_offered_or_loaded(api, reins):
    api.script(call("Write", file_path="a.py", content="x"), "Done.")
    done = reins("-p", "go", "--permission-mode", "acceptEdits", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "agent.features.toolbox.lsp" in done.stderr
    assert not any(name in done.stderr for name in ("tools.lsp", "pygls", "tools.powershell", "permissions.powershell"))
    assert "LSP" not in json.dumps(api.requests[0].body)


@given(st.text("a\té😀\u2028", min_size=1), st.data())
def test_positions_survive_the_round_trip(row, data):
    character = data.draw(st.integers(1, len(row) + 1))
    assert from_protocol(["", row], to_protocol(f"\n{row}", 2, character)) == (2, character)
