"""Element types, and turning what callers pass into arrays."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_ML_DTYPES = {
    "i2": "int2",
    "i4": "int4",
    "u2": "uint2",
    "u4": "uint4",
    "bf16": "bfloat16",
    "f4e2m1": "float4_e2m1fn",
    "f6e2m3": "float6_e2m3fn",
    "f6e3m2": "float6_e3m2fn",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
}


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype for a name such as "f32". Those that NumPy lacks come from ml_dtypes."""
    if name in _ML_DTYPES:
        dtype: np.dtype[Any] = np.dtype(
            getattr(importlib.import_module("ml_dtypes"), _ML_DTYPES[name])
        )
        return dtype
    return np.dtype(name if name == "bool" else _KINDS[name[0]] + name[1:])


def convert(name: str, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Converts an input, unless that would change its meaning. Floats may round."""
    array = np.asarray(value)
    if array.dtype.kind in "OSUMm" or (array.dtype.kind == "c" and dtype.kind != "c"):
        raise Error(f'input "{name}" must be {dtype}, not {array.dtype}')
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted: NDArray[Any] = array.astype(dtype)
        if "float" in dtype.name or dtype.kind == "c":
            changed = np.isfinite(converted) != np.isfinite(array)
        else:
            changed = converted != array
    if changed.any():
        raise Error(f'input "{name}" must be {dtype}, which cannot hold {array[changed].flat[0]}')
    return converted


def aligned_copy(contents: Any) -> memoryview:
    """A copy of a buffer at an address that lets the library use it in place."""
    source = np.frombuffer(contents, np.uint8)
    block = np.empty(source.size + 64, np.uint8)
    copy = block[-block.ctypes.data % 64 :][: source.size]
    copy[:] = source
    return copy.data
