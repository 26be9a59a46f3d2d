"""HTTP connections that honour the usual proxy and certificate variables."""

from __future__ import annotations

import os
import ssl
from binascii import b2a_base64
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

from permissions.domains import LOOPBACK
from tools.concurrency import in_thread
from tools.variables import KEY_PASSPHRASE

Answer = TypeVar("Answer")

MOST_REDIRECTS = 5


class TooManyRedirects(OSError):
    pass


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy that a request to `url` goes through. This machine itself is always reached directly."""

    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper()) or ""

    target = urlsplit(url)
    proxy = (target.scheme in ("https", "wss") and variable("https_proxy")) or variable("http_proxy")
    if not proxy or target.hostname in LOOPBACK:
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(target.netloc, {"no": ",".join(variable("no_proxy").replace(",", " ").split())}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context(env: Mapping[str, str], *, anonymous: bool = False) -> ssl.SSLContext:
    """The authorities to trust and the certificate to present, for every secure connection that Reins makes.

    SSL_CERT_FILE and SSL_CERT_DIR replace the system's store; NODE_EXTRA_CA_CERTS adds to either.
    The certificate says who the user is, so be `anonymous` towards a server that the model chose.
    """
    variable = "SSL_CERT_FILE"
    file, folder = env.get(variable) or None, env.get("SSL_CERT_DIR") or None
    try:
        if file or folder:
            # Not `create_default_context`: from Python 3.13 on, it refuses many companies' own authorities.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(file, folder)
        else:
            import truststore

            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        variable = "NODE_EXTRA_CA_CERTS"
        if os.path.exists(env.get(variable, "")):  # Node passes over a missing file, so stale values are common.
            context.load_verify_locations(env[variable])
    except OSError as error:
        raise OSError(f"{variable} does not name a file of PEM certificates: {error}") from None
    if not anonymous:
        _load_client_certificate(context, env)
    return context


def renew_client_certificate(context: ssl.SSLContext, env: Mapping[str, str]) -> None:
    """Short-lived certificates are replaced on disk while a session runs. A pair that is half written is left alone."""
    if env.get("CLAUDE_CODE_CLIENT_CERT"):
        with suppress(OSError):
            _load_client_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), env)
            _load_client_certificate(context, env)


def _load_client_certificate(context: ssl.SSLContext, env: Mapping[str, str]) -> None:
    if not (certificate := env.get("CLAUDE_CODE_CLIENT_CERT")):
        return
    # With no passphrase at all, OpenSSL would ask for one on the terminal.
    passphrase = env.get(KEY_PASSPHRASE, "")
    try:
        context.load_cert_chain(certificate, env.get("CLAUDE_CODE_CLIENT_KEY") or None, passphrase)
    except (OSError, ValueError) as error:
        raise OSError(
            "CLAUDE_CODE_CLIENT_CERT and CLAUDE_CODE_CLIENT_KEY must name a PEM certificate and its key, "
            f"and an encrypted key needs CLAUDE_CODE_CLIENT_KEY_PASSPHRASE: {error}"
        ) from None


def client_options(
    url: str, env: Mapping[str, str], tls: ssl.SSLContext | None = None, *, anonymous: bool = False
) -> dict[str, Any]:
    """For an httpx2 client that is to reach `url`. It neither retries nor follows redirects: callers decide that."""
    import httpx2

    proxy = proxy_for(url, env)
    is_secure = proxy is not None and proxy.startswith("https:")
    way = httpx2.Proxy(proxy, ssl_context=(tls or tls_context(env)) if is_secure else None) if proxy else None
    tls = tls or (tls_context(env, anonymous=anonymous) if urlsplit(url).scheme != "http" else None)
    # Plain HTTP verifies nothing, and should not wait for the store of certificates to load.
    return {"verify": tls or False, "proxy": way, "trust_env": False}


async def post(
    url: str, env: Mapping[str, str], body: bytes, headers: Mapping[str, str], limit: int
) -> tuple[int, bytes]:
    """Send JSON, and give the status and up to `limit` bytes of the answer. Raises OSError. It has no time limit."""
    status, _, answer = await request("POST", url, env, limit, body, headers)
    return status, answer


async def request(
    method: str, url: str, env: Mapping[str, str], limit: int, body: bytes = b"", headers: Mapping[str, str] = {}
) -> tuple[int, Mapping[str, str], bytes]:
    """As `post`, with any method, and with the headers of the answer."""
    httpx2 = await in_thread(import_module, "httpx2")
    sent, received = httpx2.Headers({"Content-Type": "application/json"} if body else {}), bytearray()
    try:
        sent.update(headers)
        client = httpx2.AsyncClient(timeout=None, **await in_thread(client_options, url, env))
        async with client, client.stream(method, url, content=body, headers=sent) as response:
            async for piece in response.aiter_bytes():
                received += piece
                if len(received) >= limit:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise OSError(f"the request failed: {str(error) or type(error).__name__}") from error
    return response.status_code, response.headers, bytes(received[:limit])


async def follow_redirects(
    url: str, send: Callable[[str], Awaitable[tuple[Answer, str]]], most: int = MOST_REDIRECTS
) -> Answer:
    """`send` makes one request, and gives its answer and the URL to go on to, if its own rule allows one.

    httpx2 cannot be left to it: the proxy, the certificates and the address are chosen anew for each URL.
    """
    for _ in range(most + 1):
        answer, url = await send(url)
        if not url:
            return answer
    raise TooManyRedirects(f"the limit is {most} redirects")


def redirect_of(url: str, status: int, headers: Mapping[str, str]) -> str:
    """Where an answer leads, or "" if it is no redirect. What is no URL is given as it came."""
    location = headers.get("location", "") if status // 100 == 3 else ""
    with suppress(ValueError):
        return location and urljoin(url, location)
    return location


def login_of(url: SplitResult, header: str) -> dict[str, str]:
    """The header for a `user:password@` in the URL."""
    login = unquote(url.netloc.rpartition("@")[0])
    return {header: f"Basic {b2a_base64(login.encode(), newline=False).decode()}"} if login else {}


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)
