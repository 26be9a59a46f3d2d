"""Where a marketplace or a plugin comes from. What passes these checks cannot become an option of git or npm."""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from agent import UserError
from agent.settings.places import Places, locate
from tools.text import Json

REPOSITORY = r"\w[\w-]*/(?!\.+$)[\w.-]+"
SCP_ADDRESS = r"\w[\w.-]*@(\w[\w.-]*):(\w[^\s]*|[/~][^\s]*)"
"""As in `git@example.com:team/plugins.git`."""
SHAPES = {
    "repo": REPOSITORY,
    "ref": r"\w[\w./@+-]*",
    "sha": r"[0-9a-fA-F]{40}",
    "sha256": r"[0-9a-fA-F]{64}",
    "package": r"(@\w[\w.-]*/)?\w[\w.-]*",
    "version": r"[\w^~<>=*][\w .^~<>=*|+-]*",
    "path": r"[^\0\n]+",
}
NEEDED = {"github": "repo", "git": "url", "git-subdir": "url", "url": "url", "archive": "url", "npm": "package"}
IN_PLACE = ("directory", "file")


class Source(Struct, omit_defaults=True):
    """Claude Code's form. The kind `url` is a JSON file for a marketplace, and a git repository for a plugin."""

    kind: str = msgspec.field(name="source")
    repo: str = ""
    url: str = ""
    path: str = ""
    ref: str = ""
    sha: str = ""
    sha256: str = ""
    package: str = ""
    version: str = ""
    registry: str = ""

    @classmethod
    def read(cls, declared: object) -> Source:
        try:
            source = msgspec.convert(declared, cls)
        except msgspec.ValidationError as error:
            raise UserError(f"The source is not valid: {error}") from None
        if source.kind not in (*NEEDED, *IN_PLACE):
            raise UserError(f"Reins cannot fetch a source of the kind {source.kind!r}.")
        if not getattr(source, needed := NEEDED.get(source.kind, "path")):
            raise UserError(f"A source of the kind {source.kind} needs a `{needed}`.")
        for field, shape in SHAPES.items():
            if (value := getattr(source, field)) and not re.fullmatch(shape, value):
                raise UserError(f"The source's {field} is not valid: {value!r}.")
        if source.kind in ("git-subdir", "url") and re.fullmatch(REPOSITORY, source.url):
            source.url = f"https://github.com/{source.url}.git"
        for address in filter(None, (source.url, source.registry)):
            scheme_and_host(address)
        return source

    @classmethod
    def typed(cls, text: str, places: Places) -> Source:
        """A marketplace, as the user names it."""
        address, _, ref = text.partition("#")
        if "://" in text or re.fullmatch(SCP_ADDRESS, address):
            is_file = address.startswith("http") and address.partition("?")[0].endswith(".json")
            return cls.read({"source": "url" if is_file else "git", "url": address, "ref": ref})
        if os.path.exists(path := os.path.realpath(locate(text, places.launch, places.home))):
            return cls("directory" if os.path.isdir(path) else "file", path=path)
        if found := re.fullmatch(rf"({REPOSITORY})(?:[@#](.+))?", text):
            return cls.read({"source": "github", "repo": found[1], "ref": found[2] or ""})
        raise UserError(f"{text} is no folder, no GitHub owner/repo, and no URL with a scheme such as https://.")

    @property
    def address(self) -> str:
        return f"https://github.com/{self.repo}.git" if self.kind == "github" else self.url

    @property
    def host(self) -> str:
        return scheme_and_host(self.address)[1] if self.address else ""

    @property
    def is_local(self) -> bool:
        return self.kind in IN_PLACE or self.address.startswith("file:")

    @property
    def place(self) -> str:
        """The host and path, spelled the same for every way of reaching them."""
        if not self.address:
            return os.path.realpath(self.path)
        scp = re.fullmatch(SCP_ADDRESS, self.address)
        path = os.path.normpath("/" + (scp[2] if scp else urlsplit(self.address).path).strip("/"))
        host = "github.com" if self.host in ("www.github.com", "ssh.github.com") else self.host
        return host + path.lower().removesuffix(".git")

    def as_json(self) -> Json:
        data: Json = msgspec.to_builtins(self)
        return data

    def __str__(self) -> str:
        if self.kind == "npm":
            return f"npm {self.package} {self.version} {self.registry}".strip()
        at = f"#{pin}" if (pin := self.sha[:12] or self.ref) else ""
        return f"{self.address}{at} {self.path}".strip()


def scheme_and_host(address: str) -> tuple[str, str]:
    """Raises UserError for whatever git could take for an option, or for the name of a program to start."""
    if scp := re.fullmatch(SCP_ADDRESS, address):
        return "ssh", scp[1].lower().rstrip(".")
    refusal = UserError(f"{address!r} is not an https, http, ssh or file URL.")
    if not re.fullmatch(r"(?:(?:https?|ssh)://[\w\[]|file:///)[^\s\\]*", address) or not address.isprintable():
        raise refusal
    try:
        url = urlsplit(address)
    except ValueError:
        raise refusal from None
    if url.password:
        raise UserError("A URL with a password is not stored. Give the password to git's credential helper.")
    if (host := url.hostname or "").startswith("-"):
        raise refusal
    return url.scheme, host.rstrip(".")
