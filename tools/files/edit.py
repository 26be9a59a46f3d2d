"""The Edit tool."""

from pathlib import Path

from msgspec import Struct

from tools.base import ToolError
from tools.files.change import ChangeTool, Revision, stored_patch, stored_text
from tools.files.diff import hunks_between
from tools.files.disk import missing
from tools.files.replace import replace


class EditInput(Struct):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(ChangeTool[EditInput]):
    name = "Edit"
    description = (
        "Replace old_string with new_string in a file that you have read. old_string must match exactly, "
        "indentation included, without Read's line numbers. It must occur once: add nearby lines to make it "
        "unique, or set replace_all to change every occurrence. Encoding and line endings are kept for you."
    )
    input = EditInput
    call_holds_old_text = True

    def revise(self, args: EditInput, path: Path, before: str | None) -> Revision:
        if args.old_string == args.new_string:
            raise ToolError("old_string and new_string are the same, so there is nothing to change.")
        if not args.old_string:
            if before:
                raise ToolError(f"An empty old_string only makes a new file, and {path} has content.")
            after, count = args.new_string, 1
        elif before is None:
            raise missing(path, self.workspace.cwd)
        else:
            after, count = replace(before, args.old_string, args.new_string, args.replace_all)
        hunks = hunks_between(before or "", after)
        data = {
            "filePath": str(path),
            "oldString": args.old_string,
            "newString": args.new_string,
            "originalFile": stored_text(before),
            "structuredPatch": stored_patch(hunks),
            "userModified": False,
            "replaceAll": args.replace_all,
        }
        places = f" in {count} places" if count > 1 else ""
        return Revision(after, f"{'Created' if before is None else 'Edited'} {path}{places}.", data, hunks)
