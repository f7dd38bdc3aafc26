"""Writes TFLite files with the schema's object API, and runs them on LiteRT's reference kernels."""

import copy
import warnings
from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from harness import ERROR_BUDGET, relative_error

RANDOM = np.random.default_rng(0)


def reseed():
    """Makes the next numbers independent of which tests ran before."""
    RANDOM.bit_generator.state = np.random.default_rng(5).bit_generator.state


def floats(*shape, low=-1, high=1):
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=-9, high=9, dtype=np.int32):
    return RANDOM.integers(low, high, shape, dtype, endpoint=True)


@dataclass
class Tensor:
    """An input of the model, unless it is `constant` or `variable`. A result has no data."""

    data: np.ndarray | None = None
    constant: bool = False
    variable: bool = False
    scale: object = None
    zero: object = 0
    axis: int = 0
    kind: str = ""  # a TensorType, by default that of the data, or FLOAT32
    shape: tuple = ()
    fields: dict = field(default_factory=dict)  # of the schema's tensor
    stored: bytes | None = None  # in place of the data's bytes

    def real(self):
        """The float tensor that a quantised one stands for."""
        if self.scale is None:
            return self
        along = [-1 if axis == self.axis else 1 for axis in range(self.data.ndim)]
        data = (self.data - np.reshape(self.zero, along).astype(float)) * np.reshape(
            self.scale, along
        )
        return Tensor(data.astype(np.float32), self.constant, self.variable)


def const(data, dtype=None):
    """Python's integers become int32, and its floats float32."""
    if not isinstance(data, np.ndarray):
        dtype = dtype or (np.float32 if np.asarray(data).dtype.kind == "f" else np.int32)
    return Tensor(np.asarray(data, dtype), constant=True)


def variable(*shape, dtype=np.float32, **options):
    return Tensor(np.zeros(shape, dtype), variable=True, **options)


def result(kind="FLOAT32", scale=None, zero=0, shape=()):
    return Tensor(kind=kind, scale=scale, zero=zero, shape=shape)


def quantized(*shape, dtype=np.int8, scale=None, zero=0, constant=False):
    limits = np.iinfo(dtype)
    data = integers(*shape, low=limits.min + constant, high=limits.max, dtype=dtype)
    return Tensor(data, constant, scale=scale or 2 / (limits.max - limits.min), zero=zero)


def per_axis(*shape, axis=0, dtype=np.int8, zero=0, spread=1000):
    """Weights whose largest scale is `spread` times their smallest."""
    scales = RANDOM.permutation(np.geomspace(1 / spread, 1, shape[axis]) / 127).astype(np.float32)
    weights = quantized(*shape, dtype=dtype, constant=True)
    return replace(weights, scale=scales, zero=[zero] * len(scales), axis=axis)


def table(kind, **fields):
    made = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(made, name), f"{kind} has no {name}"
        setattr(made, name, value)
    return made


class Graph:
    """A subgraph. Its methods take and give tensor numbers, and also take Tensors and arrays."""

    def __init__(self, model):
        self.model = model
        self.index = len(model.graphs)
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.feeds = []
        model.graphs.append(self)

    def add(self, tensor, name=None):
        if tensor is None or isinstance(tensor, int):
            return -1 if tensor is None else tensor
        if not isinstance(tensor, Tensor):
            tensor = Tensor(np.asarray(tensor))
        index, data = len(self.table.tensors), tensor.data
        made = table(
            "Tensor",
            name=name or f"t{index}",
            shape=list(tensor.shape if data is None else data.shape),
            type=getattr(schema.TensorType, tensor.kind or data.dtype.name.upper()),
            isVariable=tensor.variable,
            **tensor.fields,
        )
        if tensor.scale is not None:
            made.quantization = table(
                "QuantizationParameters",
                scale=np.ravel(tensor.scale).tolist(),
                zeroPoint=np.ravel(tensor.zero).tolist(),
                quantizedDimension=tensor.axis,
            )
        self.table.tensors.append(made)
        if tensor.constant:
            made.buffer = self.model.buffer(tensor.stored or data.tobytes())
        elif data is not None and not tensor.variable:
            self.table.inputs.append(index)
            self.feeds.append(data)
        return index

    def op(self, name, inputs, outputs=None, options=None, intermediates=()):
        """`options` are a table, or a custom operator's bytes. Gives the output or outputs."""
        made = table(
            "Operator",
            opcodeIndex=self.model.code(name),
            inputs=[self.add(tensor) for tensor in inputs],
            outputs=[self.add(tensor) for tensor in ([result()] if outputs is None else outputs)],
            intermediates=[self.add(tensor) for tensor in intermediates],
        )
        kind = type(options).__name__[:-1]
        if isinstance(options, bytes):
            made.customOptions = list(options)
        elif hasattr(schema.BuiltinOptions, kind):
            made.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            made.builtinOptions = options
        elif options:
            made.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            made.builtinOptions2 = options
        self.table.operators.append(made)
        return made.outputs[0] if len(made.outputs) == 1 else made.outputs

    def give(self, *outputs):
        self.table.outputs = [self.add(tensor) for tensor in outputs]
        return self.model


