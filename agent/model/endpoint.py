"""Where requests go, and the headers that say who is asking."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from agent import __version__
from agent.errors import UserError

API_VERSION = "2026-10-21"
KEY_FILE = "api-key"
SECRET_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
)
_COMMON_HEADERS = {
    "anthropic-version": API_VERSION,
    "content-type": "application/json",
    "user-agent": f"reins/{__version__}",
}


class NoCredentials(UserError):
    def __init__(self) -> None:
        super().__init__(
            "no model to talk to. Choose one:\n"
            "  an API key     export ANTHROPIC_API_KEY=...\n"
            "  a gateway      export ANTHROPIC_BASE_URL=... ANTHROPIC_AUTH_TOKEN=...\n"
            "  a local model  reins --local [URL, GGUF file or Hugging Face name]\n"
            "A claude.ai subscription login is not supported."
        )


class LocalServer(Struct):
    url: str
    model: str
    context_window: int


class Endpoint(Struct):
    url: str
    headers: dict[str, str]
    key_source: str = "none"


def local_endpoint(server: LocalServer) -> Endpoint:
    # llama-server drops connections that are reused after a stream.
    return Endpoint(server.url.rstrip("/"), _COMMON_HEADERS | {"connection": "close"})


def remote_endpoint(env: Mapping[str, str], state: Path) -> Endpoint:
    url = (env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com").strip().rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        raise UserError(f"ANTHROPIC_BASE_URL must start with http:// or https://, but is {url!r}")
    custom = _custom_headers(env)
    if key := env.get("ANTHROPIC_API_KEY", "").strip():
        source, login = "ANTHROPIC_API_KEY", {"x-api-key": key}
    elif token := env.get("ANTHROPIC_AUTH_TOKEN", "").strip():
        source, login = "ANTHROPIC_AUTH_TOKEN", {"authorization": f"Bearer {token}"}
    elif (state / KEY_FILE).is_file():
        source, login = "stored key", {"x-api-key": (state / KEY_FILE).read_text("utf-8-sig", "replace").strip()}
    elif custom:
        source, login = "ANTHROPIC_CUSTOM_HEADERS", {}
    else:
        raise NoCredentials
    if not all(value.isascii() and value.isprintable() for value in login.values()):
        raise UserError(f"{source} holds characters that no key has; copy it again")
    return Endpoint(url, _COMMON_HEADERS | login | custom, source)


def _custom_headers(env: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for number, line in enumerate(env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines(), 1):
        if header := re.fullmatch(r"\s*([!-9;-~]+)\s*:([\t -~]*)", line):
            headers[header[1].lower()] = header[2].strip()
        elif line.strip():
            raise UserError(f"line {number} of ANTHROPIC_CUSTOM_HEADERS is not `Name: value` in ASCII")
    return headers
