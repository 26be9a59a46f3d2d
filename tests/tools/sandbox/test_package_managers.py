"""Real package managers download through the proxy, from a registry on loopback."""

import hashlib
import io
import json
import os
import pwd
import shutil
import socket
import sys
import tarfile
import zipfile

import pytest
import trustme

from tests.support.fake_api import FakeApi
from tests.support.replies import Response

RUSTUP_HOME = f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup"
"""Where rustup keeps the compiler. It is only read."""


@pytest.fixture
def registry(configure, workspace, home, monkeypatch):
    """It has a name, since Go would not use a proxy for `localhost`."""
    loopback = lambda host, port, *_, **__: [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]  # noqa: E731
    monkeypatch.setattr(socket, "getaddrinfo", loopback)
    configure(network={"allowedDomains": ["api.test"]})
    (ca := trustme.CA()).cert_pem.write_to_path(str(home / "ca.pem"))
    workspace.env |= dict.fromkeys(("SSL_CERT_FILE", "CARGO_HTTP_CAINFO"), str(home / "ca.pem"))
    with FakeApi(ca) as server:
        server.url = f"https://api.test:{server.port}"
        yield server


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def serve(registry, files):
    registry.route(
        "GET", "(/.*)", lambda _, path: Response(files[path]) if path in files else Response(b"", status=404)
    )


@pytest.mark.skipif(not shutil.which("cargo"), reason="Cargo is not installed")
def test_cargo_downloads_into_a_cache_of_its_own(registry, bash, workspace, write, home):
    sources = {"Cargo.toml": b'[package]\nname = "greet"\nversion = "1.0.0"\n', "src/lib.rs": b"pub const N: u8 = 42;"}
    with tarfile.open(fileobj=(crate := io.BytesIO()), mode="w:gz") as archive:
        for name, content in sources.items():
            (entry := tarfile.TarInfo(f"greet-1.0.0/{name}")).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    digest = hashlib.sha256(crate.getvalue()).hexdigest()
    version = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    index = {"/config.json": {"dl": f"{registry.url}/crates"}, "/gr/ee/greet": version}
    files = {path: json.dumps(content).encode() for path, content in index.items()}
    serve(registry, files | {"/crates/greet/1.0.0/download": crate.getvalue()})
    mirror = f'[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+{registry.url}/"\n'
    write("../home/.cargo/config.toml", text=mirror)
    write("main.rs", text='fn main() { println!("{}", greet::N); }')
    workspace.env["RUSTUP_HOME"] = RUSTUP_HOME
    result = bash(
        "cargo new -q app && cd app && cp ../main.rs src && echo 'greet = \"1\"' >> Cargo.toml && cargo run -q"
    )
    assert result.text == "42" and os.listdir(home / ".cargo") == ["config.toml"]
    assert bash("cargo clean -q && cargo run -q --offline && git status -s Cargo.toml").text == "42\n?? Cargo.toml"


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_go_downloads_into_a_cache_of_its_own(registry, bash, workspace, write, home):
    module = b"module site.test/greet\n"
    files = {"list": b"v1.0.0", "v1.0.0.info": b'{"Version": "v1.0.0"}', "v1.0.0.mod": module}
    sources = {"go.mod": module, "greet.go": "package greet\nconst N = 42\n"}
    files["v1.0.0.zip"] = zipped({f"site.test/greet@v1.0.0/{name}": content for name, content in sources.items()})
    serve(registry, {f"/site.test/greet/@v/{name}": content for name, content in files.items()})
    workspace.env |= {"GOPROXY": registry.url, "GOSUMDB": "off"}
    write("main.go", text='package main\nimport "site.test/greet"\nfunc main() { println(greet.N) }\n')
    result = bash("go mod init app && go mod tidy && go run .")
    assert result.text.endswith("\n42") and "sandbox" not in result.text and not (home / "go").exists()
    assert bash("GOPROXY=off go run .").text == "42"


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_uv_runs_a_tool_that_is_not_installed(registry, bash):
    files = {
        "greet.py": "def main(): print(42)",
        "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
        "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.dist-info/RECORD": "",
    }
    serve(registry, {"/greet-1-py3-none-any.whl": zipped(files)})
    wheel = f"{registry.url}/greet-1-py3-none-any.whl"
    assert bash(f"uv tool run -q --no-index --python {sys.executable} --from {wheel} greet").text == "42"
