"""HTTP connections that honour the usual proxy and certificate variables."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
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


def tls_context(env: Mapping[str, str]) -> ssl.SSLContext:
    """SSL_CERT_FILE and SSL_CERT_DIR replace the system's certificate authorities; NODE_EXTRA_CA_CERTS adds to them."""
    variable = "SSL_CERT_FILE"
    try:
        context = ssl.create_default_context(cafile=env.get(variable) or None, capath=env.get("SSL_CERT_DIR") or None)
        variable = "NODE_EXTRA_CA_CERTS"
        if os.path.exists(env.get(variable, "")):  # Node passes over a missing file, so stale values are common.
            context.load_verify_locations(env[variable])
    except OSError as error:
        raise OSError(f"{variable} does not name a file of PEM certificates: {error}") from None
    return context


def pool_for(url: str, env: Mapping[str, str], **options: Any) -> urllib3.PoolManager:
    """Connections to `url`. They neither retry nor follow redirects: callers decide that."""
    import urllib3

    options, proxy = {"retries": False, **options}, proxy_for(url, env)
    if urlsplit(url).scheme != "http":
        options["ssl_context"] = tls_context(env)
    if proxy and urlsplit(proxy).scheme == "https":
        options["proxy_ssl_context"] = options["ssl_context"] = tls_context(env)
    if not proxy:
        return urllib3.PoolManager(**options)
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
