"""The handler that posts a hook's input to a URL."""

from __future__ import annotations

import re
from collections.abc import Mapping

import urllib3

from agent.errors import UserError
from agent.extensions.hooks.hook import Hook
from agent.extensions.hooks.replies import Reply
from agent.settings.load import Config
from agent.text import to_json
from permissions import wildcard
from tools.base import Json
from tools.http import pool_for
from tools.threads import in_thread

MAX_BYTES = 16 * 2**20


async def post(hook: Hook, given: Json, env: Mapping[str, str], config: Config) -> Reply:
    url, names = hook.handler.url, hook.handler.allowed_env_vars
    permitted = config.get("allowedHttpHookUrls", list[str], ["*"])
    if not any(wildcard.matches(pattern, url) for pattern in permitted):
        raise UserError("its URL is not among the allowedHttpHookUrls.")
    names = [name for name in names if name in config.get("httpHookAllowedEnvVars", list[str], names)]
    shared = {name: value for name, value in {**env, **hook.origin.variables}.items() if name in names}
    headers = urllib3.HTTPHeaderDict({"Content-Type": "application/json"})
    headers.update({name: _header(value, shared) for name, value in hook.handler.headers.items()})

    def send() -> tuple[int, bytes]:
        with pool_for(url, env, timeout=hook.seconds + 1) as pool:
            response = pool.urlopen(
                "POST", url, body=to_json(given), headers=headers, redirect=False, preload_content=False
            )
            with response:
                return response.status, response.read(MAX_BYTES)

    try:
        status, body = await in_thread(send)
    except urllib3.exceptions.HTTPError as error:
        raise UserError(f"the request failed: {error}") from None
    text = body.decode("utf-8-sig", "replace")
    if not 200 <= status < 300:
        raise UserError(f"the server answered {status}. {text[:200]}".strip())
    return Reply(0, text if text.lstrip().startswith("{") else "")


def _header(template: str, variables: Mapping[str, str]) -> str:
    """Only the variables that the hook lists leave the machine. Any other becomes empty."""
    value = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda found: variables.get(found[1] or found[2], ""), template)
    return re.sub(r"[\r\n\0]", "", value)
