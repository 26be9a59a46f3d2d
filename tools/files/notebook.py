"""A Jupyter notebook as text, of which one cell can be changed while every other byte stays."""

from __future__ import annotations

import base64
import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tools.base import Result, ToolError
from tools.display import Text
from tools.files.images import image_block
from tools.files.text import newline_of
from tools.terminal import render
from tools.text import Json, plural, replace_surrogates, text_block

OUTPUT_CHARACTERS = 10_000
MAX_PICTURES = 20
TEXT_KINDS = ("text/markdown", "text/plain", "text/latex", "text/html")
PICTURE_KINDS = ("image/png", "image/jpeg", "image/gif", "image/webp")


class CellShape(Struct):
    """The fields that we rely on. Cells are kept as plain dicts, so that all others survive."""

    cell_type: str
    source: str | list[str] = ""
    id: str | int | None = None
    outputs: list[Json] | None = None


class Kernel(Struct):
    name: str | None = None
    language: str | None = None


class Metadata(Struct):
    language_info: Kernel | None = None
    kernelspec: Kernel | None = None


class Shape(Struct):
    cells: list[CellShape]
    metadata: Metadata | None = None
    nbformat: int = 4
    nbformat_minor: int = 0


def joined(text: Any) -> str:
    """Notebooks store text as one string, or as a list of lines."""
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


class Notebook:
    def __init__(self, text: str) -> None:
        try:
            document = json.loads(text)
            shape = msgspec.convert(document, Shape, strict=False)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise ToolError(f"This is not a valid version 4 notebook: {error}.") from None
        self.text = text
        self.cells: list[Json] = document["cells"]
        self.has_ids = (shape.nbformat, shape.nbformat_minor) >= (4, 5)
        metadata = shape.metadata or Metadata()
        info, kernel = metadata.language_info or Kernel(), metadata.kernelspec or Kernel()
        self.language = info.name or kernel.language or "python"

    def id_of(self, index: int) -> str:
        return str(self.cells[index].get("id") or f"cell-{index}")

    def index_of(self, cell_id: str) -> int:
        """A cell's own id comes before the `cell-N` that names a position."""
        found = [index for index, cell in enumerate(self.cells) if str(cell.get("id")) == cell_id]
        if len(found) > 1:
            raise ToolError(f"Several cells have the id {cell_id}. Name one: {', '.join(f'cell-{n}' for n in found)}.")
        found = found or [index for index in range(len(self.cells)) if cell_id == f"cell-{index}"]
        if not found:
            known = ", ".join(map(self.id_of, range(len(self.cells))[:50])) or "none"
            raise ToolError(f"No cell has the id {cell_id!r}. The ids are: {known}.")
        return found[0]

    def spliced(self, start: int, stop: int, cell: Json | None) -> str:
        """The notebook's text with `cell`, if any, in place of `cells[start:stop]`."""
        text = self.text
        opening, closing, spans = self._layout()
        indent = re.match(r"\s*\{\r?\n([ \t]*)", text)
        newline = newline_of(text) if indent else ""
        margin = newline + (indent[1] if indent else "")
        lead = text[opening : spans[0][0]] if spans else margin + margin.removeprefix(newline)
        tail = text[spans[-1][1] : closing] if spans else margin
        between = text[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + (lead or " ")
        parts = [text[spans[0][0] : spans[start - 1][1]]] if start else []
        if cell is not None:
            escaped = text.isascii() and re.search(r"(?<!\\)\\u(?!00[01])", text) is not None
            dumped = json.dumps(cell, indent=indent[1] if indent else None, ensure_ascii=escaped)
            parts.append(dumped.replace("\n", lead if "\n" in lead else margin))
        if stop < len(spans):
            parts.append(text[spans[stop][0] : spans[-1][1]])
        return text[:opening] + (lead + between.join(parts) + tail if parts else "") + text[closing:]

    def _layout(self) -> tuple[int, int, list[tuple[int, int]]]:
        """Where the inside of the cell list starts and ends, and where each cell does."""
        text, decode, gap = self.text, json.JSONDecoder().raw_decode, re.compile(r"[^\"\w{}\[\]-]*")

        def skip(at: int) -> int:
            """The text is valid JSON, so only white space, a comma or a colon can come before the next token."""
            return match.end() if (match := gap.match(text, at)) else at

        at, opening = skip(text.index("{") + 1), 0
        while text[at] != "}":
            key, at = decode(text, at)
            if key == "cells":
                opening = skip(at) + 1
            at = skip(decode(text, skip(at))[1])
        at, spans = skip(opening), []
        while text[at] != "]":
            spans.append((at, decode(text, at)[1]))
            at = skip(spans[-1][1])
        return opening, at, spans


def read_notebook(path: Path, notebook: Notebook, offset: int | None, limit: int | None, budget: int) -> Result:
    """Here `offset` and `limit` count cells."""
    total = len(notebook.cells)
    blocks: list[Json] = []
    cells: list[Json] = []
    for index in range(total)[(offset or 1) - 1 :][:limit]:
        cell, cell_id = notebook.cells[index], notebook.id_of(index)
        source = replace_surrogates(joined(cell.get("source")))
        outputs, pictures = _outputs(cell.get("outputs") or [])
        text = f'<cell id="{cell_id}" type="{cell["cell_type"]}">\n{source}\n'
        text = replace_surrogates(text + (f"<output>\n{outputs}\n</output>\n" if outputs else "") + "</cell>")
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
    beyond = f", none from offset {offset}" if total else ""
    content = blocks or f"The notebook has {plural(total, 'cell')}{beyond}."
    return Result(content, data, display=Text(f"Read {len(cells)} of {plural(total, 'cell')}"))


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
