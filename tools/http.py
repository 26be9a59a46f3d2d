"""HTTP connections that honour the usual proxy and certificate variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy that a request to `url` goes through. This machine itself is always reached directly."""

    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper()) or ""

    target = urlsplit(url)
    proxy = variable("https_proxy" if target.scheme in ("https", "wss") else "http_proxy")
    if not proxy or target.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(target.netloc, {"no": ",".join(variable("no_proxy").replace(",", " ").split())}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def certificates(env: Mapping[str, str]) -> dict[str, Any]:
    """The urllib3 options that name a private certificate authority."""
    return {"ca_certs": env.get("SSL_CERT_FILE") or None, "ca_cert_dir": env.get("SSL_CERT_DIR") or None}


def pool_for(url: str, env: Mapping[str, str], **options: Any) -> urllib3.PoolManager:
    """Connections to `url`. They neither retry nor follow redirects: callers decide that."""
    options = {"retries": False, **certificates(env), **options}
    if not (proxy := proxy_for(url, env)):
        return urllib3.PoolManager(**options)
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
