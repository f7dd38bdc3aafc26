"""A loaded model."""

import contextlib
import copy
import mmap
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import aligned_copy, convert, numpy_dtype


@dataclass(frozen=True)
class Port:
    """An input or output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    """An open dimension is its name, or None. The shape is None if any rank goes."""
    scale: float
    """Of a quantised port; otherwise 0."""
    zero_point: int
    optional: bool
    has_default: bool
    state: bool


def _port(name: str, dtype: str, shape: Any, scale: float, zero_point: int, *flags: int) -> Port:
    return Port(name, numpy_dtype(dtype), shape, scale, zero_point, *map(bool, flags))


class Model:
    """A compiled model, from `aclc.compile` or `aclc.load`. It can be pickled.

    Any number of threads may run it at once. If it has state they take turns; `stream` gives
    each caller state of its own.
    """

    def __init__(self, contents: memoryview, threads: int, interpret: bool, time_limit: float):
        self._contents = contents
        self._settings = (threads, interpret, time_limit)
        self._model = _native.load(contents)
        inputs, outputs, metadata = _native.describe(self._model)
        self.inputs = tuple(_port(*fields) for fields in inputs)
        self.outputs = tuple(_port(*fields) for fields in outputs)
        self.metadata = {key: value.decode(errors="surrogateescape") for key, value in metadata}
        self._output_names = [port.name for port in self.outputs]
        self._start()

    def _start(self) -> None:
        self._runner = _native.Runner(
            self._model,
            tuple(port.name for port in self.inputs),
            tuple(port.dtype for port in self.inputs),
            tuple(port.dtype for port in self.outputs),
            convert,
            *self._settings,
        )
        self._turn = threading.Lock()
        self._has_state = bool(self._runner.save_state())

    def run_in_order(self, inputs: dict[str, Any]) -> list[NDArray[Any]]:
        """Like `run`, but gives the outputs as a list, in the order of `outputs`."""
        if not self._has_state:
            return self._runner.run(inputs)
        with self._turn:
            return self._runner.run(inputs)

    def run(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> dict[str, NDArray[Any]]:
        """Runs on arrays by name, or on one array if one input is needed.

        Dense arrays of the right type are read in place. The results belong to the caller.
        """
        named = inputs if type(inputs) is dict else self._name(inputs)
        return dict(zip(self._output_names, self.run_in_order(named)))  # noqa: B905 (slower)

    def _name(self, inputs: Any) -> dict[str, Any]:
        if isinstance(inputs, Mapping):
            return dict(inputs)
        needed = [port.name for port in self.inputs if not port.optional]
        if len(needed) != 1:
            raise _native.Error(f"the model needs a dict with the inputs {needed}")
        return {needed[0]: inputs}

    @property
    def backend(self) -> str:
        """What really runs, such as "avx2", "neon" or "interp"."""
        with self._turn:
            return self._runner.backend()

    def stream(self) -> "Model":
        """The same model with fresh state of its own. The weights are shared."""
        other = copy.copy(self)
        other._start()
        return other

    def save_state(self) -> bytes:
        with self._turn:
            return self._runner.save_state()

    def restore_state(self, state: bytes) -> None:
        with self._turn:
            self._runner.restore_state(state)

    def reset_state(self) -> None:
        with self._turn:
            self._runner.restore_state(None)

    def __copy__(self) -> "Model":
        other = object.__new__(Model)
        other.__dict__.update(self.__dict__)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (bytes(self._contents), self._settings, self.save_state())


def _unpickle(contents: bytes, settings: tuple[int, bool, float], state: bytes) -> Model:
    model = Model(aligned_copy(contents), *settings)
    model.restore_state(state)
    return model


def _map(descriptor: int) -> mmap.mmap:
    mapping = mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)
    with contextlib.suppress(OSError):  # the kernel may have no huge pages
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def load(
    model: str | os.PathLike[str] | bytes,
    *,
    threads: int = 0,
    interpret: bool = False,
    time_limit: float = 0,
) -> Model:
    """Loads a model.bin from its path or its bytes.

    `threads` of 0 means the CPUs that the process may use. A run that takes longer than
    `time_limit` seconds raises an error; 0 means no limit.
    """
    if isinstance(model, bytes):
        return Model(aligned_copy(model), threads, interpret, time_limit)
    with open(model, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        contents = memoryview(_map(file.fileno()) if size else b"")
    try:
        return Model(contents, threads, interpret, time_limit)
    except _native.Error as error:
        raise _native.Error(f"{model}: {error}") from None
