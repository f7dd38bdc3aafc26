"""ONNX Runtime's Python interface, as ordinary code uses it.

Write `from aclc import onnxruntime`. For code that must stay as it is, call `install()` before it
is imported, or start it with `python -m aclc script.py`.
"""

import enum
import os
import sys
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from ._compile import compile
from ._model import Port, load
from ._native import Error

# The release whose interface this follows; packages check it.
__version__ = "1.24.0"

_PROVIDER = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Options:
    """Takes any setting. Those that tune ONNX Runtime's internals change nothing here."""

    log_severity_level = 2
    log_verbosity_level = 0
    logid = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def _add_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def _entry(self, key: str) -> str:
        return self._entries[key]


class SessionOptions(_Options):
    intra_op_num_threads = 0
    inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_profiling = False

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._entry

    def __init__(self) -> None:
        super().__init__()
        self.dimensions: dict[str, int] = {}

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.dimensions[name] = value


class RunOptions(_Options):
    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._entry


@dataclass
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    description: str = ""
    domain: str = ""
    version: int = 0


def _node_arg(port: Port) -> NodeArg:
    element = _TYPE_NAMES.get(port.dtype.name, port.dtype.name.replace("_", ""))
    return NodeArg(port.name, f"tensor({element})", list(port.shape or ()))


class InferenceSession:
    """Compiles a model, or loads one whose name ends in .bin. Threads may share a session."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **_: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        threads = max(self._options.intra_op_num_threads, 0)
        if not isinstance(path_or_bytes, bytes) and os.fspath(path_or_bytes).endswith(".bin"):
            self._model = load(path_or_bytes, threads=threads)
        else:
            self._model = compile(path_or_bytes, threads=threads)
            # ONNX Runtime ignores an override for a name that the model does not have.
            names = {size for port in self._model.inputs for size in port.shape or ()}
            if sizes := {name: n for name, n in self._options.dimensions.items() if name in names}:
                self._model = compile(path_or_bytes, threads=threads, dim=sizes)
        self._positions = {port.name: i for i, port in enumerate(self._model.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        feed = input_feed if type(input_feed) is dict else dict(input_feed)
        outputs = self._model.run_in_order(feed)
        if not output_names:
            return outputs
        try:
            return [outputs[self._positions[name]] for name in output_names]
        except KeyError as name:
            known = list(self._positions)
            raise Error(f"there is no output {name}; the model has {known}") from None

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.inputs if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.inputs if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self._model.metadata))

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """As in a CPU build of ONNX Runtime, every choice of providers runs on the CPU."""


def get_available_providers() -> list[str]:
    return [_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """aclc never logs."""


def disable_telemetry_events() -> None:
    """aclc has no telemetry."""


def install() -> None:
    """Makes `import onnxruntime` give this module, in this process."""
    state = types.ModuleType("onnxruntime.capi.onnxruntime_pybind11_state")
    errors = ("Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile")
    vars(state).update(dict.fromkeys((*errors, "NotImplemented", "RuntimeException"), Error))
    capi = types.ModuleType("onnxruntime.capi")
    vars(capi)["onnxruntime_pybind11_state"] = state
    module = sys.modules["aclc.onnxruntime"]
    vars(module)["capi"] = capi
    sys.modules.update({"onnxruntime": module, capi.__name__: capi, state.__name__: state})
