import asyncio
import socket

import pytest
import trustme

from permissions import parse_rule
from tests.support.fake_api import FakeApi
from tests.support.replies import Response
from tools.base_workspace import User
from tools.sandbox.registries import registries_with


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


class Answering(User):
    can_ask = True

    def __init__(self, answer, seconds=0.0):
        self.answer, self.seconds, self.asked, self.open = answer, seconds, [], 0

    async def allows_host(self, host, port, may_save, registries):
        self.asked.append((host, may_save))
        self.open += 1
        try:
            await asyncio.sleep(self.seconds)
        finally:
            self.open -= 1
        return self.answer


@pytest.mark.parametrize(("answer", "said"), [(True, "from the server"), (False, "the user declined it")])
def test_a_host_is_asked_about_once(python, get, workspace, server, dns, answer, said):
    workspace.user, url = Answering(answer, 0.1), f"http://site.test:{server.port}/page"
    crowd = f"[threading.Thread(target=r.urlopen, args=['{url}']).start() for _ in range(5)]"
    python(f"import threading, urllib.request as r; {crowd}")
    assert said in get(url).text and workspace.user.asked == [("site.test", True)]
    assert len(server.traffic) == 6 * answer and bool(dns) == answer


def test_with_nobody_to_ask_the_host_stays_blocked(get, dns):
    assert "nobody could give it" in get("http://site.test/").text and not dns


@pytest.mark.parametrize(
    "network", [{"deniedDomains": ["*.test"]}, {"strictAllowlist": True}, {"allowManagedDomainsOnly": True}]
)
def test_no_answer_can_lift_these(get, configure, workspace, dns, network):
    workspace.user = Answering(True)
    configure(network=network)
    assert "blocked a connection" in get("http://site.test/").text and not workspace.user.asked


def test_an_ask_rule_asks_with_no_always(get, workspace, server, dns):
    workspace.user = Answering(True)
    workspace.policy.set_rules([parse_rule("WebFetch(domain:site.test)", "ask")])
    assert get(f"http://site.test:{server.port}/page").text == "from the server"
    assert workspace.user.asked == [("site.test", False)]


def test_a_yes_for_one_port_of_this_machine_opens_no_other(get, configure, workspace, server):
    configure(network={"allowedDomains": ["localhost:1"]})
    workspace.user = Answering(True)
    assert get(f"{server.url}/page").text == "from the server"
    workspace.user.answer = False
    with FakeApi() as other:
        assert "declined" in get(other.url).text and not other.traffic
    assert workspace.user.asked == [("127.0.0.1", False)] * 2


def test_the_time_limit_waits_for_the_user(bash, workspace, server, dns):
    workspace.user = Answering(True, 2.5)
    code = f"import urllib.request as r; print(r.urlopen('http://site.test:{server.port}/page').status)"
    assert bash(f'python -c "{code}"', timeout=2000).text == "200"


def test_a_question_goes_with_its_command(bash, python, workspace, dns):
    workspace.user = Answering(True, 600)
    bash("sleep 60", run_in_background=True)
    assert python("import urllib.request as r; r.urlopen('http://site.test/', timeout=0.5)").is_error
    bash("true")
    assert workspace.user.asked and not workspace.user.open and not dns


def test_a_projects_registries_are_found_together(project, write, home):
    write("web/package.json", "requirements-dev.txt")
    write(".npmrc", text="\ufeff@acme:registry = https://npm.acme.test/x/\r\n//other.test/:_authToken=x\r\n")
    env = {"HOME": str(home), "PIP_INDEX_URL": "https://me:pw@pip.acme.test/simple"}
    wanted = ["pypi.org", "pip.acme.test", "npm.acme.test", "registry.npmjs.org", "files.pythonhosted.org"]
    assert registries_with("pypi.org", project, env) == wanted
    assert registries_with("site.test", project, env) == []


def test_a_malformed_host_is_named(bash, configure):
    configure(network={"allowedDomains": ["https://site.test/"]})
    assert "'https://site.test/' in sandbox.network is not a host" in bash("true").text


def test_a_plain_response_says_that_its_connection_closes(python, configure, server):
    configure(network={"allowedDomains": ["127.0.0.1"]})
    code = f"import urllib.request as r; print(r.urlopen('{server.url}/page').headers.get_all('Connection'))"
    assert python(code).text == "['close']"
