import gzip
import socket
import ssl
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme

from permissions import parse_rule
from tests.support.replies import Response
from tests.support.server import Server
from tools.web import addresses, download, fetch
from tools.web.fetch import WebFetch


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """A resolver that only ever answers with loopback. It lists the names that it was asked for."""
    asked = []

    def getaddrinfo(host, port, *args, **options):
        asked.append(host)
        if host not in ("127.0.0.1", "docs.test", "other.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked


class Site:
    def __init__(self, tls=None):
        self.pages, self.requests = {}, []
        self.server = Server(self.answer, tls)
        self.port = self.server.server_address[1]
        self.url = f"http://docs.test:{self.port}"

    def answer(self, request):
        self.requests.append(request)
        page = self.pages.get(request.path, Response(b"No such page", 404))
        return page() if callable(page) else page

    def serve(self, body, kind="text/plain", path="/", **headers):
        self.pages[path] = Response(body, 200, {"content-type": kind} | headers)

    def redirect(self, path, location):
        self.pages[path] = Response(b"", 302, {"location": location})


@pytest.fixture
def new_site():
    with ExitStack() as servers:

        def new_site(tls=None):
            site = Site(tls)
            servers.callback(site.server.stop)
            return site

        yield new_site


@pytest.fixture
def site(new_site, workspace):
    workspace.policy.set_rules([parse_rule("WebFetch(domain:docs.test)", "allow")])
    return new_site()


@pytest.fixture
def public_site(new_site, workspace, home, monkeypatch):
    """A server with a certificate, whose loopback address stands in for a public one."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("docs.test").configure_cert(tls)
    authority.cert_pem.write_to_path(home / "ca.pem")
    workspace.env["SSL_CERT_FILE"] = str(home / "ca.pem")
    monkeypatch.setattr(addresses, "is_public", lambda address: True)
    site = new_site(tls)
    site.serve(b"secure")
    return site


@pytest.fixture
def get(use, workspace):
    """The small model here repeats what it was given."""

    async def ask(system, prompt):
        return prompt

    tool = WebFetch(workspace, ask)
    return lambda url, **options: use(tool, url=url, prompt="What is it?", **options)


def test_html_reaches_the_small_model_as_markdown(get, site):
    site.serve(b"<script>code()</script><form><h1>Title</h1><a href='/b'>next</a></form>", "text/html")
    result = get(site.url)
    assert f"# Title\n\n[next]({site.url}/b)" in result.text and "code()" not in result.text
    assert result.text.endswith("What is it?")
    assert (result.data["code"], result.data["codeText"], result.data["bytes"]) == (200, "OK", 71)
    headers = site.requests[0].headers
    assert headers["user-agent"].startswith("Reins") and headers["accept"].startswith("text/markdown")


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("Привет, `<meta charset=latin1>`".encode(), "text/markdown"),
        ("Привет".encode("utf-16"), "text/html; charset=utf-8"),
        ("Привет".encode("cp1251"), 'text/plain; Charset="Windows-1251"'),
        ("<meta charset=koi8-r><p>Привет".encode("koi8-r"), "TEXT/HTML"),
        ("Привет".encode(), "text/plain; charset=unheard-of"),
    ],
)
def test_declared_encodings(get, site, body, kind):
    site.serve(body, kind)
    assert "Привет" in get(site.url).text


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("①設定を開く ㈱髙橋", "cp932", "Shift_JIS"),
        ("朱镕基 😀", "gb18030", "gb2312"),
        ("똠방각하", "cp949", "ks_c_5601-1987"),
        ("“5 €”", "cp1252", "us-ascii"),
    ],
)
def test_a_label_means_what_it_does_in_a_browser(get, site, text, codec, label):
    site.serve(text.encode(codec), f"text/html; charset={label}")
    assert text in get(site.url).text


def test_http_is_upgraded_and_goes_to_the_address_that_was_checked(get, public_site, dns):
    assert "secure" in get(public_site.url).text
    assert dns == ["docs.test", "127.0.0.1"]
    assert public_site.requests[0].headers["host"] == f"docs.test:{public_site.port}"


def test_a_rule_does_not_keep_a_public_host_on_http(get, site, public_site):
    assert "secure" in get(public_site.url).text


def test_the_certificate_is_checked(get, public_site, workspace):
    assert "Could not fetch" in get(f"https://other.test:{public_site.port}").text
    del workspace.env["SSL_CERT_FILE"]
    assert "CERTIFICATE_VERIFY_FAILED" in get(public_site.url).text
    assert not public_site.requests


@pytest.mark.parametrize("host", ["docs.test", "DOCS.test.", "127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_a_private_address_needs_a_rule_with_its_very_name(get, site, workspace, host):
    rules = ["WebFetch", "WebFetch(domain:*.test)", "WebFetch(domain:*)"]
    workspace.policy.set_rules([parse_rule(rule, "allow") for rule in rules])
    assert "private, local" in get(f"http://{host}:{site.port}/").text
    assert not site.requests


def test_each_hop_is_checked_again(get, public_site, monkeypatch):
    def turn_private():
        monkeypatch.setattr(addresses, "is_public", lambda address: False)
        return Response(b"", 302, {"location": "/"})

    public_site.pages["/a"] = turn_private
    assert "private, local" in get(f"{public_site.url}/a").text
    assert len(public_site.requests) == 1


def test_redirects_are_followed_only_within_the_host(get, site):
    site.serve(b"arrived")
    site.redirect("/near", "/")
    site.redirect("/far", f"http://other.test:{site.port}/")
    site.redirect("/loop", "/loop")
    assert "arrived" in get(f"{site.url}/near").text
    assert f"{site.url}/far redirects (302 Found) to another host: http://other.test" in get(f"{site.url}/far").text
    assert len(site.requests) == 3
    assert "10 redirects" in get(f"{site.url}/loop").text


def test_pages_are_cached_and_failures_are_not(get, site, monkeypatch):
    assert "404 Not Found" in get(site.url).text
    site.serve(b"first")
    get(site.url)
    site.serve(b"second")
    assert "first" in get(f"{site.url}#part").text
    monkeypatch.setattr(fetch, "CACHE_SECONDS", 0)
    get(f"{site.url}/?b")
    site.serve(b"third")
    assert "third" in get(f"{site.url}/?b").text


def test_a_page_on_localhost_is_fetched_anew(get, site, workspace):
    workspace.policy.set_rules([parse_rule("WebFetch(domain:127.0.0.1)", "allow")])
    for text in ("first", "second"):
        site.serve(text.encode())
        assert text in get(f"http://127.0.0.1:{site.port}/").text


def test_a_long_page_is_read_in_parts(get, site):
    site.serve(b"x" * 100_000 + b"the rest")
    first = get(site.url).text
    assert "the rest" not in first and "offset=100000" in first
    assert "the rest" in get(site.url, offset=100_000).text
    assert get(site.url, offset=200_000).is_error


def test_the_size_limit_counts_decompressed_bytes(get, site):
    site.serve(gzip.compress(b"small"), **{"content-encoding": "gzip"})
    site.serve(gzip.compress(b"x" * 11 * 2**20), path="/big", **{"content-encoding": "gzip"})
    assert "small" in get(site.url).text
    assert "limit of 10 MB" in get(f"{site.url}/big").text


def test_a_stalled_server_meets_the_deadline(get, site, monkeypatch):
    monkeypatch.setattr(download, "MAX_SECONDS", 0.1)
    released = threading.Event()
    site.pages["/"] = lambda: released.wait() and Response()
    result = get(site.url)
    released.set()
    assert result.is_error and ("limit of 0.1 seconds" in result.text or "timed out" in result.text)


def test_a_binary_file_is_saved(get, site):
    site.serve(b"%PDF-1.4\0", "application/pdf", "/paper.pdf")
    assert Path(get(f"{site.url}/paper.pdf").text.split()[-1]).read_bytes() == b"%PDF-1.4\0"


def test_a_pdf_is_saved_under_a_name_that_read_knows(get, site):
    site.serve(b"%PDF-1.4", "application/pdf", "/pdf/1706.03762")
    assert get(f"{site.url}/pdf/1706.03762").text.endswith("1706.03762.pdf")


@pytest.mark.parametrize(
    "url", ["", "file:///notes", "http://", "http://a\\@docs.test", "http://u:p@docs.test", "http://docs.test:x", "a b"]
)
def test_bad_urls_are_refused_before_any_lookup(get, dns, url):
    assert get(url).is_error and not dns


def test_a_proxy_is_used(get, site, new_site, workspace):
    proxy = new_site()
    proxy.serve(b"by proxy")
    workspace.env["HTTP_PROXY"] = f"http://me:secret@127.0.0.1:{proxy.port}"
    assert "by proxy" in get(f"{site.url}/").text
    assert proxy.requests[0].headers["proxy-authorization"].startswith("Basic ") and not site.requests
    assert "private, local" in get(f"http://other.test:{site.port}/").text
