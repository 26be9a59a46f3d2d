"""`--local`: use the model server at a URL, or start one for as long as Reins runs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar, cast, get_args
from urllib.parse import quote

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.features.local import llama
from agent.model.endpoint import LOCAL_KEY_ADVICE, Format, LocalServer
from agent.text import escape_controls
from tools.http import client_options
from tools.text import Json

Answer = TypeVar("Answer")

CONTEXT_VARIABLE = "REINS_LOCAL_CONTEXT"
FORMAT_VARIABLE = "REINS_LOCAL_FORMAT"
ASSUMED_CONTEXT = 32_768
SMALL_CONTEXT = 8192
ANSWER_SECONDS = 15
LOAD_SECONDS = 600

DEFAULT_MODEL = "unsloth/Qwen3.5-9B-GGUF:Q4_K_M"
DEFAULT_MODEL_SIZE = "5.7 GB"

_HUB_NAME = r"(?:(?:https://)?(?:huggingface\.co|hf\.co)/)?(\w[\w.-]*/\w[\w.-]*(?::[\w.-]+)?)/?"
_HOST_AND_PORT = r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d+(?:/\S*)?"


class _Slot(Struct):
    n_ctx: int


class _Props(Struct):
    """llama-server's /props."""

    default_generation_settings: _Slot
    role: str = ""
    chat_template_caps: Json = {}


class _Listed(Struct):
    """An entry of /v1/models. Each kind of server has its own name for the context size."""

    id: str
    max_input_tokens: int | None = None
    context_length: int | None = None
    max_model_len: int | None = None


class _Listing(Struct):
    data: list[_Listed]


class _OllamaModel(Struct):
    name: str
    context_length: int | None = None
    remote_host: str = ""


class _OllamaModels(Struct):
    models: list[_OllamaModel]


class _OllamaDetails(Struct):
    capabilities: list[str] = []


class _OllamaLoad(Struct):
    error: str = ""


class _StudioConfig(Struct):
    context_length: int


class _StudioInstance(Struct):
    id: str
    config: _StudioConfig


class _StudioModel(Struct):
    type: str
    key: str
    loaded_instances: list[_StudioInstance]


class _StudioModels(Struct):
    """LM Studio's /api/v1/models. Its /v1/models gives no sizes, and always has an embedding model too."""

    models: list[_StudioModel]


class _StudioLoad(Struct):
    instance_id: str
    load_config: _StudioConfig


class Probe:
    """It sends no key of any kind."""

    def __init__(self, url: str, env: Mapping[str, str], report: Callable[[str], None]) -> None:
        self.url = url
        self.env = env
        self.report = report
        self._refusal = 0
        """The status with which a path was refused. A gateway may do that and still serve a model that is named."""

    def describe(self, wanted: str | None) -> LocalServer:
        stated = self.env.get(CONTEXT_VARIABLE, "").strip()
        if stated and not (stated.isdecimal() and int(stated)):
            raise UserError(f"{CONTEXT_VARIABLE} must be a number of tokens, not {stated!r}")
        if props := self._ask("/props", _Props):
            model, context = self._llama(props, wanted)
        elif installed := self._ask("/api/tags", _OllamaModels):
            model, context = self._ollama(installed.models, wanted)
        elif studio := self._ask("/api/v1/models", _StudioModels):
            model, context = self._lm_studio([one for one in studio.models if one.type == "llm"], wanted)
        else:
            listed = self._listed(wanted)
            model, context = listed.id, listed.max_input_tokens or listed.context_length or listed.max_model_len
        if not (context := int(stated or context or 0)):
            context = ASSUMED_CONTEXT
            self.report(f"The server gives no context size. Assuming {context:,} tokens; {CONTEXT_VARIABLE} sets it.")
        self.report(f"Using {model} at {self.url}, with {context:,} tokens of context")
        return LocalServer(self.url, model, context)

    def _llama(self, props: _Props, wanted: str | None) -> tuple[str, int | None]:
        model = self._listed(wanted).id
        if props.role == "router":  # It starts a server for each model, when that model is first asked about.
            self.report(f"Loading {model}")
            props = self._ask(f"/props?model={quote(model, safe='')}", _Props, seconds=LOAD_SECONDS) or props
        if props.chat_template_caps.get("supports_tools") is False:
            self.report(f"The chat template of {model} has no place for tools, so it can only talk.")
        return model, props.default_generation_settings.n_ctx

    def _ollama(self, installed: list[_OllamaModel], wanted: str | None) -> tuple[str, int | None]:
        """Only a loaded model shows its real context, which by default is far below what it was trained for."""
        model = wanted or self._ollama_choice(installed)
        self.report(f"Loading {model}")
        load = self._ask("/api/generate", _OllamaLoad, {"model": model, "stream": False}, LOAD_SECONDS)
        if load and load.error:
            names = ", ".join(entry.name for entry in installed) or "no models"
            raise UserError(escape_controls(f"Ollama says: {load.error}. It has {names}"))
        spellings = (model.lower(), f"{model.lower()}:latest")
        context = next((entry.context_length for entry in self._loaded() if entry.name.lower() in spellings), None)
        self._warn_if_small(context, "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768")
        return model, context

    def _ollama_choice(self, installed: list[_OllamaModel]) -> str:
        """A model that can call tools, and one in memory if possible. Never one that runs in Ollama's cloud."""
        for entry in [*self._loaded(), *installed]:
            details = None if entry.remote_host else self._ask("/api/show", _OllamaDetails, {"model": entry.name})
            if details and "tools" in details.capabilities:
                return entry.name
        raise UserError(f"Ollama at {self.url} has no local model that can call tools. Try: ollama pull qwen3.5:9b")

    def _loaded(self) -> list[_OllamaModel]:
        loaded = self._ask("/api/ps", _OllamaModels)
        return loaded.models if loaded else []

    def _lm_studio(self, installed: list[_StudioModel], wanted: str | None) -> tuple[str, int | None]:
        """Only a loaded model shows its real context. Past that, LM Studio may drop messages without a word."""
        loaded = {
            instance.id: instance.config.context_length
            for one in installed
            for instance in one.loaded_instances
            if wanted in (None, one.key, instance.id)
        }
        if loaded:
            context = loaded[model := next(iter(loaded)) if wanted else self._only(list(loaded))]
        else:
            self.report(f"Loading {(model := wanted or self._only([one.key for one in installed]))}")
            asked = {"model": model, "echo_load_config": True}
            if not (load := self._ask("/api/v1/models/load", _StudioLoad, asked, LOAD_SECONDS)):
                return model, None  # The first request gives the cause, in the server's own words.
            model, context = load.instance_id, load.load_config.context_length
        self._warn_if_small(context, "Load the model with a context length of 32768")
        return model, context

    def _warn_if_small(self, context: int | None, advice: str) -> None:
        if context and context < SMALL_CONTEXT:
            self.report(f"{context:,} tokens leave little room for code. {advice}.")

    def _listed(self, wanted: str | None) -> _Listed:
        listing = self._ask("/v1/models", _Listing)
        models = listing.data if listing else []
        wanted = wanted or self._only([entry.id for entry in models])
        return next((entry for entry in models if entry.id == wanted), _Listed(wanted))

    def _only(self, names: list[str]) -> str:
        if len(names) == 1:
            return names[0]
        if self._refusal and not names:
            raise UserError(f"the server at {self.url} answers {self._refusal}. {LOCAL_KEY_ADVICE}")
        found = f"has several models ({', '.join(names[:20])})" if names else "does not list its models"
        raise UserError(escape_controls(f"the server at {self.url} {found}. Name one with --model"))

    def _ask(
        self, path: str, shape: type[Answer], body: Json | None = None, seconds: float = ANSWER_SECONDS
    ) -> Answer | None:
        """None if the answer has another shape, as it does from a server of another kind."""
        timeout = httpx2.Timeout(ANSWER_SECONDS, read=seconds)
        try:
            with httpx2.Client(timeout=timeout, **client_options(self.url, self.env)) as client:
                response = client.request("POST" if body else "GET", self.url + path, json=body)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise UserError(f"no model server answers at {self.url}: {error.__cause__ or error}") from None
        if response.status_code == 503 and b"Loading model" in response.content:
            raise UserError(f"the server at {self.url} is still loading its model. Try again in a moment")
        if response.status_code in (401, 403):
            self._refusal = response.status_code
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(response.content, type=shape)
        return None


