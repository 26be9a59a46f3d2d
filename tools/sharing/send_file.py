"""SendUserFile: hands files to the user as links."""

from __future__ import annotations

import mimetypes
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tools.base import Call, Result, ToolError
from tools.display import Item, Listing
from tools.text import Json
from tools.tool import Tool


class Delivery(Struct, omit_defaults=True):
    files: Annotated[list[str], Meta(min_length=1, max_length=50)]
    caption: str = ""
    status: str = "normal"
    display: Annotated[Literal["render", "attach"] | None, Meta(description="A hint for a program's own UI")] = None


class SendUserFile(Tool[Delivery]):
    name = "SendUserFile"
    description = (
        "Hand finished files to the user, such as a report or a screenshot. The terminal shows a link to each under "
        "the caption, and a program that drives Reins gets them as attachments. Nothing is uploaded or copied."
    )
    input = Delivery
    read_only = True

    def label(self, args: Delivery) -> str:
        return ", ".join(Path(name).name for name in args.files)

    async def run(self, args: Delivery, call: Call) -> Result:
        paths = list(dict.fromkeys(self.workspace.path(name).resolve() for name in args.files))
        if missing := [str(path) for path in paths if not path.is_file()]:
            raise ToolError(f"Nothing was sent. Not a file: {', '.join(missing)}")
        data = {"attachments": [_attachment(path) for path in paths], "caption": args.caption, "display": args.display}
        links = "\n".join(path.as_uri() for path in paths)
        shown = Listing([Item(args.caption or self.label(args), detail=links)], is_answer=True)
        return Result(f"The user has a link to {self.label(args)}.", data, display=shown)


def _attachment(path: Path) -> Json:
    kind = media_type(path)
    return {"path": str(path), "size": path.stat().st_size, "isImage": kind.startswith("image/"), "media_type": kind}


def media_type(path: Path) -> str:
    kind, packing = mimetypes.guess_type(f"file{path.suffix.lower()}")
    return kind if kind and not packing else "application/octet-stream"
