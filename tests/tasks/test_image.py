import sys

import numpy as np
import pytest
import transformers
from PIL import ExifTags, Image

from benchmarks.models import PHOTOGRAPH
from rushlight.compiler.frontend.huggingface.image import find_recipe
from rushlight.errors import FileError, InputError, MissingDependencyError
from rushlight.tasks.image import ImageRecipe, read_image
from rushlight.tasks.labels import Labels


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
        ("Levit", {}),
        ("MobileNetV2", {}),
        ("MobileViT", {}),
        ("PoolFormer", {}),
    ],
)
def test_a_stored_recipe_gives_the_processors_pixels(kind, settings, cat):
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    recipe = ImageRecipe.find(find_recipe(processor, [cat]).as_assets())
    for size in ((451, 300), (123, 377), (40, 41)):
        image = cat.resize(size)
        expected = processor(image, return_tensors="np")["pixel_values"][0]
        np.testing.assert_allclose(recipe.apply(image), expected, atol=1e-6)


def test_a_processor_that_is_not_reproduced_has_no_recipe(cat):
    assert find_recipe(transformers.EfficientNetImageProcessorPil(include_top=True), [cat]) is None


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
    names, found = zip(*Labels(["a", "b"], scoring).top(np.log([1.0, 3.0])), strict=True)
    assert names == ("b", "a")
    assert found == pytest.approx(scores)