@contextmanager
def serve(
    target: str,
    env: Mapping[str, str],
    confirm: Callable[[str], bool] | None,
    report: Callable[[str], None],
    model: str | None = None,
    on_download: llama.OnDownload | None = None,
) -> Iterator[LocalServer]:
    """`target` is a URL, a GGUF file, a Hugging Face name, or empty for the default model.

    `confirm` is None when there is nobody to ask. `model` chooses among the models of the server at a URL.
    """

    def say(line: str) -> None:
        report(escape_controls(line))

    spoken = _format(target, env)
    with ExitStack() as running:
        if not (url := _url(target.strip())):
            launch = _launch(target.strip(), env, confirm)
            url, model = running.enter_context(llama.run(launch, env, say, on_download)), None
        yield replace(Probe(url, env, say).describe(model), format=spoken)


def _format(target: str, env: Mapping[str, str]) -> Format | None:
    if target.strip().rstrip("/").endswith("/chat/completions"):
        return "openai"
    if (stated := env.get(FORMAT_VARIABLE, "").strip().lower()) and stated not in get_args(Format):
        raise UserError(f"{FORMAT_VARIABLE} must be anthropic or openai, not {stated!r}")
    return cast("Format", stated) if stated else None


def _url(target: str) -> str | None:
    if re.fullmatch(_HOST_AND_PORT, target):
        target = f"http://{target}"
    if not target.lower().startswith(("http://", "https://")) or re.fullmatch(_HUB_NAME, target):
        return None
    return target.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1/messages").removesuffix("/v1")


def _launch(target: str, env: Mapping[str, str], confirm: Callable[[str], bool] | None) -> llama.Launch:
    if not target:
        return _default_launch(env, confirm)
    path = os.path.expanduser(target)
    if os.path.exists(path) or target.lower().endswith(".gguf"):
        return llama.from_file(path)
    if name := re.fullmatch(_HUB_NAME, target):
        return llama.from_hub(name[1])
    raise UserError(
        f"--local takes a URL, a GGUF file or a Hugging Face name (owner/model), and {target!r} is none of them. "
        "If that is your prompt, put it before --local"
    )


def _default_launch(env: Mapping[str, str], confirm: Callable[[str], bool] | None) -> llama.Launch:
    if llama.is_downloaded(DEFAULT_MODEL, env):
        return llama.from_hub(DEFAULT_MODEL, offline=True)  # A newer upload would be a download that nobody agreed to.
    if confirm is None:
        raise UserError(
            f"the default local model is a {DEFAULT_MODEL_SIZE} download. "
            f"To agree to it, name it: reins --local {DEFAULT_MODEL}"
        )
    if not confirm(f"Download {DEFAULT_MODEL} ({DEFAULT_MODEL_SIZE}) from Hugging Face?"):
        raise UserError("nothing was downloaded. --local also takes a URL, a GGUF file or another Hugging Face name")
    return llama.from_hub(DEFAULT_MODEL)
