"""Trained public models against their own framework's answers, compiled with no flags."""

import json
import os

import numpy as np
import pytest

from harness import CORPUS

# A folder's model has one of these names.
MODEL_NAMES = ["model.onnx", "model.tflite", "model.pb", "model"]
MODELS = sorted(path for name in MODEL_NAMES for path in CORPUS.glob(f"*/{name}"))


each_model = pytest.mark.parametrize(
    "model", MODELS or [None], ids=lambda model: model and model.parent.name
)


def assert_answers(folder, outputs):
    tolerance = json.loads((folder / "tolerance.json").read_text())
    with np.load(folder / "out.npz") as expected:
        for name, wanted in expected.items():
            assert (outputs[name].dtype, outputs[name].shape) == (wanted.dtype, wanted.shape)
            actual = outputs[name].astype(np.float64)
            np.testing.assert_allclose(actual, wanted, tolerance["rtol"], tolerance["atol"][name])


@pytest.mark.parametrize("flags", [[], ["--interp"]], ids=["compiled", "interpreted"])
@each_model
def test_model(tools, corpus, model, flags):
    folder = model.parent
    assert_answers(
        folder, tools.run(tools.compile(model), None, "-i", *folder.glob("in.*"), *flags)
    )


@each_model
def test_model_on_opencl(tools, corpus, model):
    device = os.environ.get("ACLC_TEST_DEVICE")
    if not device:
        pytest.skip("ACLC_TEST_DEVICE names no OpenCL device")
    binary = tools.compile(model, "--target", "opencl")
    flags = ["-i", *model.parent.glob("in.*"), "--device", device]
    assert_answers(model.parent, tools.run(binary, None, *flags))
