"""The manual's commands run as they stand, on small models with the names that it uses."""

import re
import shutil
import wave

import numpy as np
import pytest
from PIL import Image

from harness import ROOT, execute, find_program

DIGITS = ROOT / "examples" / "digits"
COMMAND = re.compile(r"^(?:    )?((?:aclc|aclrun) (?:--|\S+[./]\S).*)$", re.MULTILINE)
CLASSIFIER = """
input %image: f32[1,3,8,8]
%flat = reshape(%image, [1, 192])
%scores = matmul(%flat, f32[192,10] random(1))
output %scores
"""
SPEECH_DETECTOR = """
input %input: f32[1,?] input %state: f32[1,576]
%stateN = add(%input, %state) %output = neg(%stateN)
output %output output %stateN
"""


@pytest.fixture
def folder(tools):
    """Formats are told apart by content, so text IR can stand in for any."""
    folder = tools.folder
    for name in ("model.onnx", "resnet.onnx", "encoder.onnx", "mobilenet.tflite"):
        stated = 'metadata "image_mean" = "0" metadata "image_std" = "255"'
        (folder / name).write_text(stated + CLASSIFIER)
    (folder / "silero_vad.onnx").write_text(SPEECH_DETECTOR)
    for name in ("model", "resnet"):
        tools.aclc(folder / f"{name}.onnx")
    image = np.ones((1, 3, 8, 8), np.float32)
    for name in ("samples", "photos"):
        (folder / name).mkdir()
    for name in ("input.npy", "cat.npy", "samples/0.npy"):
        np.save(folder / name, image)
    np.savez(folder / "inputs.npz", image=image)
    for name in ("cat.png", "photos/0.jpg"):
        Image.new("RGB", (12, 9), "orange").save(folder / name)
    with wave.open(str(folder / "speech.wav"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(4000))
    (folder / "labels.txt").write_text("\n".join("abcdefghij"))
    shutil.copytree(DIGITS, folder / "examples" / "digits")
    return folder


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/aclc.md",
        "docs/aclrun.md",
        "docs/precision.md",
        "docs/tflite.md",
        "examples/digits/README.md",
    ],
)
def test_commands(folder, page):
    commands = COMMAND.findall((ROOT / page).read_text())
    assert commands
    script = [f'PATH="{find_program("aclc").parent}:$PATH"', f'cd "{folder}"', *commands]
    execute(["sh", "-ex"], stdin="\n".join(script))
