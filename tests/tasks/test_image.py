import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import ExifTags, Image

from benchmarks.models import PHOTOGRAPH
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.vision.processors import (
    bytes_of,
    find_preparation,
    process,
)
from rushlight.errors import FileError, InputError, MissingDependencyError
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.predictions import ask_core
from rushlight.tasks.image import ImageRecipe, read_image, read_pixels
from rushlight.tasks.labels import Labels

EDGES, SQUARE = {"shortest_edge": 128, "longest_edge": 213}, {"height": 70, "width": 70}
PADDED = {"do_pad": True, "pad_size": {"height": 70, "width": 96}}


@pytest.fixture(scope="module")
def cat():
    return read_image(PHOTOGRAPH)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.9}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("ViT", {"size": {"height": 96, "width": 160}}),
        ("ViT", {"do_normalize": False}),
        ("Bit", {"size": {"shortest_edge": 101}, "crop_size": {"height": 128, "width": 140}}),
        ("DeiT", {}),
        ("EfficientNet", {"include_top": True}),
        ("Detr", {"size": EDGES}),
        ("Yolos", {"size": EDGES}),
        ("MaskFormer", {"size": EDGES}),
        ("RTDetr", {"size": {"max_height": 64, "max_width": 96}, **PADDED}),
        ("DPT", {"size": SQUARE, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
        ("DPT", {"size": SQUARE, "do_pad": True, "size_divisor": 25}),
        ("GLPN", {}),
        *(("ViT", {"size": SQUARE, "resample": kernel}) for kernel in (1, 4, 5)),
        ("Levit", {}),
        ("MobileNetV2", {}),
        ("MobileViT", {}),
        ("PoolFormer", {}),
    ],
)
def test_a_preparation_gives_the_processors_pixels(kind, settings, cat):
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    preparation = find_preparation(processor)
    for size in ((451, 300), (123, 377), (40, 41), (128, 200), (100, 214), (214, 100)):
        image = cat.resize(size)
        ours = preparation(bytes_of(image))[0]
        np.testing.assert_allclose(ours, process(processor, image), rtol=1e-6, atol=1e-6)


def test_a_processor_that_is_not_reproduced_is_named():
    with pytest.raises(UnfollowedError, match="ZoeDepthImageProcessor"):
        find_preparation(transformers.ZoeDepthImageProcessorPil(size=SQUARE))


def test_an_earlier_releases_recipe_gives_the_processors_pixels(cat):
    processor = transformers.MobileViTImageProcessorPil(size=40, crop_size=32)
    recipe = ImageRecipe(40, Image.Resampling.BICUBIC, (32, 32), 1 / 255, [0], [1], bgr=True)
    np.testing.assert_allclose(recipe.apply(cat), process(processor, cat), atol=1e-6)


def test_a_photograph_is_the_same_however_it_is_given(cat):
    pixels, opaque = np.array(cat), np.array(cat.convert("RGBA"))
    planes = torch.from_numpy(pixels).permute(2, 0, 1)
    with PHOTOGRAPH.open("rb") as file:
        stored = PHOTOGRAPH, str(PHOTOGRAPH), PHOTOGRAPH.read_bytes(), file
        for source in *stored, cat, pixels, opaque, planes, pixels * np.uint16(257):
            np.testing.assert_array_equal(read_pixels(source, 3), pixels)
    np.testing.assert_array_equal(read_pixels(pixels[..., :1], 1), pixels[..., :1])


def shown(pixels, grey=False, **fields):
    """As an app hands them to the core."""
    return ask_core(Session({}), "image/pixels", [{"tensor": pixels, **fields}], {"grey": grey})[0]


def test_every_colour_and_opacity_is_shown_as_pillow_shows_it():
    colour, alpha = np.meshgrid(*[np.arange(256, dtype=np.uint8)] * 2)
    for channels in [colour, alpha], [colour, ~colour, alpha * 7, alpha]:
        image = Image.fromarray(pixels := np.dstack(channels)).convert("RGBA")
        expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        np.testing.assert_array_equal(shown(pixels), expected.convert("RGB"))
        np.testing.assert_array_equal(shown(pixels, grey=True)[..., 0], expected.convert("L"))
    premultiplied = np.asarray(image.convert("RGBa"))
    np.testing.assert_array_equal(shown(premultiplied, is_premultiplied=1), shown(pixels))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_rows_may_have_a_gap_between_them(channels):
    wide = np.random.default_rng(0).integers(0, 256, (5, 9, channels), np.uint8)
    start = wide.ravel()[: 5 * 7 * channels].reshape(5, 7, channels)
    np.testing.assert_array_equal(shown(start, row_bytes=9 * channels), shown(wide[:, :7]))
    for too_few in 6 * channels, -9:
        with pytest.raises(InputError, match="row_bytes"):
            shown(start, row_bytes=too_few)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((5, 5, 3)), "float64 samples"),
        (np.zeros((1, 3, 5, 5), np.uint8), "rows, columns"),
        (np.zeros((0, 5, 3), np.uint8), "no pixels"),
        (np.array([["a"]]), "give uint8"),
        (Image.new("RGB", (0, 4)), "no pixels"),
        (b"", "not an image"),
        (7, "give a path"),
    ],
)
def test_what_is_no_photograph_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_pixels(source, 3)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("LA", "png"), ("1", "png"), ("P", "gif"), ("RGBA", "png"), ("CMYK", "tiff")],
)
def test_every_colour_mode_is_read_as_rgb(mode, suffix, cat, tmp_path):
    image = cat.convert(mode)
    image.save(path := tmp_path / f"le chat é.{suffix}")
    np.testing.assert_array_equal(read_image(path), image.convert("RGB"))


def test_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (2, 2), (10, 20, 30, 0)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_scaled_rather_than_clipped(suffix, cat, tmp_path):
    grey = cat.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / f"deep.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"deep.{suffix}"), grey.convert("RGB"))


def test_exif_rotation_is_applied(cat, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    cat.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "sideways.png"), cat)


def test_unreadable_images_are_named(tmp_path):
    (tmp_path / "words.png").write_text("not a picture")
    (tmp_path / "half.png").write_bytes(PHOTOGRAPH.read_bytes()[:50_000])
    Image.new("F", (2, 2)).save(tmp_path / "float.tiff")
    for name in ("words.png", "half.png", "float.tiff", "absent.png"):
        with pytest.raises(InputError, match=name):
            read_image(tmp_path / name)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(MissingDependencyError, match="`tasks` extra"):
        read_image(PHOTOGRAPH)


@pytest.mark.parametrize(
    ("stored", "message"),
    [(b'{"version": 2}', "Upgrade"), (b"[1]", "damaged"), (b'{"version": 1}', "damaged")],
)
def test_newer_and_damaged_assets_are_refused(stored, message):
    with pytest.raises(FileError, match=message):
        ImageRecipe.find({ImageRecipe.NAME: stored})


@pytest.mark.parametrize(
    ("scoring", "scores"), [("softmax", [0.75, 0.25]), ("sigmoid", [0.75, 0.5])]
)
def test_labels_come_best_first(scoring, scores):
    names, found = zip(
        *map(dict.values, Labels(["a", "b"], scoring).top(np.log([1.0, 3.0]))), strict=True
    )
    assert names == ("b", "a")
    assert found == pytest.approx(scores)
