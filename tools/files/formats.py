"""What Read shows of the files that are not plain text: images, PDFs and notebooks."""

from pathlib import Path

from tools.base import Result
from tools.display import Text
from tools.files.images import load_picture
from tools.files.notebook import Notebook, read_notebook
from tools.files.text import readable
from tools.text import text_block


def notebook(path: Path, data: bytes, offset: int | None, limit: int | None, budget: int) -> Result:
    return read_notebook(path, Notebook(readable(data)), offset, limit, budget)


async def pdf(path: Path, data: bytes, pages: str | None, budget: int) -> Result:
    from tools.files.pdf import read_pdf

    return await read_pdf(path, data, pages, budget)


def image(path: Path, data: bytes) -> Result:
    picture = load_picture(data)
    blocks = [picture.block()]
    (width, height), (shown_width, shown_height) = picture.original_size, picture.size
    if picture.size != picture.original_size:
        blocks.append(text_block(f"Scaled from {width}x{height} to {shown_width}x{shown_height}."))
    file = {
        "filePath": str(path),
        "base64": blocks[0]["source"]["data"],
        "type": picture.media_type,
        "originalSize": len(data),
        "dimensions": {
            "originalWidth": width,
            "originalHeight": height,
            "displayWidth": shown_width,
            "displayHeight": shown_height,
        },
    }
    return Result(blocks, {"type": "image", "file": file}, display=Text(f"Read a {width}x{height} image"))
