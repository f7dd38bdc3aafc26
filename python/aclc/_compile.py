"""The compiler."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import aligned_copy
from ._model import Model, load


def _text(value: Any) -> str:
    """A shape, in which None is an open dimension, or a constant."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "?" if value is None else str(value)


def _values(value: Any) -> Iterator[str | None]:
    """What the command line would give for an option, once for each time it repeats it."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield f"{name}={_text(item)}"
    elif isinstance(value, list | tuple):
        yield from map(str, value)
    elif value is True:
        yield None
    elif value is not None and value is not False:
        yield str(value)


def compile(
    model: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    threads: int = 0,
    time_limit: float = 0,
    **options: Any,
) -> Model:
    """Compiles a model, given as a path, bytes or an ONNX ModelProto, and loads the result.

    With `out`, the result is written there as a model.bin too. The options are aclc's flags, as
    in `precision="w8"`, `output=["logits"]`, `dim={"batch": 1}` or `shape={"x": (1, 3, 9, 9)}`.
    """
    is_path = isinstance(model, str | os.PathLike)
    if is_path:
        model = os.fsencode(model)
    elif hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    pairs = [(name, text) for name, value in options.items() for text in _values(value)]
    contents = _native.compile(model, is_path, os.fsencode(out or ""), pairs, aligned_copy)
    if out:
        return load(out, threads=threads, time_limit=time_limit)
    return Model(contents, threads, False, time_limit)
