"""The Write tool."""

from pathlib import Path

from msgspec import Struct

from tools.base import ToolError
from tools.files.change import ChangeTool, Revision, stored_patch, stored_text
from tools.files.diff import hunks_between
from tools.files.text import newline_of, with_newline
from tools.text import replace_surrogates


class WriteInput(Struct):
    file_path: str
    content: str


class Write(ChangeTool[WriteInput]):
    name = "Write"
    description = (
        "Create a file, with any missing folders, or replace all of an existing file, which you must have read. "
        "To change part of a file, use Edit."
    )
    input = WriteInput

    def target(self, args: WriteInput) -> Path:
        return self.workspace.path(args.file_path)

    def revise(self, args: WriteInput, path: Path, before: str | None) -> Revision:
        after = args.content
        message = f"Created {path}." if before is None else f"Replaced the content of {path}."
        if before and "\ufffd" in after and replace_surrogates(before) != before:
            raise ToolError(
                f"{path} has bytes that are not UTF-8, which Read shows as \ufffd. Writing that sign back would "
                "destroy them. Use Edit, which keeps them, or convert the file first."
            )
        if before and "\r\n" not in after and newline_of(before) == "\r\n":
            after = with_newline(after, "\r\n")
            message += " Its CRLF line endings were kept."
        hunks = hunks_between(before or "", after)
        data = {
            "type": "create" if before is None else "update",
            "filePath": str(path),
            "content": stored_text(args.content),
            "structuredPatch": [] if before is None else stored_patch(hunks),
            "originalFile": stored_text(before),
            "userModified": False,
        }
        return Revision(after, message, data, hunks)
