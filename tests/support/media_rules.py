"""The API's rules for images, PDFs and the size of a prompt."""

import base64
import functools
import io
import json

from tests.support.conversation import walk
from tests.support.models import facts

IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def faults(body):
    window = facts(body["model"]).window
    most = 600 if window > 200_000 else 100
    images, pdfs = _sources(body, "image"), _sources(body, "document")
    if len(images) > most:
        yield f"A request can hold at most {most} images"
    for path, source in images.items():
        if fault := _image_fault(source["data"], source["media_type"], 2000 if len(images) > 20 else 8000):
            yield f"{path}: {fault}"
    pages = {path: _page_count(source["data"]) for path, source in pdfs.items()}
    yield from (
        f"{path}: media_processing_failed: the PDF is encrypted or corrupt" for path in pages if not pages[path]
    )
    if sum(pages.values()) > most:
        yield f"A request can hold at most {most} PDF pages"
    if (tokens := token_count(body)) > window:
        yield f"prompt is too long: {tokens} tokens > {window} maximum"


def token_count(body):
    """A rough count: four characters a token, and a flat rate for each image or PDF."""
    media = [*_sources(body, "image").values(), *_sources(body, "document").values()]
    characters = len(json.dumps(body, ensure_ascii=False)) - sum(len(source["data"]) for source in media)
    return characters // 4 + 1500 * len(media)


def _sources(body, kind):
    found = {path: block["source"] for path, block in walk(body) if block["type"] == kind}
    return {path: source for path, source in found.items() if source["type"] == "base64"}


@functools.lru_cache(maxsize=64)
def _image_fault(data, media_type, longest_side):
    from PIL import Image

    if len(data) > 10 * 2**20:
        return "image exceeds 10 MB maximum"
    try:
        with Image.open(io.BytesIO(base64.b64decode(data, validate=True))) as image:
            if max(image.size) > longest_side:
                return f"image_dimensions_too_large: a side exceeds {longest_side} pixels"
            if media_type not in IMAGE_TYPES or media_type != image.get_format_mimetype():
                return f"the image is {image.format}, and cannot be sent as {media_type}"
            image.load()
    except (OSError, ValueError, SyntaxError):
        return "media_processing_failed: Could not process image"
    return None


@functools.lru_cache(maxsize=64)
def _page_count(data):
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(base64.b64decode(data, validate=True)) as pdf:
            return len(pdf)
    except (pypdfium2.PdfiumError, ValueError):
        return 0
