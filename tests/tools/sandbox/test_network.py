import socket
import tempfile

import pytest
import trustme

from tests.support.fake_api import FakeApi
from tests.support.replies import Response


def serving(api):
    api.route("GET", "/page", lambda request: Response(b"from the server"))
    api.route("POST", "/echo", lambda request: Response(request.raw))
    return api


@pytest.fixture
def server(api):
    return serving(api)


@pytest.fixture
def get(python):
    return lambda url: python(f"import urllib.request as r; print(r.urlopen('{url}', timeout=20).read().decode())")


@pytest.fixture
def dns(monkeypatch):
    """Every name leads to loopback. It lists the names that it was asked for."""
    asked = []

    def getaddrinfo(host, port, *args, **options):
        asked.append(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked


def test_a_server_that_is_not_allowed_is_out_of_reach(get, server):
    result = get(f"{server.url}/page")
    assert result.is_error and "sandbox.network.allowedDomains" in result.text and not server.traffic


def test_an_allowed_server_is_reached_only_through_the_proxy(get, python, configure, server):
    configure(network={"allowedDomains": ["localhost"]})
    assert get(f"{server.url}/page").text == "from the server"
    assert python(f"import socket; socket.create_connection(('127.0.0.1', {server.port}))").is_error


def test_a_port_narrows_an_entry(get, configure, server):
    with FakeApi() as other:
        configure(network={"allowedDomains": [f"127.0.0.1:{server.port}"]})
        assert f"blocked a connection to 127.0.0.1:{other.port}" in get(other.url).text
        assert not other.traffic and not get(f"{server.url}/page").is_error


def test_a_blocked_name_is_not_even_looked_up(get, server, dns):
    assert 'adding "site.test" to sandbox.network.allowedDomains' in get(f"http://site.test:{server.port}/").text
    assert not dns


def test_web_fetch_rules_feed_the_proxy(get, configure, server, dns):
    url = f"http://site.test:{server.port}/page"
    configure(allow=["WebFetch(domain:site.test)"])
    assert get(url).text == "from the server"
    configure(allow=["WebFetch(domain:site.test)"], network={"deniedDomains": ["*.test"]})
    assert "deniedDomains" in get(url).text
    configure(allow=["WebFetch(domain:site.test)"], network={"allowManagedDomainsOnly": True})
    assert get(url).is_error
    assert len(server.traffic) == 1


def test_a_wildcard_does_not_open_private_addresses(get, configure, server, dns):
    configure(network={"allowedDomains": ["*"]})
    assert "private, local" in get(f"http://site.test:{server.port}/page").text and not server.traffic


def test_tls_and_large_bodies_pass(python, configure, workspace, project):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(project / "ca.pem")
    workspace.env["SSL_CERT_FILE"] = "ca.pem"
    configure(network={"allowedDomains": ["127.0.0.1"]})
    with serving(FakeApi(authority)) as server:
        code = f"import urllib.request as r; print(len(r.urlopen('{server.url}/echo', bytes(3_000_000)).read()))"
        assert python(code).text == "3000000"


def test_the_users_own_proxy_is_used(get, configure, workspace, server, dns):
    workspace.env["http_proxy"] = f"http://me:secret@127.0.0.1:{server.port}"
    configure(network={"allowedDomains": ["site.test"]})
    assert get("http://site.test:1/page").text == "from the server"
    assert server.traffic[0].headers["proxy-authorization"] == "Basic bWU6c2VjcmV0"


@pytest.mark.parametrize("allowed", [[], ["localhost:1"]])
def test_a_server_started_inside_is_there_for_the_next_command(bash, get, configure, write, allowed):
    write("page", text="from inside")
    configure(network={"allowedDomains": allowed})
    assert get("http://127.0.0.1:8123/page").is_error
    bash("python -u -m http.server -b 127.0.0.1 8123 > log 2>&1 & until grep -q Serving log; do sleep 0.02; done")
    assert get("http://127.0.0.1:8123/page").text == "from inside"


def test_the_proxy_outlasts_nonsense_and_many_connections(python, configure, server):
    configure(network={"allowedDomains": ["localhost"]})
    code = f"""
import os, socket, urllib.request as r
with socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2]))) as proxy:
    proxy.sendall(b"nonsense\\r\\n\\r\\n")
    print(proxy.recv(12).decode())
print({{r.urlopen("{server.url}/page").status for _ in range(40)}})
"""
    assert python(code).text == "HTTP/1.1 400\n{200}"


def test_unix_sockets_are_out_of_reach(python, configure):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{folder}/s')"
        assert "sandbox.network.allowAllUnixSockets" in python(connect).text
        assert python("import socket; socket.socketpair(type=socket.SOCK_DGRAM)").is_error
        assert not python("import socket; socket.socketpair()").is_error
        configure(network={"allowAllUnixSockets": True})
        assert not python(connect).is_error


def test_a_malformed_host_is_named(bash, configure):
    configure(network={"allowedDomains": ["https://site.test/"]})
    assert "'https://site.test/' in sandbox.network is not a host" in bash("true").text
