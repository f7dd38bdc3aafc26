"""Turns a name on the command line into a model file and inputs for it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import Arrays, BenchError

# The fastest peer's time over ours that the project aims for.
TARGETS = {
    "inception_v3": 2.0,
    "deepspeech_unrolled": 2.0,
    "deepspeech_lstm": 1.4,
    "lstm_2x256": 2.0,
    "resnet50": 1.4,
    "mobilenet_v2": 1.4,
    "bert": 1.3,
}
ZOOS = ("torchvision", "timm")
# What may follow a network's name and a dot, for that network converted by TensorFlow.
FORMATS = ("pb", "saved_model", "tflite", "hybrid.tflite", "int8.tflite")
DTYPES = {"f": "float", "i": "int", "u": "uint"}


@dataclass
class Model:
    name: str
    path: Path
    shape: tuple[int, ...] | None = None  # of the first input
    inputs: Path | None = None


def network_file(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        from bench.networks import NETWORKS

        if name not in NETWORKS:
            raise BenchError(
                f"{name} is neither a file, nor torchvision:NAME or timm:NAME, "
                f"nor one of {', '.join(NETWORKS)}"
            )
        partial = path.with_suffix(".partial")
        partial.write_bytes(NETWORKS[name]().SerializeToString())
        partial.rename(path)
    return path


def converted_file(name: str, folder: Path) -> Path:
    path = folder / name
    if not path.exists():
        import onnx

        from bench.networks.formats import convert

        network, _, kind = name.partition(".")
        partial = folder / f"{name}.partial"
        convert(onnx.load(network_file(network, folder)), kind, partial)
        partial.rename(path)
    return path


def find_model(argument: str, folder: Path) -> Model:
    """Reads NAME, NAME@1x3x224x224 or NAME@inputs.npz, and makes the model if it is missing."""
    name, _, suffix = argument.partition("@")
    shape = tuple(map(int, suffix.split("x"))) if re.fullmatch(r"\d+(x\d+)*", suffix) else None
    inputs = Path(suffix) if suffix and not shape else None
    zoo, _, network = name.partition(":")
    if Path(name).exists():
        path = Path(name)
    elif zoo in ZOOS:
        path = folder / f"{zoo}_{network}_{'x'.join(map(str, shape or ['default']))}.onnx"
        if not path.exists():
            from bench.zoo import export

            export(zoo, network, shape, path)
    elif name.partition(".")[2] in FORMATS:
        path = converted_file(name, folder)
    else:
        path = network_file(name, folder)
    return Model(argument if shape else name, path, shape, inputs)


def random_inputs(model: Model, ports: list[dict[str, Any]]) -> Arrays:
    """Seeded values for the ports that `aclrun --info --json` lists."""
    random = np.random.default_rng(1)
    arrays: Arrays = {}
    for port in (port for port in ports if not port["optional"]):
        shape = port["shape"]
        if model.shape and (not arrays or (None in shape and len(shape) == len(model.shape))):
            shape = model.shape
        if shape is None or None in shape:
            raise BenchError(f"input {port['name']} is open: give NAME@SHAPE or NAME@inputs.npz")
        code = port["dtype"]
        dtype = np.dtype(code if code == "bool" else DTYPES[code[0]] + code[1:])
        ends = {"i8": (-128, 128), "u8": (0, 256)}.get(code, (0, 2))
        values = (
            random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(*ends, shape)
        )
        arrays[port["name"]] = values.astype(dtype)
    return arrays
