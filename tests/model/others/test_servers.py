"""What vLLM, LM Studio, Ollama, OpenRouter and their like send, by their documentation and their users' reports."""

import pytest
from PIL import Image

from agent.core.blocks import encoded
from agent.model.request import Conversation, Message
from agent.model.transport import ApiError
from tests.model.others.test_chat import ACME, piece
from tests.support.fake_chat import USAGE, chunk, refusal, reply, stream
from tests.support.replies import Reply, Response

A, B = '{"pattern": "a*"}', '{"pattern": "b*"}'
END = chunk({}, "tool_calls")
TWO_CALLS = {
    "no finish reason": [chunk(piece(A, "Glob", index=0, id="a")), chunk(piece(B, "Glob", index=1, id="b"))],
    "stop after calls": [chunk(piece(A, "Glob", index=0, id="a"), ""), chunk(piece(B, "Glob", index=1), "stop")],
    "a finish for each": [chunk(piece(one, "Glob", index=0, id=one[13]), "tool_calls") for one in (A, B)],
    "one id": [chunk(piece(A, "Glob", index=0, id="a")), chunk(piece(B, "Glob", index=1, id="a")), END],
    "one id and index": [chunk(piece(A, "Glob", index=0, id="a")), chunk(piece(B, "Glob", index=0, id="a")), END],
    "said again at the end": [
        chunk(piece(A, "Glob", index=0, id="a")),
        chunk(piece(B[:5], "Glob", index=1, id="b")),
        chunk(piece(B[5:], index=1)),
        chunk(piece(B, "Glob", index=1, id="b"), "tool_calls"),
    ],
    "a new id for each piece": [
        chunk(piece(A[:5], "Glob", index=0, id="a")),
        chunk(piece(A[5:], "Glob", index=0, id="a2")),
        chunk(piece(B, "Glob", index=1, id="b")),
        END,
    ],
    "nulls and blanks": [
        chunk({"role": "assistant", "content": " ", "reasoning": None, "reasoning_details": [], "tool_calls": None}),
        chunk(piece(None, "Glob", index=0, id="a")),
        chunk(piece(A, "", index=0, id=None)),
        chunk({"content": "\n"} | piece(B, "Glob", index=1, id="b")),
        END,
        chunk({"content": ""}, usage=USAGE),
    ],
}


@pytest.mark.parametrize("shape", TWO_CALLS)
def test_each_of_two_calls_runs_once(chat, reins, project, shape):
    for name in ("a.txt", "b.txt"):
        (project / name).touch()
    chat.script(stream(*TWO_CALLS[shape]), "Done.")
    assert reins("-p", "List", *ACME).stdout == "Done.\n"
    results = [message["content"] for message in chat.requests[1].messages if message["role"] == "tool"]
    assert results == ["a.txt", "b.txt"]


@pytest.mark.anyio
async def test_the_counts_end_a_reply_that_has_no_finish_reason(chat, model_of):
    text = stream(chunk({"content": "Whole"}), chunk(usage=USAGE)).body
    chat.script(Response(b": OPENROUTER PROCESSING\n\n" + text))
    assert await model_of(model="acme/m").ask("", "Hi") == "Whole"


@pytest.mark.anyio
async def test_half_a_call_without_a_finish_reason_is_asked_for_again(chat, model_of):
    chat.script(stream(chunk(piece(A, "Glob", index=0)), chunk(piece("", "Glob", index=1))), "Whole")
    assert await model_of(model="acme/m").ask("", "Hi") == "Whole"


@pytest.mark.parametrize(
    "answer",
    [
        refusal("Failed to create new sequence: this model is missing data required for image input", 500),
        Response(b'event: error\ndata: {"error": {"message": "Model does not support images."}}\n\n'),
    ],
    ids=["Ollama", "LM Studio"],
)
def test_a_model_that_cannot_see_is_not_asked_again(chat, reins, project, answer):
    Image.new("RGB", (4, 4)).save(project / "a.png")
    chat.script(reply("", ("c1", "Read", {"file_path": "a.png"})), answer, "I cannot see it.")
    assert reins("-p", "Look", *ACME).stdout == "I cannot see it.\n"
    assert b"image_url" not in chat.requests[2].raw


@pytest.mark.parametrize(
    "answer",
    [
        refusal("invalid message format"),
        Response({"error": "'content' objects must have a 'type' field that is either 'text' or 'image_url'"}, 400),
        refusal("Unknown part type: file", 501),
    ],
    ids=["Ollama", "LM Studio", "vLLM"],
)
@pytest.mark.anyio
async def test_a_refused_pdf_is_left_out_and_the_pictures_stay(chat, model_of, answer):
    blocks = [
        {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": "AAAA"}}
        for kind, media_type in (("image", "image/png"), ("document", "application/pdf"))
    ]
    chat.script(answer, "Black.")
    await model_of(model="acme/m").send(Conversation("", [Message("user", encoded(blocks))]))
    parts = [[part["type"] for part in sent.messages[0]["content"]] for sent in chat.requests]
    assert parts == [["image_url", "file"], ["image_url", "text"]]


@pytest.mark.anyio
async def test_an_effort_is_left_out_for_a_model_that_cannot_think(chat, model_of):
    chat.script(refusal('"coder" does not support thinking'), "Hi")
    assert await model_of(model="acme/m", effort="high").ask("", "Hi") == "Hi"
    assert "reasoning_effort" not in chat.requests[1].body


@pytest.mark.anyio
async def test_a_small_window_gets_a_shorter_reply(chat, provide, model_of):
    provide(acme=chat.entry | {"contextWindow": 8192})
    said = "'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens (4096 > 8192 - 4200)."
    chat.script(Response({"object": "error", "message": said, "code": 400}, 400), "Hi")
    await model_of(model="acme/m").send(Conversation.single("", "Hi"))
    assert [sent.body["max_tokens"] for sent in chat.requests] == [4096, 2048]


def test_lm_studios_full_window_is_compacted(chat, reins):
    said = "Trying to keep the first 6547 tokens. Try to load the model with a larger context length."
    chat.script(reply("", ("c1", "Glob", {"pattern": "*"})), Response({"error": said}, 400), "A summary.", "Done.")
    assert reins("-p", "List", *ACME).stdout == "Done.\n"


def test_a_reply_with_nothing_in_it_is_no_success(chat, reins):
    chat.script(*[reply("")] * 2)
    done = reins("-p", "Hi", *ACME)
    assert (done.returncode, len(chat.requests)) == (1, 2)
    assert "empty" in done.stderr


def test_a_provider_that_only_thinks_twice_fails_the_turn(chat, reins):
    chat.script(reply("", ("c1", "Glob", {"pattern": "*"})), reply(""), reply("", reasoning="Hm"))
    done = reins("-p", "List", *ACME)
    assert (done.returncode, "empty reply twice" in done.stderr) == (1, True)


def test_claude_is_asked_once_more_and_may_then_stay_silent(api, reins):
    api.script(Reply(), "Here.", Reply(), Reply())
    assert reins("-p", "Hi").stdout == "Here.\n"
    done = reins("-p", "Say nothing")
    assert (done.returncode, "empty reply twice" in done.stderr) == (0, True)


@pytest.mark.anyio
async def test_an_empty_body_is_named_and_asked_for_once_more(api, model_of):
    api.script(Response(b""), Response(b"\n"))
    with pytest.raises(ApiError, match="empty body"):
        await model_of().ask("", "Hi")
    assert len(api.requests) == 2
