import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import peria
from peria.errors import ImageError
from peria.images import Picture
from tests.helpers import QUARTERS, quarters, shared


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "HEIF"])
def test_every_format_opens_under_a_wrong_extension(kind, tmp_path):
    (tmp_path / "picture.txt").write_bytes(encoded(quarters(), kind))
    image = peria.load_image(tmp_path / "picture.txt")
    assert image.mode == "RGB"
    assert difference(image, quarters()) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_exif_rotation_is_applied_once_and_tools_see_it(kind):
    exif = Image.Exif()
    exif[274] = 6
    content = encoded(quarters().rotate(90, expand=True), kind, exif=exif.tobytes())
    image = peria.load_image(content)
    assert image.size == (400, 200)
    assert difference(peria.load_image(image), quarters()) < 4
    crop = peria.Sandbox([content]).call("image_crop", image_index=0, bounding_box="600,600,900,900").image
    assert difference(crop.getpixel((20, 20)), QUARTERS[3]) < 6


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(mode):
    content = encoded(Image.new(mode, (4, 4)), "PNG", **({"transparency": 0} if mode == "P" else {}))
    assert peria.load_image(content).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("values", "kind"), [(np.uint16([[0, 32896, 65535]]), "PNG"), (np.float32([[0, 0.502, 1]]), "TIFF")]
)
def test_deep_grey_is_rescaled(values, kind):
    assert np.asarray(peria.load_image(encoded(Image.fromarray(values), kind)))[0, :, 0].tolist() == [0, 128, 255]


def test_cmyk():
    assert difference(peria.load_image(encoded(quarters().convert("CMYK"), "JPEG")), quarters()) < 4


def test_real_files_open_as_a_person_sees_them():
    folder = shared("image-formats")
    images = {}
    for row in map(json.loads, (folder / "manifest.jsonl").read_text().splitlines()):
        image = images[row["file"]] = peria.load_image(folder / row["file"])
        assert (image.mode, list(image.size)) == ("RGB", row["upright_size"]), row["file"]
    for number in range(2, 9):  # They differ only in the number printed on them.
        pair = (images[f"exif-orientation/Portrait_{n}.jpg"] for n in (1, number))
        assert difference(*pair) < 3
    assert difference(images["go-image/video-001-16bit.tiff"], images["go-image/video-001.png"]) < 1
    assert difference(images["go-image/video-001-gray-16bit.tiff"], images["go-image/video-001-gray.tiff"]) < 1
    for name in ("pngsuite/tbbn3p08.png", "pngsuite/tbrn2c08.png", "pngsuite/tbwn0g16.png", "go-image/tux.png"):
        assert images[name].getpixel((0, 0)) == (255, 255, 255), name


def test_a_278_megapixel_map_opens():
    assert peria.load_image(shared("transit/images/kl.png")).size == (14032, 19843)


@pytest.mark.parametrize("side", [23_000, 100_000])
def test_over_500_megapixels_is_refused_from_the_header(side):
    content = bytearray(encoded(Image.new("L", (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ImageError, match="500 megapixels"):
        peria.load_image(bytes(content))


@pytest.mark.parametrize("size", [(1005, 5), (5, 1005), (1, 1), (20_000, 1)])
def test_thin_and_tiny_images_are_padded_or_enlarged(size):
    view = Picture.open(Image.new("RGB", size, "red")).view(0, 256)
    assert max(view.image.size) == 256
    assert min(view.image.size) >= 32
    assert view.image.getpixel((0, 0)) == (255, 0, 0)


def test_pictures_are_keyed_by_content_not_by_name(tmp_path):
    keys = []
    for colour in ("red", "blue", "red"):
        Image.new("RGB", (9, 9), colour).save(tmp_path / "same.png")
        keys.append(Picture.open(tmp_path / "same.png").view(0, 64).key)
    assert keys[0] == keys[2] != keys[1]
