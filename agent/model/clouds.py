"""The SDK's client for each cloud platform.

The settings' `env` is not in the process's environment, so each variable is handed over by name.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicFoundry, AsyncAnthropicVertex

from agent.errors import UserError
from agent.model.catalogue import look_up
from agent.model.endpoint import Endpoint, checked_key
from agent.model.platforms import BEDROCK, VERTEX, Platform
from tools.base import Json
from tools.variables import switch

Client = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex
GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def client_for(endpoint: Endpoint, env: Mapping[str, str], common: dict[str, Any]) -> Client:
    env = {name: value.strip() for name, value in env.items() if value.strip()}
    platform = endpoint.platform
    gateway_token = None
    if switch(env, platform.switch.replace("USE", "SKIP") + "_AUTH"):
        # The gateway signs in to the cloud. The SDK's clients insist on some token all the same.
        custom = endpoint.headers.get("authorization", "").removeprefix("Bearer ")
        gateway_token = custom or _key(env, "ANTHROPIC_AUTH_TOKEN") or "unused"
    make = _bedrock if platform is BEDROCK else _vertex if platform is VERTEX else _foundry
    return make(env, gateway_token, common)


def adapted(platform: Platform, body: Json) -> Json:
    """Bedrock knows the current API version only from Claude 4.7 on."""
    if platform is BEDROCK and look_up(body["model"], {}).name in ("", "haiku-4-5", "sonnet-4-6", "opus-4-6"):
        return body | {"anthropic_version": "bedrock-2023-05-31"}
    return body


def _bedrock(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    _require("botocore", "bedrock")
    login: dict[str, Any]
    if token := token or _key(env, "AWS_BEARER_TOKEN_BEDROCK"):
        login = {"api_key": token}
    elif "AWS_ACCESS_KEY_ID" in env:
        login = {
            "aws_access_key": env["AWS_ACCESS_KEY_ID"],
            "aws_secret_key": _needed(env, "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"),
            "aws_session_token": env.get("AWS_SESSION_TOKEN"),
        }
    else:
        login = {"aws_profile": env.get("AWS_PROFILE")}
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    return AsyncAnthropicBedrock(aws_region=region, base_url=env.get("ANTHROPIC_BEDROCK_BASE_URL"), **login, **common)


def _vertex(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    project, region = (_needed(env, name, VERTEX.title) for name in ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"))
    credentials = None
    if not (token := token or _key(env, "CLOUDSDK_AUTH_ACCESS_TOKEN")):
        _require("google.auth", "vertex")
        if path := env.get("GOOGLE_APPLICATION_CREDENTIALS"):
            from google.auth import load_credentials_from_file

            credentials = load_credentials_from_file(path, [GOOGLE_SCOPE])[0]  # type: ignore[no-untyped-call]
    url = env.get("ANTHROPIC_VERTEX_BASE_URL")
    return AsyncAnthropicVertex(
        project_id=project, region=region, access_token=token, credentials=credentials, base_url=url, **common
    )


def _foundry(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    if not (url := env.get("ANTHROPIC_FOUNDRY_BASE_URL")):
        resource = _needed(env, "ANTHROPIC_FOUNDRY_RESOURCE", "Foundry without ANTHROPIC_FOUNDRY_BASE_URL")
        url = f"https://{resource}.services.ai.azure.com/anthropic/"
    if key := _key(env, "ANTHROPIC_FOUNDRY_API_KEY"):
        return AsyncAnthropicFoundry(base_url=url, api_key=key, **common)
    if not (bearer := token or _key(env, "ANTHROPIC_FOUNDRY_AUTH_TOKEN")):
        raise UserError("Foundry needs ANTHROPIC_FOUNDRY_API_KEY, or an Entra token in ANTHROPIC_FOUNDRY_AUTH_TOKEN")
    return AsyncAnthropicFoundry(base_url=url, azure_ad_token_provider=lambda: bearer, **common)


def _key(env: Mapping[str, str], name: str) -> str | None:
    return checked_key(env[name], name) if name in env else None


def _needed(env: Mapping[str, str], name: str, by: str) -> str:
    if name not in env:
        raise UserError(f"{by} needs {name} to be set")
    return env[name]


def _require(module: str, extra: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise UserError(f"this platform needs more libraries: install Reins as 'reins-agent[{extra}]'")
