"""Which redirects a request to a model may follow."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import SplitResult, urljoin, urlsplit

from agent.model.transport import ApiError

MOST_REDIRECTS = 5
TOO_MANY_REDIRECTS = "the server redirects in a circle. Check ANTHROPIC_BASE_URL"


def redirect_target(url: str, status: int, location: str) -> SplitResult:
    """The key and the conversation go to no other origin, and only 307 and 308 ask for the same POST again."""
    shown = location
    with suppress(ValueError):
        shown = urljoin(url, location)
        if status in (307, 308) and _origin(target := urlsplit(shown)) == _origin(urlsplit(url)):
            return target
    raise ApiError(
        f"the server redirects to {_without_secrets(shown)}, and the request was not sent there. "
        "If that is the API, put its address in ANTHROPIC_BASE_URL; if it is a login page, renew your login",
        status,
    )


def _without_secrets(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0][:200])


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)