class Model:
    def __init__(self):
        self.table = table("Model", version=3, operatorCodes=[], buffers=[table("Buffer")])
        self.graphs = []
        self.names = []
        self.main = Graph(self)

    def buffer(self, data):
        self.table.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.table.buffers) - 1

    def code(self, name):
        if name not in self.names:
            code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
            made = table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
            made.version = 2 if name == "BROADCAST_TO" else 1
            made.customCode = name if code == schema.BuiltinOperator.CUSTOM else None
            self.table.operatorCodes.append(made)
            self.names.append(name)
        return self.names.index(name)

    def with_open_inputs(self):
        opened = copy.deepcopy(self)
        for index in opened.main.table.inputs:
            tensor = opened.main.table.tensors[index]
            tensor.shapeSignature = [-1] * len(tensor.shape)
        return opened

    def __bytes__(self):
        self.table.subgraphs = [graph.table for graph in self.graphs]
        return serialize(self.table)


def serialize(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def single(name, inputs, outputs=None, options=None, **more):
    """A model of one operator."""
    graph = Model().main
    return graph.give(*np.ravel(graph.op(name, inputs, outputs, options, **more)).tolist())


def save(tools, model):
    path = tools.path(".tflite")
    path.write_bytes(bytes(model))
    return path


class Reference:
    """LiteRT's reference kernels; its ordinary ones if asked, or for an operator without one."""

    def __init__(self, model, ordinary=False, delegated=False):
        kinds = litert.OpResolverType
        if delegated:
            self._open(model, kinds.AUTO)
            return
        try:
            self._open(
                model, kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES if ordinary else kinds.BUILTIN_REF
            )
        except (ValueError, RuntimeError) as error:
            if "Didn't find op" not in str(error) and "unresolved custom op" not in str(error):
                raise
            self._open(model, kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES)

    def _open(self, model, kind):
        with warnings.catch_warnings(action="ignore"):
            self.interpreter = litert.Interpreter(
                model_content=bytes(model), experimental_op_resolver_type=kind
            )
        self.interpreter.allocate_tensors()

    def run(self, inputs):
        for port, array in zip(self.interpreter.get_input_details(), inputs, strict=True):
            self.interpreter.set_tensor(port["index"], array)
        self.interpreter.invoke()
        ports = self.interpreter.get_output_details()
        return [self.interpreter.get_tensor(port["index"]) for port in ports]


def assert_close(actual, expected, steps=0):
    """Floats are within the error budget, and integers within `steps`."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "c":
            got, wanted = got.view(np.float32), wanted.view(np.float32)
        if wanted.dtype.kind == "f":
            assert relative_error(got, wanted) <= ERROR_BUDGET
        else:
            np.testing.assert_allclose(got.astype(np.int64), wanted, rtol=0, atol=steps)


def check(batch, model, expected=None, steps=0):
    """Compares with LiteRT: compiled, interpreted, and with every dimension open."""
    feeds = model.main.feeds
    expected = expected or Reference(model).run(feeds)
    contents = bytes(model)
    assert_close(batch.run(contents, feeds, "interp").outputs, expected, steps)
    assert_close(batch.run(bytes(model.with_open_inputs()), feeds).outputs, expected, steps)
    compiled = batch.run(contents, feeds)
    assert_close(compiled.outputs, expected, steps)
    return compiled


def run_calls(tools, model, calls):
    """The outputs of one session, stacked. Each input has a leading axis that counts the calls."""
    graph = model.main.table
    inputs = {graph.tensors[index].name: x for index, x in zip(graph.inputs, calls, strict=True)}
    outputs = tools.run(tools.compile(save(tools, model)), inputs, "--stream")
    return [outputs[graph.tensors[index].name] for index in graph.outputs]


def check_calls(tools, model, calls, steps=0):
    reference = Reference(model)
    runs = [reference.run(inputs) for inputs in zip(*calls, strict=True)]
    expected = [np.stack(outputs) for outputs in zip(*runs, strict=True)]
    assert_close(run_calls(tools, model, calls), expected, steps)
    return expected
