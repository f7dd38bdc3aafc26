"""Checks keras.applications networks, as SavedModels and as TFLite files, against Keras."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench import ROOT, BenchError
from bench.engines import Compiled
from bench.score import ERROR_BUDGET

NETWORKS = [
    "MobileNetV3Small",
    "EfficientNetB0",
    "VGG16",
    "ResNet50V2",
    "Xception",
    "ConvNeXtTiny",
    "MobileNet",
    "EfficientNetV2B0",
    "DenseNet121",
    "NASNetMobile",
]
SHAPE = (75, 75, 3)
STATISTICS_BATCH = 8


def seeded_network(name: str, images: Any) -> Any:
    """Its batch norms hold the true statistics of the images, and no layer is switched off."""
    import keras

    keras.utils.set_random_seed(0)
    make = getattr(keras.applications, name)
    model = make(weights=None, input_shape=SHAPE, classes=10, classifier_activation=None)
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            low, high = (-0.1, 0.1) if weight.name == "bias" else (0.3, 1)
            weight.assign(np.random.uniform(low, high, weight.shape))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    return model


def save_network(name: str, folder: Path) -> None:
    import tensorflow as tf

    images = np.random.default_rng(0).uniform(0, 255, (STATISTICS_BATCH, *SHAPE)).astype(np.float32)
    model = seeded_network(name, images)
    model.export(str(folder / "saved_model"), verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved_model"))
    (folder / "model.tflite").write_bytes(converter.convert())
    np.save(folder / "input.npy", images[:2])
    np.save(folder / "expected.npy", model(images[:2], training=False))


def measure_error(build: Path, model: Path) -> float:
    expected = np.load(model.parent / "expected.npy")
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.npy"
        compiled = Compiled(build, model, Path(scratch), [])
        compiled.aclrun("-i", model.parent / "input.npy", "-o", result)
        return float(np.linalg.norm(np.load(result) - expected) / np.linalg.norm(expected))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.keras_zoo", description=__doc__)
    parser.add_argument("names", nargs="*", default=NETWORKS, help="default: %(default)s")
    build = Path(os.environ.get("ACLC_BUILD", ROOT / "build"))
    right = True
    for name in parser.parse_args().names:
        folder = Path(os.environ.get("ACLC_MODELS", build / "models")) / f"keras_{name}"
        if not (folder / "expected.npy").exists():
            save_network(name, folder)
        for form in ("saved_model", "model.tflite"):
            try:
                error = measure_error(build, folder / form)
                print(f"{name}  {form}  error {error:.0e}", flush=True)
                right = right and error <= ERROR_BUDGET
            except BenchError as failure:
                print(f"{name}  {form}  {failure}", flush=True)
                right = False
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
