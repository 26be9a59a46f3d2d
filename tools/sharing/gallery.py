"""The published pages, in the state folder. Each has a link that stays the same through its updates."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from tools.base import Result, ToolError
from tools.display import Item, Listing
from tools.files.atomic import write_file
from tools.sharing.page import HTML, MARKDOWN, Page
from tools.text import mend
from tools.threads import in_thread
from tools.workspace import Workspace


class Published(Struct):
    url: str
    path: str
    """Of the source."""
    title: str
    version: int
    description: str = ""
    label: str = ""

    @property
    def item(self) -> Item:
        return Item(self.title, detail=self.url)


class Gallery:
    def __init__(self, workspace: Workspace, folder: Path) -> None:
        self._workspace, self._folder = workspace, folder

    def page_for(self, source: Path) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(source.resolve())).hexdigest()[:12]}.html"

    def page_at(self, url: str) -> Path:
        if not (page := next((page for page in self.pages() if url in (page.as_uri(), str(page))), None)):
            raise ToolError(f"{url} is not a published page. Use the action list to see them.")
        return page

    def pages(self) -> list[Path]:
        """Newest first."""
        return sorted(self._folder.glob("*.html"), key=os.path.getmtime, reverse=True)

    def about(self, page: Path) -> Published:
        try:
            return msgspec.json.decode(page.with_suffix(".json").read_bytes(), type=Published)
        except (OSError, ValueError):
            return Published(page.as_uri(), "", page.stem, 0)

    async def publish(
        self, source: Path, page: Path, title: str = "", icon: str = "", description: str = "", label: str = ""
    ) -> Result:
        check_source(source)
        made = await in_thread(Page, source, title, icon, self._may_read)
        version = self.about(page).version + 1
        about = Published(page.as_uri(), mend(str(source)), made.title, version, mend(description), mend(label))
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(page, made.text.encode(), 0o600)
        write_file(page.with_suffix(".json"), msgspec.json.encode(about), 0o600)
        text = (
            f"Published version {version} at {about.url}\nThe link works on this machine. To share it, send the file."
        )
        if made.left_out:
            names = ", ".join(address[:200] for address in list(dict.fromkeys(made.left_out))[:20])
            text += f"\nThese will not load, being remote, missing or not free to read: {names}"
        return Result(text, msgspec.to_builtins(about), display=Listing([about.item], is_answer=True))

    def remove(self, page: Path) -> None:
        for path in (page, page.with_suffix(".json")):
            path.unlink(missing_ok=True)

    def _may_read(self, path: Path) -> bool:
        return self._workspace.policy.decide("Read", {"file_path": str(path)}).decision == "allow"


def check_source(source: Path) -> None:
    if source.suffix.lower() not in MARKDOWN + HTML:
        raise ToolError("Only an .html or .md file can be published.")
    if not source.is_file():
        raise ToolError(f"There is no file {source}. Write it first.")
