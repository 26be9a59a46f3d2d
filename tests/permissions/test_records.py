"""Transcripts and snapshots are not read in passing, wherever they lie."""

import pytest

from permissions import Policy, parse_rule

OLD, OWN, MEMORY = "state/projects/key/old.jsonl", "state/projects/key/now/out.txt", "claude/projects/key/memory/a.md"
RECORDS = [OLD, "state/undo/a/b", "state/history.jsonl", "claude/projects/key/a.jsonl", "claude/file-history/a"]


@pytest.fixture
def policy(project, home):
    for name in (*RECORDS, OWN, MEMORY):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    policy = Policy(root=project, home=home, state=project / "state", claude=project / "claude")
    policy.free_reads.append((project / OWN).parent)
    return policy


def read(policy, name):
    return policy.decide("Read", {"file_path": str(name)}).decision


def test_reading_one_asks_even_inside_the_project(policy, project):
    (project / "link").symlink_to(OLD)
    assert {read(policy, name) for name in (*RECORDS, "link")} == {"ask"}
    assert read(policy, OWN) == read(policy, MEMORY) == "allow"
    for command in (f"cat {OLD}", "grep -r a .", "grep -r a claude"):
        assert policy.decide("Bash", {"command": command}).decision == "ask"
        assert policy.decide("Bash", {"command": command}, sandboxed=True).decision == "allow"
    assert policy.decide("Bash", {"command": f"ls . {OLD}"}).decision == "allow"


def test_an_allow_rule_opens_them_only_while_no_file_is_denied(policy):
    policy.set_rules([parse_rule("Read(state/**)", "allow")])
    assert read(policy, OLD) == "allow"
    policy.set_rules([*policy.rules, parse_rule("Read(.env)", "deny")])
    policy.mode = "bypassPermissions"
    assert (read(policy, OLD), read(policy, OWN)) == ("ask", "allow")


def test_a_search_from_above_leaves_them_out(policy, project):
    for hidden in (policy.search_filter(project), policy.search_filter()):
        assert [name for name in (*RECORDS, OWN, MEMORY) if hidden(str(project / name))] == RECORDS
    assert policy.search_filter(project / "state/projects") is None
