import base64
import io
import random

import pypdfium2
import pytest
from PIL import Image

from tools.base import ToolError
from tools.files.images import image_block
from tools.files.read import Read


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def shown(block):
    image = Image.open(io.BytesIO(base64.b64decode(block["source"]["data"])))
    image.load()
    assert Image.MIME[image.format] == block["source"]["media_type"]
    return image


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", "RGBA"), ("PNG", "1"), ("JPEG", "CMYK"), ("GIF", "P"), ("WEBP", "RGB"), ("BMP", "RGB"), ("TIFF", "F")],
)
def test_the_content_decides_the_format_not_the_name(use, project, kind, mode):
    (project / "a.PNG").write_bytes(saved(Image.new(mode, (30, 20)), kind))
    result = use(Read, file_path="a.PNG")
    assert shown(result.content[0]).size == (30, 20)
    assert shown(result.content[0]).format in ("PNG", "JPEG")
    assert result.data["type"] == "image"


@pytest.mark.parametrize(("size", "fitted"), [((9000, 90), (2000, 20)), ((1, 9000), (1, 2000))])
def test_a_large_image_is_scaled_down(size, fitted):
    assert shown(image_block(saved(Image.new("RGB", size), "PNG"))).size == fitted


def test_a_heavy_image_becomes_a_jpeg_of_the_same_size():
    noise = Image.frombytes("RGB", (900, 900), random.Random(1).randbytes(900 * 900 * 3))
    block = image_block(saved(noise, "BMP"))
    assert (shown(block).format, shown(block).size) == ("JPEG", (900, 900))
    assert len(base64.b64decode(block["source"]["data"])) <= 500_000


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "The photographer"
    image = shown(image_block(saved(Image.new("RGB", (40, 20)), "JPEG", exif=exif)))
    assert image.size == (20, 40)
    assert not image.getexif()


def test_sixteen_bit_grey_keeps_its_shade():
    assert shown(image_block(saved(Image.new("I;16", (4, 4), 0x4000), "PNG"))).getpixel((0, 0)) == (64, 64, 64)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_damaged_image_is_refused_or_comes_out_valid(kind):
    chance, refused = random.Random(2), 0
    whole = saved(Image.radial_gradient("L").resize((32, 32)), kind)
    for _ in range(40):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(1, len(whole))])])
        data[chance.randrange(len(data))] ^= 0x10
        try:
            assert max(shown(image_block(bytes(data))).size) <= 2000
        except ToolError:
            refused += 1
    assert refused


def pdf(pages):
    """Each page is given as its content stream."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]/MediaBox[0 0 200 100]/Resources<</Font<</F 3 0 R>>>>>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for n, content in enumerate(pages):
        objects.append(f"<</Type/Page/Parent 2 0 R/Contents {5 + 2 * n} 0 R>>")
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    pypdfium2.PdfDocument(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>".encode()).save(buffer := io.BytesIO())
    return buffer.getvalue()


def words(text):
    return f"BT /F 12 Tf 10 50 Td ({text}) Tj ET"


def test_a_short_pdf_is_read_whole_with_pictures_of_the_pages_that_need_them(use, project):
    (project / "a.pdf").write_bytes(pdf([words("plain"), words("chart") + " 10 10 50 20 re f"]))
    result = use(Read, file_path="a.pdf")
    assert result.text == "Page 1 of 2\nplain\nPage 2 of 2\nchart\n[image]"
    assert shown(result.content[2]).size == (1400, 700)
    assert result.data["type"] == "pdf"


@pytest.mark.parametrize(
    ("pages", "said"),
    [
        ("2-3", "Page 2 of 25\nsheet 2\nPage 3 of 25\nsheet 3"),
        (7, "Page 7 of 25\nsheet 7"),
        ("25-30", "Page 25 of 25\nsheet 25"),
        (None, "has 25 pages"),
        ("1-21", "limit of 20 pages"),
        ("26", "pages 1-25"),
        ("3-2", "names no page"),
        ("1,2", "one page or one range"),
    ],
)
def test_a_long_pdf_is_read_in_ranges(use, project, pages, said):
    (project / "a.pdf").write_bytes(pdf([words(f"sheet {n}") for n in range(1, 26)]))
    result = use(Read, file_path="a.pdf", pages=pages)
    assert result.text == said if said.startswith("Page") else result.is_error and said in result.text


def test_a_pdf_over_the_token_limit_says_where_to_go_on(use, workspace, project):
    workspace.env["CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"] = "3"
    (project / "a.pdf").write_bytes(pdf([words("first page")] * 3))
    assert use(Read, file_path="a.pdf").text.endswith('first page\n[PARTIAL view: read on with pages "2-3".]')


@pytest.mark.parametrize("name", ["a.pdf", "a.png"])
@pytest.mark.parametrize("content", [b"", b"<html>404</html>"])
def test_a_file_that_is_not_what_its_name_says_is_refused(use, project, name, content):
    (project / name).write_bytes(content)
    assert use(Read, file_path=name).is_error


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "PDF"])
def test_a_download_without_its_extension_is_shown(use, project, kind):
    (project / "download").write_bytes(saved(Image.new("RGB", (8, 8)), kind))
    assert use(Read, file_path="download").content[-1]["type"] == "image"
