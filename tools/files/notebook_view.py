"""A notebook for the model: every cell with its id and its outputs."""

from __future__ import annotations

import base64
from pathlib import Path

from tools.base import Json, Result, ToolError, text_block
from tools.display import Text
from tools.files.images import image_block
from tools.files.notebook import Notebook, joined
from tools.terminal import render
from tools.text import mend

OUTPUT_CHARACTERS = 10_000
MAX_PICTURES = 20
TEXT_KINDS = ("text/markdown", "text/plain", "text/latex", "text/html")
PICTURE_KINDS = ("image/png", "image/jpeg", "image/gif", "image/webp")


def read_notebook(path: Path, notebook: Notebook, offset: int | None, limit: int | None, budget: int) -> Result:
    """Here `offset` and `limit` count cells."""
    total = len(notebook.cells)
    blocks: list[Json] = []
    cells: list[Json] = []
    for index in range(total)[(offset or 1) - 1 :][:limit]:
        cell, cell_id = notebook.cells[index], notebook.id_of(index)
        source = mend(joined(cell.get("source")))
        outputs, pictures = _outputs(cell.get("outputs") or [])
        text = f'<cell id="{cell_id}" type="{cell["cell_type"]}">\n{source}\n'
        text = mend(text + (f"<output>\n{outputs}\n</output>\n" if outputs else "") + "</cell>")
        size = len(text.encode())
        if cells and (size > budget or len(blocks) - len(cells) + len(pictures) > MAX_PICTURES):
            blocks.append(
                text_block(f"[PARTIAL view: up to cell {index} of {total}. Read on with offset {index + 1}.]")
            )
            break
        if size > budget:
            source = source[:budget]
            text = text.encode()[:budget].decode(errors="ignore") + "\n[PARTIAL view: the cell is cut.]"
        budget -= size
        blocks += [text_block(text), *map(_picture, pictures[:MAX_PICTURES])]
        if len(pictures) > MAX_PICTURES:
            blocks.append(text_block(f"[{len(pictures) - MAX_PICTURES} more pictures are left out.]"))
        cells.append({"cell_id": cell_id, "cellType": cell["cell_type"], "source": source})
        if cell["cell_type"] == "code":
            cells[-1] |= {"language": notebook.language, "execution_count": cell.get("execution_count")}
    data = {"type": "notebook", "file": {"filePath": str(path), "cells": cells}}
    content = blocks or f"The notebook has {total} cells" + (f", none from offset {offset}." if total else ".")
    return Result(content, data, display=Text(f"Read {len(cells)} of {total} cells"))


def _outputs(outputs: list[Json]) -> tuple[str, list[str]]:
    """A cell's outputs as text, and its pictures in base64."""
    texts, pictures = [], []
    for output in outputs:
        data = output["data"] if isinstance(output.get("data"), dict) else {}
        pictures += [joined(data[kind]) for kind in PICTURE_KINDS if kind in data][:1]
        if output.get("output_type") == "error":
            trace = output.get("traceback")
            texts.append(f"{output.get('ename')}: {output.get('evalue')}")
            texts += map(str, trace) if isinstance(trace, list) else []
        elif data:
            texts.append(next((joined(data[kind]) for kind in TEXT_KINDS if kind in data), f"[{', '.join(data)}]"))
        else:
            texts.append(joined(output.get("text")))
    text = render("\n".join(text.rstrip("\n") for text in texts))
    if (extra := len(text) - OUTPUT_CHARACTERS) > 0:
        half = OUTPUT_CHARACTERS // 2
        text = f"{text[:half]}\n[{extra:,} characters of output are left out]\n{text[-half:]}"
    return text, pictures


def _picture(encoded: str) -> Json:
    try:
        return image_block(base64.b64decode(encoded))
    except (ToolError, ValueError) as error:
        return text_block(f"[A picture is left out. {error}]")
