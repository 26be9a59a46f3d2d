"""`--local URL`. The answers have the shapes that llama-server 9222 and Ollama 0.24 give."""

import socket

import pytest

from agent import UserError
from agent.features.local.server import serve
from agent.model.endpoint import LocalServer
from tests.support.replies import Response


def describe(url, model=None, said=None, **env):
    with serve(url, env, None, len if said is None else said.append, model) as server:
        return server


def lists(api, *models):
    api.route("GET", "/v1/models", lambda request: {"data": models})


def props(n_ctx, **others):
    return {"default_generation_settings": {"n_ctx": n_ctx}, **others}


@pytest.fixture
def ollama(api):
    can = {"big:cloud": ["tools"], "embed:latest": ["embedding"], "coder:latest": ["tools"], "other:9b": ["tools"]}
    loaded = []

    def load(request):
        name = request.body["model"].lower()
        name += "" if ":" in name else ":latest"
        if name not in can:
            return Response({"error": f"model '{name}' not found"}, 404)
        loaded.append({"name": name, "context_length": 4096})
        return {"done": True}

    installed = [{"name": name} | ({"remote_host": "https://cloud.test"} if "cloud" in name else {}) for name in can]
    api.route("GET", "/api/tags", lambda request: {"models": installed})
    api.route("GET", "/api/ps", lambda request: {"models": loaded})
    api.route("POST", "/api/show", lambda request: {"capabilities": can[request.body["model"]]})
    api.route("POST", "/api/generate", load)
    return api.url


@pytest.mark.parametrize("spelling", ["http://{}", "{}", " http://{}/ ", "http://{}/v1", "{}/v1/messages"])
def test_llama_server(api, spelling):
    api.route("GET", "/props", lambda request: props(12_288))
    lists(api, {"id": "m.gguf"})
    assert describe(spelling.format(f"127.0.0.1:{api.port}")) == LocalServer(api.url, "m.gguf", 12_288)


def test_llama_server_with_several_models(api):
    sizes = {"a/b:Q4": props(2048, chat_template_caps={"supports_tools": False})}
    api.route("GET", "/props", lambda request: sizes.get(request.query.get("model"), props(0, role="router")))
    lists(api, {"id": "a/b:Q4"}, {"id": "c"})
    said = []
    assert describe(api.url, "a/b:Q4", said).context_window == 2048
    assert "no place for tools" in said[1]
    with pytest.raises(UserError, match=r"several models \(a/b:Q4, c\). Name one with --model"):
        describe(api.url)


def test_ollama_gets_a_local_model_with_tools_and_its_loaded_context(ollama):
    said = []
    assert describe(ollama, said=said) == LocalServer(ollama, "coder:latest", 4096)
    assert "OLLAMA_CONTEXT_LENGTH" in said[1]


def test_ollama_honours_a_name_and_then_prefers_what_is_in_memory(ollama):
    assert describe(ollama, "Other:9B") == LocalServer(ollama, "Other:9B", 4096)
    assert describe(ollama).model == "other:9b"
    assert describe(ollama, "coder").context_window == 4096
    with pytest.raises(UserError, match=r"not found. It has .*coder:latest"):
        describe(ollama, "missing")


@pytest.mark.parametrize("field", ["max_input_tokens", "context_length", "max_model_len"])
def test_a_gateway_that_gives_sizes(api, field):
    lists(api, {"id": "a", field: 1000}, {"id": "b", field: 50_000})
    assert describe(api.url, "b") == LocalServer(api.url, "b", 50_000)


@pytest.mark.parametrize("answer", [b"<html>", b"\xff", b"[]", b'{"data": null}'])
def test_a_gateway_that_tells_nothing(api, answer):
    api.route("GET", ".*", lambda request: Response(answer))
    said = []
    assert describe(api.url, "m", said).context_window == 32_768
    assert "REINS_LOCAL_CONTEXT" in said[0]
    assert describe(api.url, "m", REINS_LOCAL_CONTEXT="9000").context_window == 9000
    with pytest.raises(UserError, match="number of tokens"):
        describe(api.url, "m", REINS_LOCAL_CONTEXT="32k")
    with pytest.raises(UserError, match="--model"):
        describe(api.url)


@pytest.mark.parametrize(
    ("answer", "why"),
    [(Response({}, 401), "wants a key"), (Response({"error": {"message": "Loading model"}}, 503), "still loading")],
)
def test_a_server_that_cannot_be_used(api, answer, why):
    api.route("GET", ".*", lambda request: answer)
    with pytest.raises(UserError, match=why):
        describe(api.url)


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}", "http://", "http://127.0.0.1:x", "http://[::1"])
def test_no_server(url):
    with socket.socket() as closed, pytest.raises(UserError, match=r"no model server|none of them"):
        closed.bind(("127.0.0.1", 0))
        describe(url.format(closed.getsockname()[1]))


def test_a_models_name_cannot_drive_the_terminal(api):
    lists(api, {"id": "m\x1b[2J"})
    said = []
    describe(api.url, said=said)
    assert "\x1b" not in "".join(said)


def test_lm_studio_gives_the_size_that_a_model_is_loaded_with(api):
    """The shapes are those of its documentation."""
    kinds = {"embed": "embedding", "coder": "llm", "other": "llm"}
    models = {key: {"type": kind, "key": key, "loaded_instances": []} for key, kind in kinds.items()}

    def load(request):
        if (key := request.body["model"]) not in models:
            return Response({"error": {"message": "Not found"}}, 404)
        models[key]["loaded_instances"].append({"id": key, "config": {"context_length": 4096}})
        return {"instance_id": key, "status": "loaded", "load_config": {"context_length": 4096}}

    for path in ("/props", "/api/tags"):
        api.route("GET", path, lambda request: {"error": "Unexpected endpoint or method."})
    api.route("GET", "/api/v1/models", lambda request: {"models": list(models.values())})
    api.route("POST", "/api/v1/models/load", load)
    with pytest.raises(UserError, match=r"several models \(coder, other\)"):
        describe(api.url)
    said = []
    assert describe(api.url, "other", said) == describe(api.url) == LocalServer(api.url, "other", 4096)
    assert describe(api.url, "other").context_window == 4096
    assert len(models["other"]["loaded_instances"]) == 1
    assert "little room" in said[1]
    assert describe(api.url, "missing").model == "missing"
