"""Which model a name stands for."""

import pytest

from agent.model.endpoint import ANTHROPIC, BEDROCK, FOUNDRY, MANTLE, VERTEX
from agent.model.names import SMALL, Names
from tests.support.replies import call, error, thinking

ARN = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/x"
OPUS_PIN = "ANTHROPIC_DEFAULT_OPUS_MODEL"


@pytest.mark.parametrize(
    ("wanted", "env", "sent", "window"),
    [
        ("default", {"ANTHROPIC_DEFAULT_SONNET_MODEL": "mine"}, "mine", 200_000),
        ("Default", {"ANTHROPIC_DEFAULT_MODEL": "haiku"}, "claude-haiku-5-5", 1_000_000),
        ("best", {}, "claude-fable-5-2", 1_000_000),
        ("best", {OPUS_PIN: "mine[1m]"}, "mine", 1_000_000),
        ("opus[1M]", {OPUS_PIN: "mine[1m]"}, "mine", 1_000_000),
        ("opusplan[1m]", {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, "claude-sonnet-5-6", 200_000),
        ("claude-sonnet-4-5[1m]", {}, "claude-sonnet-4-5", 200_000),
        ("anthropic/claude-opus-4.6", {}, "anthropic/claude-opus-4.6", 1_000_000),
        ("mine", {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "262144"}, "mine", 262_144),
        ("claude-opus-4-1", {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "262144"}, "claude-opus-4-1", 200_000),
        (SMALL, {"ANTHROPIC_SMALL_FAST_MODEL": "tiny"}, "tiny", 200_000),
        (SMALL, {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "tiny"}, "tiny", 200_000),
    ],
)
def test_a_name_gives_an_id_and_a_window(wanted, env, sent, window):
    info = Names(env, ANTHROPIC).look_up(wanted)
    assert (info.id, info.context_window) == (sent, window)


@pytest.mark.parametrize(
    ("platform", "wanted", "sent"),
    [
        (BEDROCK, "claude-opus-4-6", "eu.anthropic.claude-opus-4-6-v1"),
        (BEDROCK, "claude-sonnet-4-6", "eu.anthropic.claude-sonnet-4-6"),
        (BEDROCK, "claude-sonnet-4-0", "eu.anthropic.claude-sonnet-4-20250514-v1:0"),
        (BEDROCK, "claude-3-5-haiku-latest", "eu.anthropic.claude-3-5-haiku-20241022-v1:0"),
        (BEDROCK, "claude-haiku-4-5-20251001", "eu.anthropic.claude-haiku-4-5-20251001-v1:0"),
        (BEDROCK, "claude-haiku-4-5-20251001-v1:0", "eu.anthropic.claude-haiku-4-5-20251001-v1:0"),
        (BEDROCK, "claude-opus-9", "eu.anthropic.claude-opus-9"),
        (BEDROCK, ARN, ARN),
        (MANTLE, "claude-haiku-4-5-20251001", "anthropic.claude-haiku-4-5"),
        (VERTEX, "claude-opus-4-5-20251101", "claude-opus-4-5@20251101"),
        (FOUNDRY, "claude-opus-4-5", "claude-opus-4-5"),
    ],
)
def test_each_cloud_gets_its_own_spelling(platform, wanted, sent):
    names = Names({"AWS_REGION": "eu-west-1"}, platform)
    assert names.look_up(wanted).id == sent
    assert names.look_up(sent) == names.look_up(wanted), "routines and the model picker give an id back"


@pytest.mark.parametrize(
    ("region", "chosen", "prefix"),
    [
        ("us-east-1", "", "us"),
        ("us-gov-west-1", "global", "us-gov"),
        ("ap-northeast-1", "", "apac"),
        ("ap-northeast-1", "jp", "jp"),
        ("sa-east-1", "", "global"),
        ("eu-west-1", "mars", "eu"),
    ],
)
def test_bedrocks_prefix_follows_the_region(region, chosen, prefix):
    env = {"AWS_DEFAULT_REGION": region, "ANTHROPIC_BEDROCK_REGION_PREFIX": chosen}
    assert Names(env, BEDROCK).look_up("opus").id == f"{prefix}.anthropic.claude-opus-5-6"


def test_the_region_may_come_from_a_profile(tmp_path):
    (tmp_path / "config").write_text("[default]\nregion=us-east-1\n[profile work]\nregion = eu-central-1\n")
    files = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none")}
    assert Names(files | {"AWS_PROFILE": "work"}, BEDROCK).look_up("opus").id.startswith("eu.")


@pytest.mark.parametrize("wanted", ["opus", "claude-opus-5-6", ARN])
def test_an_override_says_which_model_an_arn_is(wanted):
    info = Names({"AWS_REGION": "eu-west-1"}, BEDROCK, {"claude-opus-5-6": ARN}).look_up(wanted)
    assert (info.id, info.name, info.thinking) == (ARN, "opus-5-6", "adaptive")


def test_a_pinned_model_has_the_capabilities_that_are_listed():
    env = {OPUS_PIN: ARN, f"{OPUS_PIN}_SUPPORTED_CAPABILITIES": "effort, max_effort,adaptive_thinking"}
    info = Names(env, BEDROCK).look_up("opus")
    assert (info.efforts, info.thinking) == (("low", "medium", "high", "max"), "adaptive")


@pytest.mark.anyio
async def test_opusplan_follows_the_mode(api, session_of):
    api.script([thinking(), call("Glob", pattern="*")], [thinking(), "A plan."], [thinking(), "Done."], "Again.")
    async with session_of(model="opusplan", permission_mode="plan") as session:
        for mode in ("plan", "acceptEdits", "plan"):
            session.workspace.policy.mode = mode
            assert (await session.ask("Go")).ending == "completed"
    assert [sent.body["model"].split("-")[1] for sent in api.requests] == ["opus", "opus", "sonnet", "opus"]


@pytest.mark.anyio
async def test_best_is_opus_for_an_account_without_fable(api, session_of):
    api.script(error(404), "Done.")
    async with session_of(model="best") as session:
        assert (await session.ask("Go")).text == "Done."
    assert [sent.body["model"] for sent in api.requests] == ["claude-fable-5-2", "claude-opus-5-6"]
