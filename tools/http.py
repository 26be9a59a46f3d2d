"""HTTP connections that honour the usual proxy and certificate variables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    import ssl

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
    """The authorities to trust and the certificate to present, for every secure connection that Reins makes.

    SSL_CERT_FILE and SSL_CERT_DIR replace the system's store; NODE_EXTRA_CA_CERTS adds to either.
    """
    import ssl

    variable = "SSL_CERT_FILE"
    file, folder = env.get(variable) or None, env.get("SSL_CERT_DIR") or None
    try:
        if file or folder:
            context = ssl.create_default_context(cafile=file, capath=folder)
        else:
            import truststore

            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        variable = "NODE_EXTRA_CA_CERTS"
        if os.path.exists(env.get(variable, "")):  # Node passes over a missing file, so stale values are common.
            context.load_verify_locations(env[variable])
    except OSError as error:
        raise OSError(f"{variable} does not name a file of PEM certificates: {error}") from None
    _load_client_certificate(context, env)
    return context


def renew_client_certificate(context: ssl.SSLContext, env: Mapping[str, str]) -> None:
    """Short-lived certificates are replaced on disk while a session runs. A pair that is half written is left alone."""
    if env.get("CLAUDE_CODE_CLIENT_CERT"):
        import ssl

        with suppress(OSError):
            _load_client_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), env)
            _load_client_certificate(context, env)


def _load_client_certificate(context: ssl.SSLContext, env: Mapping[str, str]) -> None:
    if not (certificate := env.get("CLAUDE_CODE_CLIENT_CERT")):
        return
    # With no passphrase at all, OpenSSL would ask for one on the terminal.
    passphrase = env.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "")
    try:
        context.load_cert_chain(certificate, env.get("CLAUDE_CODE_CLIENT_KEY") or None, passphrase)
    except (OSError, ValueError) as error:
        raise OSError(
            "CLAUDE_CODE_CLIENT_CERT and CLAUDE_CODE_CLIENT_KEY must name a PEM certificate and its key, "
            f"and an encrypted key needs CLAUDE_CODE_CLIENT_KEY_PASSPHRASE: {error}"
        ) from None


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
