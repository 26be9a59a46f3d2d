"""Unix sockets: a command's own work, and those that the test makes outside do not."""

import os
import socket
from contextlib import chdir
from shlex import quote

import pytest

from tools.sandbox import bubblewrap as backend
from tools.sandbox import supervisor

START = "import os, socket\nnew = lambda kind=socket.SOCK_STREAM: socket.socket(socket.AF_UNIX, kind)\n"


@pytest.fixture
def hosts_socket(project):
    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(project):
            listener.bind("host.sock")
        listener.listen()
        listener.setblocking(False)
        yield listener


def was_reached(listener):
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


@pytest.mark.parametrize(
    "address", ["'own.sock'", "'/dev/shm/own.sock'", "'\\0own'", "f'/proc/self/fd/{os.open(\".\", 0)}/own.sock'"]
)
@pytest.mark.parametrize("kind", ["socket.SOCK_STREAM", "socket.SOCK_SEQPACKET"])
def test_a_command_talks_to_itself(python, address, kind):
    code = f"""{START}
server, client = new({kind}), new({kind})
server.bind({address}); server.listen(); client.connect({address})
server.accept()[0].send(b"heard"); print(client.recv(9).decode())
"""
    assert python(code).text == "heard"


def test_a_later_command_reaches_an_earlier_ones_socket_and_memory(bash, python):
    serve = f"""{START}
open("/dev/shm/kept", "w").write("shared")
server = new(); server.bind("db.sock"); server.listen(); open("up", "w")
server.accept()[0].send(b"rows")
"""
    bash(f"python -c {quote(serve)} > log 2>&1 & until [ -e up ]; do sleep 0.02; done; ln -s $PWD/db.sock link")
    ask = "c = new(); c.connect(os.path.abspath('link')); print(c.recv(9).decode(), open('/dev/shm/kept').read())"
    assert python(START + ask).text == "rows shared"


def test_multiprocessing_works(bash, write):
    code = """
import multiprocessing as mp, tempfile
if __name__ == "__main__":
    tempfile.tempdir = "/dev/shm"
    context = mp.get_context("forkserver")
    with context.Manager() as manager, context.Pool(2) as pool:
        print(sum(manager.list(pool.map(abs, [-1, -2]))))
"""
    write("work.py", text=code)
    assert bash("python work.py").text == "3"


@pytest.mark.parametrize(
    "attempt",
    [
        "new().connect('host.sock')",
        "new().connect(os.path.abspath('host.sock'))",
        "c = new(); c.setblocking(False); c.connect('host.sock')",
        "os.symlink('host.sock', 'link'); new().connect('link')",
        "os.link('host.sock', 'link'); new().connect('link')",
        "s = new(); s.bind('own'); s.listen(); os.rename('host.sock', 'own'); new().connect('own')",
        "new().connect(f'/proc/self/fd/{os.open(\"host.sock\", os.O_PATH)}')",
        "new(socket.SOCK_DGRAM)",
        "new(socket.SOCK_RAW)",
        "socket.socketpair(type=socket.SOCK_DGRAM)",
    ],
)
def test_the_hosts_socket_is_out_of_reach(python, hosts_socket, attempt):
    said = python(START + attempt).text
    assert "PermissionError" in said and "allowAllUnixSockets" in said and not was_reached(hosts_socket)


def test_the_hosts_abstract_socket_is_not_there(python):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        assert "ConnectionRefusedError" in python(f"{START}new().connect({listener.getsockname()!r})").text


def test_a_stale_socket_file_says_so(python, hosts_socket):
    hosts_socket.close()
    assert "ConnectionRefusedError" in python(f"{START}new().connect('host.sock')").text
    assert "FileNotFoundError" in python(f"{START}new().connect('missing')").text


def test_the_setting_opens_every_socket(python, configure, hosts_socket):
    configure(network={"allowAllUnixSockets": True})
    assert not python(f"{START}new().connect('host.sock')").is_error and was_reached(hosts_socket)


def test_a_connection_that_blocks_holds_up_no_other(python):
    code = f"""{START}
import threading, time
full, free = new(), new()
full.bind("full"); full.listen(0); free.bind("free"); free.listen()
new().connect("full")
stuck = threading.Thread(target=new().connect, args=["full"]); stuck.start(); time.sleep(0.1)
new().connect("free"); print(stuck.is_alive())
full.accept(); stuck.join()
"""
    assert python(code).text == "True"


def test_many_sockets_leave_no_descriptors_behind(python):
    churn = "for _ in range(300):\n s = new(); s.bind('s'); s.listen(); new().connect('s'); os.unlink('s')"
    python("pass")
    before = len(os.listdir("/proc/self/fd"))
    assert not python(START + churn).is_error
    assert len(os.listdir("/proc/self/fd")) < before + 5


@pytest.mark.parametrize("lack", [(backend, "HAS_CTYPES", False), (supervisor, "PIDFD_GETFD", 9999)])
def test_where_calls_cannot_be_supervised_every_unix_socket_is_refused(python, monkeypatch, hosts_socket, lack):
    monkeypatch.setattr(*lack)
    assert "PermissionError" in python(f"{START}new()").text
    tcp = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()); socket.socketpair()"
    assert not python(START + tcp).is_error
