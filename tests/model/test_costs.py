import pytest

from agent.model.endpoint import ANTHROPIC
from agent.model.names import Names
from agent.model.usage import Ledger, cost
from agent.text import money

look_up = Names({}, ANTHROPIC).look_up
MILLION = 1_000_000


@pytest.mark.parametrize(
    ("model", "reported", "dollars"),
    [
        ("opus", {"input_tokens": MILLION, "output_tokens": MILLION}, 24),
        ("opus", {"cache_read_input_tokens": MILLION, "input_tokens": None}, 0.20),
        ("opus", {"cache_creation_input_tokens": MILLION}, 5),
        ("opus", {"cache_creation_input_tokens": MILLION, "cache_creation": {"ephemeral_1h_input_tokens": MILLION}}, 8),
        ("sonnet", {"server_tool_use": {"web_search_requests": 3, "web_fetch_requests": 9}}, 0.03),
        ("haiku", {"input_tokens": 100_000}, 0.01),
        ("haiku", {"input_tokens": 200_000}, 0.10),
        ("haiku", {"input_tokens": 200_000, "iterations": [{"type": "message", "input_tokens": 50_000}] * 4}, 0.02),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", {"output_tokens": MILLION}, 5),
        ("claude-opus-5@20260101", {"output_tokens": MILLION}, 25),
        ("someone-elses-model", {"output_tokens": MILLION}, 0),
    ],
)
def test_a_response_costs(model, reported, dollars):
    assert cost(look_up(model), reported) == pytest.approx(dollars)


def test_a_batch_halves_tokens_but_not_searches():
    reported = {"input_tokens": MILLION, "server_tool_use": {"web_search_requests": 1}}
    assert cost(look_up("sonnet"), reported, batched=True) == pytest.approx(1.01)


def test_advice_is_billed_to_the_advisor_and_counts_against_the_budget():
    steps = [
        {"type": "message", "output_tokens": MILLION},
        {"type": "advisor_message", "model": "claude-opus-5-6", "output_tokens": MILLION},
        {"type": "compaction", "input_tokens": MILLION},
    ]
    ledger = Ledger(budget=30)
    ledger.record(look_up("sonnet"), {"output_tokens": MILLION, "iterations": steps})
    assert {name: one.dollars for name, one in ledger.by_model.items()} == {
        "claude-sonnet-5-6": 12,
        "claude-opus-5-6": 20,
    }
    assert ledger.exhausted


def test_amounts_in_words():
    assert [money(0.00123), money(0), money(0, 2), money(0.004, 2)] == ["$0.0012", "$0.0000", "$0.00", "<$0.01"]
    assert [money(price, None) for price in (100, 0.075, 0.00001, 0)] == ["$100", "$0.075", "$0.00001", "$0"]
