import itertools
import json

import pytest

from agent.core.session_index import project_folder

IDS = itertools.count()


def bash(command, times=1, answer=None):
    return [("Bash", {"command": command}, answer)] * times


@pytest.fixture
def session(home, project):
    def session(calls, path=None, cwd=project):
        path = path or project_folder(home / ".reins", project) / f"{next(IDS)}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        records = []
        for tool, input, answer in calls:
            id = f"toolu_{next(IDS)}"
            use = {"type": "tool_use", "id": id, "name": tool, "input": input}
            result = {"type": "tool_result", "tool_use_id": id, "content": answer or "ok", "is_error": bool(answer)}
            for kind, block in (("assistant", use), ("user", result)):
                records.append({"type": kind, "cwd": str(cwd), "message": {"role": kind, "content": [block]}})
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return session


def test_replay_shows_what_a_change_does(lab, session):
    session(bash("npm test", 3) + bash("ls") + bash("git push", answer="The user declined this call."))
    done = lab("replay", "--allow", "Bash(npm test *) Bash(git push *)", "--ask", "Bash(ls *)", "--json").json
    assert (done["calls"], done["prompts_removed"], done["prompts_added"]) == (5, 4, 1)
    assert [(change["call"], change["times"], change["after"], change["declined"]) for change in done["changes"]] == [
        ("Bash(git push)", 1, "allow", True),
        ("Bash(npm test)", 3, "allow", False),
        ("Bash(ls)", 1, "ask", False),
    ]


def test_replay_compares_with_no_rules_an_earlier_file_or_one_rule_less(lab, session, rules, project):
    session(bash("npm test", 3) + bash("tox", 2))
    (project / "old.json").write_bytes(rules(allow=["Bash(tox)"]).read_bytes())
    rules(allow=["Bash(tox)", "Bash(npm test)"])
    assert "Prompts: 5 gone, 0 new." in lab("replay", "--trust").out
    assert "Prompts: 3 gone, 0 new." in lab("replay", "--trust", "--before", "old.json").out
    assert "Prompts: 0 gone, 2 new." in lab("replay", "--trust", "--without", "Bash(tox)").out


def test_transcripts_from_elsewhere_are_judged_where_they_ran(lab, session, tmp_path):
    there = tmp_path / "other"
    read = [("Read", {"file_path": str(there / "a\ud83d.py")}, None)]
    path = session([("Read", {"file_path": str(there / "a.py")}, None)], tmp_path / "logs/one.jsonl", there)
    session(read, tmp_path / "logs/one/subagents/agent-1.jsonl", there)
    (tmp_path / "logs/fork.jsonl").write_text(path.read_text() + '{"torn\n[]\n{"message": {"content": [3]}}\n')
    for given in (path, tmp_path / "logs"):
        done = lab("replay", given, "--json")
        assert (done.json["calls"], done.json["after"]["deny"]) == (2, 0)
        assert done.json["after"]["allow"] >= 1
    assert "2 damaged lines" in done.err


def test_having_nothing_to_replay_is_explained(lab, project):
    (project / "notes.txt").write_text("hello\n")
    assert "no sessions here" in lab("replay").err
    assert "no file or folder" in lab("suggest", "gone.jsonl").err
    assert "No tool calls" in lab("replay", "notes.txt").err


def test_suggest_picks_few_narrow_rules_and_counts_truly(lab, session, project):
    edits = [("Edit", {"file_path": str(project / f"src/{name}.py")}, None) for name in "abc"]
    risky = bash("git push", 9) + bash("npm install left-pad", 8)
    declined = bash("npm run lint", 6) + bash("npm run lint -- --fix", answer="The user doesn't want to proceed.")
    session(bash("npm test", 4) + bash("npm test -- a.js | tail -3") + bash("tox") + edits + risky + declined)
    done = lab("suggest", "--json").json
    assert [(one["rules"], one["prompts_removed"]) for one in done["suggestions"]] == [
        (["Bash(npm test *)"], 5),
        (["Edit(/src/**)"], 3),
    ]
    assert {"Bash(git push)", "Bash(npm run lint *)"} <= set(done["left_out"])
    assert lab("suggest", "--limit", "1", "--json").json["rules"] == ["Bash(npm test *)"]

    lab("suggest", "--save")
    after = lab("suggest", "--json").json
    assert (after["prompts"], after["rules"]) == (done["prompts"] - 8, [])


def test_calls_that_no_rule_ever_saw_are_not_prompts(lab, session):
    ours, theirs = "Invalid input for Bash: no command", "<tool_use_error>InputValidationError: Bash failed"
    session([("Nope", {}, "No such tool")] * 2 + [("Bash", {}, ours), ("Bash", {}, theirs), *bash("tox", 2)])
    done = lab("suggest", "--json").json
    assert (done["calls"], done["prompts"], done["rules"]) == (2, 2, ["Bash(tox *)"])
