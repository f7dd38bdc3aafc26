"""Compiles and runs many models in one process, the program of batch.c."""

import struct
import subprocess
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from harness import find_program

DTYPES = {
    "bool": np.bool_,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
    "i2": ml_dtypes.int2,
    "i4": ml_dtypes.int4,
    "u2": ml_dtypes.uint2,
    "u4": ml_dtypes.uint4,
    "bf16": ml_dtypes.bfloat16,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "f6e2m3": ml_dtypes.float6_e2m3fn,
    "f6e3m2": ml_dtypes.float6_e3m2fn,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
}
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
SIGN_EXTENDED = ("i2", "i4")


class Refused(Exception):
    """Compiling or running gave an error."""


@dataclass
class Result:
    outputs: list
    steps: list  # (IR operator, kernel)


def numbers(*values):
    return struct.pack(f"{len(values)}q", *values)


def blob(data):
    return numbers(len(data)) + data


def encode(array):
    name = NAMES[array.dtype]
    stored = array.astype(np.int8) if name in SIGN_EXTENDED else array
    return blob(name.encode()) + numbers(array.ndim, *array.shape) + blob(stored.tobytes())


class Batch:
    def __init__(self):
        self._process = None

    def close(self):
        """Ends the program, which is when the sanitizers report leaks."""
        process, self._process = self._process, None
        if process:
            process.communicate()
            assert process.returncode == 0, f"the program ended with status {process.returncode}"

    def run(self, model, inputs=(), target="cpu"):
        """Takes a ModelProto or its bytes, and arrays in the order of the model's inputs."""
        if not self._process:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen([find_program("onnx_batch")], **pipes)
        source = model if isinstance(model, bytes) else model.SerializeToString()
        tensors = b"".join(encode(np.asarray(array)) for array in inputs)
        self._process.stdin.write(
            blob(target.encode()) + blob(source) + numbers(len(inputs)) + tensors
        )
        self._process.stdin.flush()
        if error := self._text():
            raise Refused(error)
        outputs = [self._tensor() for _ in range(self._number())]
        return Result(outputs, [(self._text(), self._text()) for _ in range(self._number())])

    def _read(self, size):
        data = self._process.stdout.read(size)
        if len(data) < size:
            self.close()
            raise AssertionError("the program ended early")
        return data

    def _number(self):
        return struct.unpack("q", self._read(8))[0]

    def _text(self):
        return self._read(self._number()).decode(errors="replace")

    def _tensor(self):
        name = self._text()
        shape = [self._number() for _ in range(self._number())]
        stored = np.int8 if name in SIGN_EXTENDED else DTYPES[name]
        return np.frombuffer(self._read(self._number()), stored).astype(DTYPES[name]).reshape(shape)
