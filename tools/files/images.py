"""Images that the API is sure to accept. One that it refuses would fail every later request too."""

from __future__ import annotations

import base64
import io
import warnings
from typing import TYPE_CHECKING

from msgspec import Struct

from tools.base import ToolError
from tools.text import Json

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 2000
MAX_PIXELS = 120_000_000
TARGET_BYTES = 500_000
# Pillow knows more, but some of its readers start other programs.
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF", "PPM")


class Picture(Struct):
    data: bytes
    media_type: str
    size: tuple[int, int]
    original_size: tuple[int, int]

    def block(self) -> Json:
        encoded = base64.b64encode(self.data).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": self.media_type, "data": encoded}}


def image_block(data: bytes) -> Json:
    """A Messages API block for the bytes of an image file. Slow for a big one: call it off the event loop."""
    return load_picture(data).block()


def load_picture(data: bytes) -> Picture:
    """Always decoded and encoded anew, since a damaged file that one decoder forgives may fail in another."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise ToolError(f"The image is {width}x{height}, over the limit of {MAX_PIXELS:,} pixels.")
            image.draft(None, (MAX_SIDE, MAX_SIDE))
            stored = image.size
            ImageOps.exif_transpose(image, in_place=True)
            original = (width, height) if image.size == stored else (height, width)
            return fit_picture(image, original, photo=image.format in ("JPEG", "MPO"))
    except ToolError:
        raise
    except UnidentifiedImageError:
        raise ToolError(f"The content is not an image in a known format ({', '.join(FORMATS)}).") from None
    except Exception as error:  # Decoders report damage with many kinds of exception.
        raise ToolError(f"The image cannot be decoded: {error}") from None


def fit_picture(image: Image, original_size: tuple[int, int], *, photo: bool = False) -> Picture:
    """At most MAX_SIDE a side; then, if still heavy, a JPEG of the same dimensions."""
    if image.mode.startswith("I"):  # 16 bits a pixel, which a plain conversion would clip to white.
        image = image.convert("I").point(lambda value: value / 256)
    image = image.convert(mode := "RGBA" if image.has_transparency_data else "RGB")
    if (scale := MAX_SIDE / max(image.size)) < 1:
        image = image.resize((round(image.width * scale) or 1, round(image.height * scale) or 1), reducing_gap=2)
    image.info.clear()
    if not photo and len(data := _saved(image, "PNG")) <= TARGET_BYTES:
        return Picture(data, "image/png", image.size, original_size)
    flat = image.convert("RGB")
    flat.paste("white", (0, 0, *image.size))
    flat.paste(image, mask=image if mode == "RGBA" else None)
    for quality in (85, 70, 50, 30, 15):
        if len(data := _saved(flat, "JPEG", quality=quality)) <= TARGET_BYTES:
            break
    return Picture(data, "image/jpeg", image.size, original_size)


def _saved(image: Image, kind: str, **options: int) -> bytes:
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()
