"""The macOS back end. Its profile is checked everywhere, and the tests marked `on_a_mac` run the real thing."""

import os
import random
import re
import socket
import sys
from shlex import quote

import msgspec
import pytest

from permissions import parse_rule
from tools.sandbox import seatbelt, session
from tools.sandbox.mounts import Mounts
from tools.sandbox.settings import Network, SandboxSettings
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE
from tools.shell.bash import Bash

on_a_mac = pytest.mark.skipif(sys.platform != "darwin", reason="it needs sandbox-exec")


def profile_of(mounts, **network):
    *pairs, flag, text = seatbelt.arguments(mounts, Network(**network), "/session/tmp", 4321)
    assert flag == "-p" and set(pairs[::2]) <= {"-D"}
    return text, dict(pair.split("=", 1) for pair in pairs[1::2])


def allows(profile, operation, path):
    """The verdict of the last rule about a path that matches."""
    text, paths = profile
    verdict = operation == "file-read-data"
    for action, operations, kind, name in re.findall(r'(?m)^\((\w+) ([^(]+) \((\w+) \(param "(\w+)"\)\)\)$', text):
        covers = path == paths[name] or (kind == "subpath" and path.startswith(f"{paths[name]}/"))
        if covers and operation in operations.split():
            verdict = action == "allow"
    return verdict


def test_the_profile_gives_each_path_the_level_of_its_mounts(project):
    folders = [f"{project}/{a}/{b}/{c}" for a in "ab" for b in ("c", "cc") for c in "de"]
    for folder in folders:
        os.makedirs(folder)
    paths = sorted({*folders, *map(os.path.dirname, folders), f"{project}/a", f"{project}/b"})
    chance = random.Random(1)
    for _ in range(50):
        mounts = Mounts([str(project)], {})
        for path in chance.sample(paths, 5):
            mounts.set(path, chance.choice([WRITABLE, READ_ONLY, HIDDEN]))
        profile = profile_of(mounts)
        for path in (*paths, "/etc"):
            assert allows(profile, "file-write*", f"{path}/x") == (mounts.level_of(path) == WRITABLE)
            assert allows(profile, "file-read-data", f"{path}/x") == (mounts.level_of(path) != HIDDEN)


@pytest.mark.parametrize("name", ['a") (allow default) ("', "back\\slash", "new\nline", "a=b; #|", "日本語 x", "-p"])
def test_no_name_becomes_part_of_the_profile(project, name):
    def made_with(folder):
        (project / folder).mkdir()
        mounts = Mounts([str(project)], {})
        mounts.restrict(str(project / folder), HIDDEN)
        return profile_of(mounts)

    text, paths = made_with(name)
    assert text == made_with("plain")[0] and str(project / name) in paths.values()
    assert text.count("(") == text.count(")") and set(re.findall(r'param "(\w+)"', text)) == set(paths)


def test_a_guarded_file_cannot_be_made_or_carried_away(project, write):
    write("config/key")
    mounts = Mounts([str(project)], {})
    mounts.restrict(f"{project}/config/key", HIDDEN)
    mounts.restrict(f"{project}/missing", READ_ONLY)
    text, paths = profile = profile_of(mounts)
    name = next(name for name, path in paths.items() if path == f"{project}/config")
    assert f'(deny file-write-unlink (literal (param "{name}")))' in text
    assert not allows(profile, "file-write*", f"{project}/missing")


def test_only_the_proxy_and_the_sessions_sockets_can_be_reached(project):
    def outbound(**network):
        return re.findall(r"\(allow network-outbound (.*)\)", profile_of(Mounts([], {}), **network)[0])

    assert seatbelt.BASE.startswith("(version 1)\n(deny default)\n")
    assert outbound() == ['(remote ip "localhost:4321")', '(remote unix-socket (subpath (param "P0")))']
    wide = outbound(allow_local_binding=True, allow_all_unix_sockets=True)
    assert wide == ['(remote ip "localhost:*")', "(remote unix-socket)"]


def test_listeners_are_read_from_lsof():
    listing = "p12\nf3\nn127.0.0.1:80\nf4\nn[::1]:80\np345\nf9\nn*:80\n"
    assert list(seatbelt._listeners(listing)) == [(12, "127.0.0.1"), (12, "::1"), (345, "localhost")]


@pytest.mark.parametrize(
    ("script", "reasons"),
    [
        ('until [ "$1" = -- ]; do shift; done; shift; exec "$@"', ["write outside", "hidden file", "a port", "Unix"]),
        ("echo unbound variable >&2; exit 65", ["unbound variable"]),
        ("exit 0", ["could not write"]),
    ],
)
def test_a_sandbox_that_does_not_prove_itself_approves_nothing(workspace, runner, monkeypatch, home, script, reasons):
    (home / "stand-in").write_text(f"#!/bin/sh\n{script}\n")
    (home / "stand-in").chmod(0o755)
    monkeypatch.setattr(session, "SYSTEM", "darwin")
    monkeypatch.setattr(seatbelt, "PROGRAM", str(home / "stand-in"))
    workspace.sandbox_settings = lambda: SandboxSettings(enabled=True)
    access = runner.run(workspace.shell.access({}, "touch x"))
    assert not access.sandboxed and all(reason in access.must_ask for reason in reasons)


@pytest.fixture
def mac(workspace, use):
    def run(command, **network):
        settings = {"enabled": True, "failIfUnavailable": True, "network": network}
        workspace.sandbox_settings = lambda: msgspec.convert(settings, SandboxSettings)
        return use(Bash, command=command)

    workspace.policy.set_rules([parse_rule("Read(**/*.key)", "deny")])
    return run


def fetch(url):
    return f"python -c \"import urllib.request as r; print(r.urlopen('{url}').read().decode())\""


@on_a_mac
def test_files_on_a_mac(mac, write, project, home):
    write('odd "dir"/a.key', ".vscode/tasks.json")
    (home / ".netrc").write_text("sample-secret")
    assert mac("echo made > new && echo x > $TMPDIR/x && cat new 2> /dev/null").text == "made"
    attempts = ["cat odd*/a.key", "cat odd*/A.KEY", "cat ~/.netrc", "ln odd*/a.key b", "cp -c odd*/a.key b"]
    for attempt in (*attempts, "mv odd* moved", "touch ~/x", "echo x > .vscode/tasks.json", "mv .vscode v"):
        result = mac(attempt)
        assert result.is_error and "sample-secret" not in result.text, attempt


@on_a_mac
def test_git_on_a_mac(mac, write):
    write("a")
    assert not mac("git init -q && git add a && git -c user.name=a -c user.email=a@b.test commit -qm a").is_error


@on_a_mac
def test_the_network_on_a_mac(mac, api, write):
    direct = f"python -c \"import socket; socket.create_connection(('127.0.0.1', {api.port}))\""
    assert "blocked a connection" in mac(fetch(api.url)).text and mac(direct).is_error and not api.traffic
    assert not mac(direct, allowLocalBinding=True).is_error
    write("page", text="from inside")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    mac(f"python -u -m http.server -b 127.0.0.1 {port} > log 2>&1 & until grep -q Serving log; do sleep 0.1; done")
    assert mac(fetch(f"http://127.0.0.1:{port}/page")).text == "from inside"
    socket.create_connection(("127.0.0.1", port)).close()


@on_a_mac
def test_a_socket_of_its_own_on_a_mac(mac):
    code = "from socket import *; s = socket(AF_UNIX); s.bind('s'); s.listen(); socket(AF_UNIX).connect('s')"
    assert not mac(f"cd $TMPDIR && python -c {quote(code)}").is_error
