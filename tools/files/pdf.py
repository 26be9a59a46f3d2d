"""A PDF for the model: the text of each page, and a picture of every page that has more than text."""

from __future__ import annotations

import asyncio
import re
import threading
from contextlib import closing
from pathlib import Path

import pypdfium2  # type: ignore[import-untyped]

from tools.base import Result, ToolError
from tools.display import Text
from tools.files.images import fit_picture
from tools.text import Json, plural, replace_surrogates, text_block

WHOLE_PAGES = 10
RANGE_PAGES = 20
PICTURE_SIDE = 1400

_pdfium = threading.Lock()  # The library is not thread-safe, even across documents.


async def read_pdf(path: Path, data: bytes, pages: str | None, budget: int) -> Result:
    stop = threading.Event()
    try:
        blocks, count, total = await asyncio.to_thread(_read, path, data, pages, budget, stop)
    finally:
        stop.set()
    file = {"filePath": str(path), "originalSize": len(data), "count": count, "totalPages": total}
    display = Text(f"Read {count} of {plural(total, 'page')}")
    return Result(blocks, {"type": "parts" if pages else "pdf", "file": file}, display=display)


def _read(
    path: Path, data: bytes, pages: str | None, budget: int, stop: threading.Event
) -> tuple[list[Json], int, int]:
    blocks: list[Json] = []
    count = 0
    try:
        with _pdfium, closing(pypdfium2.PdfDocument(data)) as document:
            document.init_forms()
            for number in (numbers := page_numbers(pages, len(document))):
                if stop.is_set():
                    break
                with closing(document[number - 1]) as page:
                    text = replace_surrogates(page.get_textpage().get_text_range()).replace("\r\n", "\n").strip()
                    size = len(text.encode())
                    if size > budget and count:
                        rest = f"{number}-{numbers[-1]}"
                        blocks.append(text_block(f'[PARTIAL view: read on with pages "{rest}".]'))
                        break
                    if size > budget:
                        text = text.encode()[:budget].decode(errors="ignore") + "\n[PARTIAL view: the page is cut.]"
                    blocks.append(text_block(f"Page {number} of {len(document)}\n{text}"))
                    if not text or _has_graphics(page):
                        blocks.append(_picture(page))
                    budget, count = budget - size, count + 1
            return blocks, count, len(document)
    except pypdfium2.PdfiumError as error:
        raise ToolError(f"{path} cannot be opened as a PDF: {error}") from None


def page_numbers(pages: str | None, total: int) -> range:
    if not pages:
        if total > WHOLE_PAGES:
            raise ToolError(f'The PDF has {total} pages. Give pages, such as "1-5", at most {RANGE_PAGES} at a time.')
        return range(1, total + 1)
    if not (match := re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", "".join(pages.split()))):
        raise ToolError(f'pages must be one page or one range, such as "3" or "1-5", not {pages!r}.')
    first = int(match[1])
    last = min(int(match[3] or total) if match[2] else first, total)
    if not 1 <= first <= last:
        raise ToolError(f"pages {pages!r} names no page; the PDF has pages 1-{total}.")
    if last - first >= RANGE_PAGES:
        raise ToolError(f"pages {pages!r} is over the limit of {RANGE_PAGES} pages at a time.")
    return range(first, last + 1)


def _has_graphics(page: pypdfium2.PdfPage) -> bool:
    drawn = any(part.type != pypdfium2.raw.FPDF_PAGEOBJ_TEXT for part in page.get_objects(max_depth=1))
    return drawn or bool(pypdfium2.raw.FPDFPage_GetAnnotCount(page))


def _picture(page: pypdfium2.PdfPage) -> Json:
    with closing(page.render(scale=PICTURE_SIDE / max(*page.get_size(), 1))) as bitmap:
        image = bitmap.to_pil()
        return fit_picture(image, image.size).block()
