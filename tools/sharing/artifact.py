"""Artifact and ShareOnboardingGuide, which both publish a file as a page."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tools.base import Access, Call, Result, ToolError
from tools.concurrency import in_thread
from tools.display import Display, Item, Listing, Text
from tools.files.atomic import write_file
from tools.sharing.page import HTML, MARKDOWN, Page
from tools.text import replace_surrogates
from tools.tool import Input, Tool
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
        about = Published(
            page.as_uri(),
            replace_surrogates(str(source)),
            made.title,
            version,
            replace_surrogates(description),
            replace_surrogates(label),
        )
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


class _GalleryTool(Tool[Input]):
    def __init__(self, workspace: Workspace, folder: Path) -> None:
        super().__init__(workspace)
        self._gallery = Gallery(workspace, folder)

    def _plan(self, source: Path, page: Path) -> Text:
        check_source(source)
        verb = "Update" if page.exists() else "Make"
        return Text(f"{verb} the page {page} from {self.workspace.shown(source)}. Nothing leaves this machine.")


class Publication(Struct, omit_defaults=True):
    action: Literal["publish", "list", "read"] = "publish"
    file_path: Annotated[str, Meta(description="An .html or .md file")] = ""
    url: Annotated[str, Meta(description="The page to read, or to update from another file")] = ""
    title: str = ""
    description: str = ""
    label: Annotated[str, Meta(description="A name for this version")] = ""
    favicon: Annotated[str, Meta(max_length=16, description="An emoji")] = ""
    limit: Annotated[int, Meta(ge=1, description="For list")] = 25


class Artifact(_GalleryTool[Publication]):
    name = "Artifact"
    description = (
        "Publish an HTML or Markdown file as a self-contained page in Reins's state folder, and give the user its "
        "file:// link. Nothing is uploaded. Publishing the same file again updates the page in place. Local images, "
        "scripts, fonts and stylesheets are embedded; the page can load nothing from the network."
    )
    input = Publication

    def label(self, args: Publication) -> str:
        return self.workspace.shown(args.file_path) if args.action == "publish" else f"{args.action} {args.url}".strip()

    def is_read_only(self, args: Publication) -> bool:
        return args.action != "publish"

    async def access(self, args: Publication) -> Access:
        given = msgspec.to_builtins(args) | {"action": args.action}
        if args.action == "read":  # A page is a copy of its source, so the rules on that file hold.
            given["file_path"] = self._gallery.about(self._gallery.page_at(args.url)).path
        return Access(given, needs_no_approval=args.action == "list")

    async def preview(self, args: Publication) -> Display | None:
        return self._plan(*self._ends(args)) if args.action == "publish" else None

    async def run(self, args: Publication, call: Call) -> Result:
        gallery = self._gallery
        if args.action == "publish":
            return await gallery.publish(*self._ends(args), args.title, args.favicon, args.description, args.label)
        if args.action == "read":
            page = gallery.page_at(args.url)
            text = re.sub(r";base64,[A-Za-z0-9+/=]{200,}", ";base64,…", page.read_text("utf-8", "replace"))
            return Result(text, msgspec.to_builtins(gallery.about(page)))
        found = [gallery.about(page) for page in gallery.pages()[: args.limit]]
        text = "\n".join(f"{one.url} {one.title} (version {one.version}, from {one.path})" for one in found)
        data = {"artifacts": msgspec.to_builtins(found)}
        return Result(text or "Nothing is published.", data, display=Listing([one.item for one in found]))

    def _ends(self, args: Publication) -> tuple[Path, Path]:
        if not args.file_path:
            raise ToolError("Give the file_path to publish.")
        source = self.workspace.path(args.file_path)
        return source, self._gallery.page_at(args.url) if args.url else self._gallery.page_for(source)


class Guide(Struct):
    mode: Annotated[
        Literal["check", "create", "update", "delete"], Meta(description="All but delete make or update the page")
    ] = "check"


class ShareOnboardingGuide(_GalleryTool[Guide]):
    name = "ShareOnboardingGuide"
    description = (
        "Turn the project's ONBOARDING.md into a self-contained HTML page in Reins's state folder, and give its "
        "file:// link. A project has one such page, updated in place. Nothing is uploaded: the user sends the file on."
    )
    input = Guide

    @property
    def _source(self) -> Path:
        return self.workspace.root / "ONBOARDING.md"

    def label(self, args: Guide) -> str:
        return "delete" if args.mode == "delete" else self._source.name

    async def access(self, args: Guide) -> Access:
        access = await super().access(args)
        if args.mode != "delete":  # No field names the file, so the rules would not see it.
            verdict = self.workspace.policy.decide("Read", {"file_path": str(self._source)})
            if verdict.decision == "deny":
                raise ToolError(f"ONBOARDING.md may not be read: {verdict.reason}")
            access.must_ask = verdict.reason if verdict.decision == "ask" else ""
        return access

    async def preview(self, args: Guide) -> Display:
        page = self._gallery.page_for(self._source)
        return Text(f"Delete the page {page}") if args.mode == "delete" else self._plan(self._source, page)

    async def run(self, args: Guide, call: Call) -> Result:
        page = self._gallery.page_for(self._source)
        if args.mode != "delete":
            return await self._gallery.publish(self._source, page)
        if not page.exists():
            raise ToolError("This project has no published guide.")
        self._gallery.remove(page)
        return Result("The page is deleted. ONBOARDING.md is as it was.", {"url": page.as_uri(), "deleted": True})
