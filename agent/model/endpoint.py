"""Where requests go, and the headers that say who is asking."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from agent import UserError, __version__
from tools.variables import switch

API_VERSION = "2026-10-21"
KEY_FILE = "api-key"
STORED = "stored key"
"""The source of the key in that file."""
_IDENTITY = {"user-agent": f"reins/{__version__}"}
COMMON_HEADERS = {"anthropic-version": API_VERSION, "content-type": "application/json", **_IDENTITY}


class Platform(Struct, frozen=True):
    title: str
    lacks: tuple[str, ...] = ()
    """Server tools by name, "dynamic_filtering" and "batches"."""
    switch: str = ""
    """The variable that selects a cloud platform."""
    url_variable: str = "ANTHROPIC_BASE_URL"
    """The variable that puts a gateway in front of it."""
    login_settings: tuple[str, ...] = ()
    """The settings whose commands renew its login."""

    @property
    def skip_auth(self) -> str:
        """The variable that leaves signing in to that gateway."""
        return self.switch.replace("USE", "SKIP") + "_AUTH"


_BEYOND_CLOUDS = ("advisor", "batches")
_AWS_LOGIN = ("awsAuthRefresh", "awsCredentialExport")
ANTHROPIC = Platform("the Claude API")
BEDROCK = Platform(
    "Amazon Bedrock",
    ("web_search", "web_fetch", "code_execution", "dynamic_filtering", *_BEYOND_CLOUDS),
    "CLAUDE_CODE_USE_BEDROCK",
    "ANTHROPIC_BEDROCK_BASE_URL",
    _AWS_LOGIN,
)
MANTLE = Platform(
    "Amazon Bedrock (Mantle)", BEDROCK.lacks, "CLAUDE_CODE_USE_MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", _AWS_LOGIN
)
ANTHROPIC_AWS = Platform(
    "Claude Platform on AWS", (), "CLAUDE_CODE_USE_ANTHROPIC_AWS", "ANTHROPIC_AWS_BASE_URL", _AWS_LOGIN
)
VERTEX = Platform(
    "Google Vertex AI",
    ("web_fetch", "code_execution", "dynamic_filtering", *_BEYOND_CLOUDS),
    "CLAUDE_CODE_USE_VERTEX",
    "ANTHROPIC_VERTEX_BASE_URL",
    ("gcpAuthRefresh",),
)
FOUNDRY = Platform("Microsoft Foundry", _BEYOND_CLOUDS, "CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL")
LOCAL = Platform("a local model", (*BEDROCK.lacks, "mcp_servers"), url_variable="the address after --local")
CLOUDS = {platform.switch: platform for platform in (BEDROCK, MANTLE, ANTHROPIC_AWS, VERTEX, FOUNDRY)}
_NOT_PLATFORMS = ("CLAUDE_CODE_USE_NATIVE_FILE_SEARCH", "CLAUDE_CODE_USE_POWERSHELL_TOOL")


def provider_platform(name: str) -> Platform:
    """For an entry of the `providers` setting."""
    return Platform(f"the provider {name}", LOCAL.lacks, url_variable=f"providers.{name}.url")


def chosen_platform(env: Mapping[str, str]) -> Platform:
    """A switch that is not known here may choose a platform too, so it never leads to the Claude API."""
    on = sorted(
        name for name in env if name.startswith("CLAUDE_CODE_USE_") and name not in _NOT_PLATFORMS and switch(env, name)
    )
    if unknown := [name for name in on if name not in CLOUDS]:
        raise UserError(f"{unknown[0]} is not supported, so nothing was sent. Unset it, or use {', '.join(CLOUDS)}")
    if ANTHROPIC_AWS.switch in on and (BEDROCK.switch in on or FOUNDRY.switch in on):
        on.remove(ANTHROPIC_AWS.switch)  # As Claude Code documents.
    if len(on) > 1 and on != [BEDROCK.switch, MANTLE.switch]:  # Between those two, each model's id decides.
        raise UserError(f"{' and '.join(on)} are set at once; choose one")
    return CLOUDS[on[0]] if on else ANTHROPIC


def is_behind_gateway(platform: Platform, env: Mapping[str, str]) -> bool:
    return env.get(platform.url_variable, "").strip().rstrip("/") not in ("", "https://api.anthropic.com")


class NoCredentials(UserError):
    def __init__(self, cause: str = "") -> None:
        super().__init__(
            cause
            or "no model to talk to. Choose one:\n"
            "  an API key     export ANTHROPIC_API_KEY=...\n"
            "  a gateway      export ANTHROPIC_BASE_URL=... ANTHROPIC_AUTH_TOKEN=...\n"
            "  a cloud        export CLAUDE_CODE_USE_BEDROCK=1 (or _VERTEX, or _FOUNDRY)\n"
            "  a provider     reins --model NAME/MODEL, with NAME in the `providers` setting\n"
            "  a local model  reins --local [URL, GGUF file or Hugging Face name]\n"
            "A claude.ai subscription login is not supported."
        )


Format = Literal["anthropic", "openai"]


class LocalServer(Struct):
    url: str
    model: str
    context_window: int
    format: Format | None = None
    """None leaves it to the first request to find out."""


LOCAL_KEY_ADVICE = (
    "It probably wants a key, and --local sends none. Put the key in a variable such as MY_KEY, add "
    '"providers": {"mine": {"url": "URL/v1", "keyVariable": "MY_KEY"}} to ~/.reins/settings.json, '
    "and give --model mine/MODEL"
)


class Endpoint(Struct):
    url: str
    """Empty for a cloud platform, whose client knows it."""
    headers: dict[str, str]
    key_source: str = "none"
    platform: Platform = ANTHROPIC

    def advice(self, status: int | None) -> str:
        """What the user can do about a failure."""
        if self.platform.switch:
            access = f"Check your login to {self.platform.title}, and that it may use this model."
            return {401: access, 403: access, 404: "Check the model's name and the region."}.get(status or 0, "")
        if self.platform is LOCAL and status in (401, 403):
            return f"{LOCAL_KEY_ADVICE}."
        source = self.key_source
        if source == "ANTHROPIC_API_KEY" and "authorization" in self.headers:
            source += ", and the token in ANTHROPIC_AUTH_TOKEN that went with it"
        return {
            401: f"Check your API key, which came from {'an earlier login' if source == STORED else source}.",
            404: f"Check the model's name and {self.platform.url_variable}.",
        }.get(status or 0, "")


def local_endpoint(server: LocalServer) -> Endpoint:
    # llama-server drops connections that are reused after a stream.
    return Endpoint(server.url.rstrip("/"), COMMON_HEADERS | {"connection": "close"}, platform=LOCAL)


def remote_endpoint(
    env: Mapping[str, str], state: Path, *, has_helper: bool = False, needs_key: bool = True
) -> Endpoint:
    custom = _custom_headers(env)
    if (platform := chosen_platform(env)) is not ANTHROPIC:
        return Endpoint("", _IDENTITY | custom, platform=platform)
    url = (env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com").strip().rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        raise UserError(f"ANTHROPIC_BASE_URL must start with http:// or https://, but is {url!r}")
    if login := _login_from(env):
        source = "ANTHROPIC_API_KEY" if "x-api-key" in login else "ANTHROPIC_AUTH_TOKEN"
    elif has_helper:
        source, login = "apiKeyHelper", {}
    elif (stored := state / KEY_FILE).is_file():
        source, login = STORED, {"x-api-key": _stored_key(stored)}
    elif custom:
        source, login = "ANTHROPIC_CUSTOM_HEADERS", {}
    elif needs_key:
        raise NoCredentials
    else:
        source, login = "none", {}
    return Endpoint(url, COMMON_HEADERS | login | custom, source)


def _stored_key(path: Path) -> str:
    try:
        return checked_key(path.read_text("utf-8-sig", "replace"), str(path))
    except UserError as error:
        raise NoCredentials(str(error)) from None


def _login_from(env: Mapping[str, str]) -> dict[str, str]:
    """A gateway's token often stands beside a personal key. Both are sent, and the server reads the one it knows."""
    login = {}
    if env.get(name := "ANTHROPIC_API_KEY", "").strip():
        login["x-api-key"] = checked_key(env[name], name)
    if env.get(name := "ANTHROPIC_AUTH_TOKEN", "").strip():
        login["authorization"] = f"Bearer {checked_key(env[name], name)}"
    return login


def checked_key(text: str, source: str) -> str:
    if not (key := text.strip()):
        raise UserError(f"{source} is empty")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{source} holds characters that no key has; it must be one line of ASCII")
    return key


def _custom_headers(env: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for number, line in enumerate(env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines(), 1):
        if header := re.fullmatch(r"\s*([!-9;-~]+)\s*:([\t -~]*)", line):
            headers[header[1].lower()] = header[2].strip()
        elif line.strip():
            raise UserError(f"line {number} of ANTHROPIC_CUSTOM_HEADERS is not `Name: value` in ASCII")
    return headers
