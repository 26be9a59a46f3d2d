"""The NotebookEdit tool."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tools.base import ToolError
from tools.files.change import ChangeTool, Revision, stored_text
from tools.files.diff import hunks_between
from tools.files.disk import missing
from tools.files.notebook import Notebook, joined
from tools.text import Json


class NotebookEditInput(Struct):
    notebook_path: str
    new_source: str | None = None
    cell_id: str | None = None
    cell_type: Literal["code", "markdown"] | None = None
    edit_mode: Literal["replace", "insert", "delete"] = "replace"


class NotebookEdit(ChangeTool[NotebookEditInput]):
    name = "NotebookEdit"
    description = (
        "Change one cell of a Jupyter notebook that you have read; cell_id is the id that Read shows. "
        "replace sets the cell's source to new_source. insert adds a cell after cell_id, or first without it, "
        "and needs cell_type. delete removes the cell."
    )
    input = NotebookEditInput
    path_field = "notebook_path"

    def parse(self, raw: Json) -> NotebookEditInput:
        args = super().parse(raw)
        if args.edit_mode != "delete" and args.new_source is None:
            raise ToolError(f"To {args.edit_mode} a cell, give new_source.")
        if args.edit_mode != "insert" and not args.cell_id:
            raise ToolError(f"To {args.edit_mode} a cell, give its cell_id.")
        if args.edit_mode == "insert" and not args.cell_type:
            raise ToolError("To insert a cell, give its cell_type: code or markdown.")
        return args

    def revise(self, args: NotebookEditInput, path: Path, before: str | None) -> Revision:
        if before is None:
            raise missing(path, self.workspace.cwd)
        notebook = Notebook(before)
        index = notebook.index_of(args.cell_id) if args.cell_id else -1
        source = "" if args.edit_mode == "delete" else args.new_source or ""
        if args.edit_mode == "insert":
            index += 1
            cell: Json = {"id": os.urandom(4).hex()} if notebook.has_ids else {}
            cell_id = cell.get("id", f"cell-{index}")
        else:
            cell, cell_id = notebook.cells[index], notebook.id_of(index)
        revised = None if args.edit_mode == "delete" else _revised(cell, source, args.cell_type or cell["cell_type"])
        after = notebook.spliced(index, index + (args.edit_mode != "insert"), revised)
        data = {
            "new_source": source,
            "cell_id": cell_id,
            "cell_type": (revised or cell)["cell_type"],
            "language": notebook.language,
            "edit_mode": args.edit_mode,
            "notebook_path": str(path),
            "original_file": stored_text(before),
            "updated_file": stored_text(after),
        }
        verb = {"replace": "Replaced the source of", "insert": "Inserted", "delete": "Deleted"}[args.edit_mode]
        message = f"{verb} cell {cell_id} in {path}."
        if revised and revised.get("outputs"):
            message += " Its outputs are still those of the old source."
        if args.edit_mode != "replace" and not all(each.get("id") for each in notebook.cells):
            message += " The cell-N ids after it have shifted by one."
        return Revision(after, message, data, hunks_between(joined(cell.get("source")), source))


def _revised(cell: Json, source: str, cell_type: str) -> Json:
    """The cell with a new source, and with just the fields that its type may have."""
    lines = source if isinstance(cell.get("source"), str) else re.findall(r"[^\n]*\n|[^\n]+", source)
    revised = cell | {"cell_type": cell_type, "source": lines}
    if cell_type == cell.get("cell_type"):
        return revised
    needed: Json = {"execution_count": None, "outputs": []} if cell_type == "code" else {}
    foreign = ("attachments",) if cell_type == "code" else ("execution_count", "outputs")
    revised = {"metadata": {}, **needed, **revised}
    return {key: revised[key] for key in sorted(revised) if key not in foreign}
