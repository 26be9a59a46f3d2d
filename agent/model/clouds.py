"""The SDK's client for each cloud platform.

The settings' `env` is not in the process's environment, so each variable is handed over by name.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from anthropic import (
    AsyncAnthropic,
    AsyncAnthropicAWS,
    AsyncAnthropicBedrock,
    AsyncAnthropicBedrockMantle,
    AsyncAnthropicFoundry,
    AsyncAnthropicVertex,
)

from agent import UserError
from agent.model.catalogue import describe
from agent.model.endpoint import ANTHROPIC_AWS, BEDROCK, FOUNDRY, MANTLE, VERTEX, Endpoint, Platform, checked_key
from agent.model.names import aws_region
from tools.text import Json
from tools.variables import switch

Client = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicBedrockMantle | AsyncAnthropicVertex
GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
PROJECT_VARIABLES = ("ANTHROPIC_VERTEX_PROJECT_ID", "GCLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT")
NO_TOKEN = "unused"
"""For a gateway that signs in to the cloud. Some of the SDK's clients insist on a token all the same."""


def client_for(endpoint: Endpoint, env: Mapping[str, str], common: dict[str, Any]) -> Client:
    env = {name: value.strip() for name, value in env.items() if value.strip()}
    platform = endpoint.platform
    gateway_token = None
    if switch(env, platform.skip_auth):
        custom = endpoint.headers.get("authorization", "").removeprefix("Bearer ")
        gateway_token = custom or _key(env, "ANTHROPIC_AUTH_TOKEN") or NO_TOKEN
    makers = {BEDROCK: _bedrock, MANTLE: _mantle, ANTHROPIC_AWS: _anthropic_aws, VERTEX: _vertex, FOUNDRY: _foundry}
    if platform in (BEDROCK, MANTLE) and (tier := _key(env, "ANTHROPIC_BEDROCK_SERVICE_TIER")):
        common = common | {"default_headers": {"x-amzn-bedrock-service-tier": tier}}
    return makers[platform](env, gateway_token, common)


def adapted(platform: Platform, body: Json) -> Json:
    """Bedrock knows the current API version only from Claude 4.7 on."""
    if platform is BEDROCK and (
        (model := describe(body["model"])).date or model.name in ("", "sonnet-4-6", "opus-4-6")
    ):
        return body | {"anthropic_version": "bedrock-2023-05-31"}
    return body


def _bedrock(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    _require("botocore", "bedrock")
    login = _aws_login(env, token or _key(env, "AWS_BEARER_TOKEN_BEDROCK"))
    return AsyncAnthropicBedrock(base_url=env.get(BEDROCK.url_variable), **login, **common)


def _mantle(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    login = _aws_login(env, token or _key(env, "AWS_BEARER_TOKEN_BEDROCK"))
    url = env.get(MANTLE.url_variable)
    return AsyncAnthropicBedrockMantle(base_url=url, skip_auth=token == NO_TOKEN, **login, **common)


def _anthropic_aws(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    return AsyncAnthropicAWS(
        base_url=env.get(ANTHROPIC_AWS.url_variable),
        workspace_id=_needed(env, "ANTHROPIC_AWS_WORKSPACE_ID", ANTHROPIC_AWS.title),
        skip_auth=bool(token),
        auth_token=None if token == NO_TOKEN else token,
        **_aws_login(env, token or _key(env, "ANTHROPIC_AWS_API_KEY")),
        **common,
    )


def _aws_login(env: Mapping[str, str], key: str | None) -> dict[str, Any]:
    region = {"aws_region": aws_region(env)}
    if key:
        return region | {"api_key": key}
    _require("botocore", "bedrock")
    if "AWS_ACCESS_KEY_ID" not in env:
        return region | {"aws_profile": env.get("AWS_PROFILE")}
    return region | {
        "aws_access_key": env["AWS_ACCESS_KEY_ID"],
        "aws_secret_key": _needed(env, "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"),
        "aws_session_token": env.get("AWS_SESSION_TOKEN"),
    }


def _vertex(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    named = next((name for name in PROJECT_VARIABLES if name in env), PROJECT_VARIABLES[0])
    project, region = _needed(env, named, VERTEX.title), env.get("CLOUD_ML_REGION", "us-east5")
    credentials = None
    if not (token := token or _key(env, "CLOUDSDK_AUTH_ACCESS_TOKEN")):
        _require("google.auth", "vertex")
        if path := env.get("GOOGLE_APPLICATION_CREDENTIALS"):
            from google.auth import load_credentials_from_file

            credentials = load_credentials_from_file(path, [GOOGLE_SCOPE])[0]  # type: ignore[no-untyped-call]
    url = env.get(VERTEX.url_variable)
    return AsyncAnthropicVertex(
        project_id=project, region=region, access_token=token, credentials=credentials, base_url=url, **common
    )


def _foundry(env: Mapping[str, str], token: str | None, common: dict[str, Any]) -> Client:
    if not (url := env.get(FOUNDRY.url_variable)):
        resource = _needed(env, "ANTHROPIC_FOUNDRY_RESOURCE", "Foundry without ANTHROPIC_FOUNDRY_BASE_URL")
        url = f"https://{resource}.services.ai.azure.com/anthropic/"
    entra = _key(env, "ANTHROPIC_FOUNDRY_AUTH_TOKEN")
    if not entra and (key := _key(env, "ANTHROPIC_FOUNDRY_API_KEY")):
        return AsyncAnthropicFoundry(base_url=url, api_key=key, **common)
    if not (bearer := entra or token):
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
