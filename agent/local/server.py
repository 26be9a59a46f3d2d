"""`--local`: use the model server at a URL, or start one for as long as Reins runs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from agent.errors import UserError
from agent.local import llama
from agent.local.probe import Probe
from agent.model.endpoint import LocalServer
from agent.text import harmless

DEFAULT_MODEL = "unsloth/Qwen3.5-9B-GGUF:Q4_K_M"
DEFAULT_MODEL_SIZE = "5.7 GB"

_HUB_NAME = r"(?:(?:https://)?(?:huggingface\.co|hf\.co)/)?(\w[\w.-]*/\w[\w.-]*(?::[\w.-]+)?)/?"
_HOST_AND_PORT = r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d+(?:/\S*)?"


@contextmanager
def serve(
    target: str,
    env: Mapping[str, str],
    confirm: Callable[[str], bool] | None,
    report: Callable[[str], None],
    model: str | None = None,
) -> Iterator[LocalServer]:
    """`target` is a URL, a GGUF file, a Hugging Face name, or empty for the default model.

    `confirm` is None when there is nobody to ask. `model` chooses among the models of the server at a URL.
    """

    def say(line: str) -> None:
        report(harmless(line))

    with ExitStack() as running:
        if not (url := _url(target.strip())):
            launch = _launch(target.strip(), env, confirm)
            url, model = running.enter_context(llama.run(launch, env, say)), None
        yield Probe(url, env, say).describe(model)


def _url(target: str) -> str | None:
    if re.fullmatch(_HOST_AND_PORT, target):
        target = f"http://{target}"
    if not target.lower().startswith(("http://", "https://")) or re.fullmatch(_HUB_NAME, target):
        return None
    return target.rstrip("/").removesuffix("/v1/messages").removesuffix("/v1")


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
