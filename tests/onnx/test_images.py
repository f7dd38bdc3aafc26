"""ImageDecoder against ONNX's reference, which decodes with Pillow."""

import io

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image

from tests.onnx.models import assert_agrees, integers, single


def encode(mode, kind):
    file = io.BytesIO()
    Image.fromarray(integers(np.uint8, 13, 19, 4)).convert("RGB").convert(mode).save(file, kind)
    return np.frombuffer(file.getvalue(), np.uint8)


def check(batch, file, pixel_format, expected=None):
    model = single("ImageDecoder", [file], opset=20, pixel_format=pixel_format)
    expected = expected or ReferenceEvaluator(model).run(None, {"x0": file})
    assert_agrees(batch, model, [file], expected)


@pytest.mark.parametrize(
    ("kind", "modes"),
    [
        ("png", "1 L LA P RGB RGBA"),
        ("jpeg", "L RGB"),
        ("bmp", "1 L P RGB"),
        ("tiff", "1 L P RGB RGBA"),
        ("ppm", "1 L RGB"),
        ("webp", "RGB RGBA"),
        ("jpeg2000", "L RGB RGBA"),
    ],
)
@pytest.mark.parametrize("pixel_format", ["RGB", "BGR", "Grayscale"])
def test_formats(batch, kind, modes, pixel_format):
    for mode in modes.split():
        check(batch, encode(mode, kind), pixel_format)


@pytest.mark.parametrize(("pixel_format", "channels"), [("BGR", 3), ("Grayscale", 1)])
def test_what_cannot_be_decoded_is_empty(batch, pixel_format, channels):
    cut = [encode("RGB", kind)[:60] for kind in ("png", "jpeg", "bmp", "tiff", "webp", "jpeg2000")]
    for file in [np.zeros(0, np.uint8), integers(np.uint8, 99), encode("P", "gif"), *cut]:
        check(batch, file, pixel_format, [np.zeros((0, 0, channels), np.uint8)])
