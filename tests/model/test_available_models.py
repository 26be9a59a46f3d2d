"""The setting `availableModels`."""

import json

import pytest

from agent.model.endpoint import ANTHROPIC
from agent.model.names import Names, NotAvailable
from tests.support.replies import call


@pytest.mark.parametrize(
    ("listed", "wanted", "sent"),
    [
        (["sonnet"], "claude-sonnet-4-5", "claude-sonnet-4-5"),
        (["sonnet"], "opusplan", "claude-sonnet-5-6"),
        (["sonnet", "claude-opus-4-6"], "opus", "claude-opus-4-6"),
        (["claude-sonnet-4-5"], "claude-sonnet-4-5-20250929", "claude-sonnet-4-5-20250929"),
        (["sonnet", "claude-sonnet-4-5"], "claude-sonnet-5-6", None),
        (["sonnet"], "opus[1m]", None),
        (["sonnet"], "mine", None),
        (["mine"], "mine", "mine"),
        ([], "default", "claude-sonnet-5-6"),
    ],
)
def test_only_a_listed_model_can_be_named(listed, wanted, sent):
    names = Names({}, ANTHROPIC, available=listed)
    if sent:
        assert names.look_up(wanted).id == sent
    else:
        with pytest.raises(NotAvailable):
            names.look_up(wanted)


def test_a_run_and_its_subagent_give_way_to_the_list(api, reins):
    api.script(call("Agent", description="Look", prompt="Look", model="opus"))
    api.responder = lambda request: "Done"
    settings = json.dumps({"availableModels": ["haiku"], "enforceAvailableModels": True})
    done = reins("-p", "Go", "--model=opus", "--fallback-model=fable", "--settings", settings)
    assert done.returncode == 0 and "opus is not among the availableModels" in done.stderr
    assert len(api.requests) > 2 and {sent.body["model"] for sent in api.requests} == {"claude-haiku-5-5"}
