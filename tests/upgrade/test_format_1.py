"""State that an earlier release wrote still opens.

`format_1/` is what Reins wrote in format 1, with its paths and the API's address replaced by words between `@` signs.
It must never be written anew by later code.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agent.api import Answer
from agent.core.session_index import project_folder
from agent.repl.draft import SavedHistory
from tests.support.fake_api import KEY
from tests.support.replies import call

pytestmark = pytest.mark.anyio
FIXTURE = Path(__file__).with_name("format_1")
ID = "11111111-2222-4333-8444-555555555555"
WRITTEN_AT = 1_799_077_800


@pytest.fixture(autouse=True)
def state(api, home, project):
    key = project_folder(home, project).name
    words = {"@PROJECT@": str(project), "@HOME@": str(home), "@KEY@": key, "@API@": api.url}
    words["toolu_0"] = "toolu_stored_0"  # Scripted calls are numbered from 1 again.
    for source, target in ((FIXTURE / "state", home / ".reins"), (FIXTURE / "project-claude", project / ".claude")):
        for file in filter(Path.is_file, source.rglob("*")):
            text = file.read_text("utf-8")
            for word, value in words.items():
                text = text.replace(word, value)
            copy = target / str(file.relative_to(source)).replace("KEY", key)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text, "utf-8")
    (project / "notes.txt").write_text("The door code is 17.\n")
    api.rules = None  # The signatures of the stored thinking are bound to the paths that it was written with.
    return home / ".reins"


def blocks_in(messages):
    found = (block for message in messages for block in message["content"] if isinstance(block, dict))
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in found]


@pytest.mark.parametrize("how", [{"continue_latest": True}, {"resume": "door"}, {"resume": ID, "fork_session": True}])
async def test_a_session_goes_on_from_its_summary_with_every_later_block(api, session_of, state, how):
    (path,) = state.glob("projects/*/*.jsonl")
    before = path.read_bytes()
    lines = [json.loads(line) for line in before.splitlines()]
    summary = next(at for at, line in enumerate(lines) if line.get("isCompactSummary"))
    stored = blocks_in(line["message"] for line in lines[summary:] if "message" in line)
    api.script("Welcome back.")
    async with session_of(**how) as session:
        await session.ask("Go on")
    (sent,) = api.requests
    assert {block["type"] for block in stored} == {"text", "thinking", "tool_use", "tool_result"}
    assert [block for block in stored if block not in blocks_in(sent.messages)] == []
    assert sent.system == "You help." and "early-answer" not in sent.text and "left waiting" in sent.last_text
    assert path.read_bytes().startswith(before)


async def test_its_read_files_checklist_jobs_and_subagent_come_back(api, session_of, project, monkeypatch):
    monkeypatch.setattr("agent.features.schedules.jobs.time", lambda: WRITTEN_AT)  # A job lapses after a week.
    edit = call("Edit", file_path="notes.txt", old_string="17", new_string="18")
    steps, jobs = call("TaskList"), call("CronList")
    api.script([edit, steps, jobs], call("SendMessage", to="ann", message="Which number?"))
    api.responder = lambda request: "Done."
    async with session_of(resume=ID, permission_mode="acceptEdits") as session:
        await session.ask("Go on")
        async with asyncio.timeout(20):
            while not (asked := [sent for sent in api.requests if "You look around." in sent.system]):
                await asyncio.sleep(0.01)
    assert "18" in (project / "notes.txt").read_text() and "Paint the door" in api.result(steps).text
    assert "Oil the hinges" in api.result(jobs).text and "Check the lock" in api.result(jobs).text
    assert "I chose 42." in asked[0].text and "Which number?" in asked[0].last_text


async def test_a_routine_runs_on_request(api, session_of, state):
    (folder,) = state.glob("routines/*")
    api.script(run := call("RemoteTrigger", action="run", trigger_id=folder.name), "Swept.", "It ran.")

    async def approve(approval):
        return Answer(True)

    async with session_of(approve) as session:
        await session.ask("Run it")
    assert not api.result(run).is_error and "Swept." in api.result(run).text


async def test_a_routine_keeps_its_runs_and_runs_again(api, session_of, state, project):
    (folder,) = state.glob("routines/*")
    api.script(log := call("RemoteTrigger", action="get_run_log", trigger_id=folder.name), "Seen.")
    async with session_of() as session:
        await session.ask("How did it go?")
    assert "Swept." in api.result(log).text
    api.script(call("Write", file_path="REPORT.md", content="Clean"), "Swept again.")
    subprocess.run([sys.executable, "-I", "-m", "agent.run_routine", folder], env={}, check=True)
    assert "Sweep the porch" in api.requests[-1].text and (project / "REPORT.md").read_text() == "Clean"


def test_trust_rules_key_memory_pages_servers_and_prompts(api, reins, state, project):
    (project / ".claude/settings.json").write_text('{"env": {"GREETING": "trusted"}}')
    (project / "secret.txt").write_text("hidden")
    calls = [call("Bash", command="echo $GREETING"), call("Read", file_path="secret.txt")]
    calls += [call("Artifact", action="list")]
    scout = call("Agent", description="Look", prompt="Look", subagent_type="scout", run_in_background=False)
    api.script(calls, scout, "Looked.", "Done.")
    assert reins("-p", "Go", "--allowedTools", "Bash", env={"ANTHROPIC_API_KEY": None}).stdout == "Done.\n"
    greeting, secret, pages = map(api.result, calls)
    assert "trusted" in greeting.text and secret.is_error and "Report" in pages.text
    assert api.requests[0].headers["x-api-key"] == KEY and "Look under the mat." in api.requests[2].text
    assert "docs" in (servers := reins("mcp", "list").stdout) and "disabled" in servers.lower()
    prompts = SavedHistory(state / "history.jsonl", project).load_history_strings()
    assert list(prompts) == ["Grüße\nin two lines", "Find the code"]
