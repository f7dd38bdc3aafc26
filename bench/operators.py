"""The cases of the operator sweep: small ONNX graphs, each at a size that the sweep chooses."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench import Arrays

OPSET = 20


class Graph:
    """Builds a model, and random inputs for it. Extents are drawn at a small or a large scale."""

    def __init__(self, seed: int, large: bool) -> None:
        self.random = np.random.default_rng(seed)
        self.large = large
        self.inputs: Arrays = {}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def extent(self, small: int, large: int) -> int:
        middle = large if self.large else small
        return int(self.random.integers(middle - middle // 4, middle + middle // 4 + 1))

    def matrix(self) -> tuple[int, ...]:
        return self.extent(24, 300), self.extent(40, 400)

    def image(self) -> tuple[int, ...]:
        return 1, self.extent(8, 48), self.extent(14, 48), self.extent(14, 48)

    def input(self, shape: Any, dtype: str = "f4", low: float = -1, high: float = 1) -> str:
        values = self.random.uniform(low, high, shape)
        return self.given(values > 0 if dtype == "?" else values.astype(dtype))

    def given(self, array: Any) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def constant(self, values: Any, dtype: str = "i8") -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weights(self, shape: Any, dtype: str = "f4", low: float = -0.1) -> str:
        return self.constant(self.random.uniform(low, low + 0.2, shape), dtype)

    def op(self, op: str, *operands: str, results: int = 1, **attributes: Any) -> str:
        """Gives the last of the results."""
        names = [f"y{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(op, operands, names, **attributes))
        return names[-1]

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, self.constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9
        )


Case = Callable[[Graph], object]
Cases = Iterator[tuple[str, Case]]


def on_matrices(
    g: Graph, op: str, dtype: str, count: int = 1, low: float = 1, high: float = 90, **given: Any
) -> str:
    shape = g.matrix()
    low = -high if dtype == "?" else low
    return g.op(op, *(g.input(shape, dtype, low, high) for _ in range(count)), **given)


def with_constants(g: Graph, op: str, dtype: str, constants: list[Any], **given: Any) -> str:
    """Floats among the constants are f32, and None is an absent operand."""
    operands = [
        "" if c is None else g.constant(c, "f4" if np.asarray(c).dtype.kind == "f" else "i8")
        for c in constants
    ]
    return g.op(op, g.input(g.image(), dtype, 0, 9), *operands, **given)


def on_image(op: str, *constants: Any, dtype: str = "f4", **attributes: Any) -> Case:
    return partial(with_constants, op=op, dtype=dtype, constants=list(constants), **attributes)


def where(g: Graph, dtype: str) -> str:
    shape = g.matrix()
    return g.op("Where", g.input(shape, "?"), g.input(shape, dtype), g.input(shape[1:], dtype))


def elementwise() -> Cases:
    unary = "Exp Log Sin Tan Asin Acos Atan Sinh Cosh Asinh Atanh Erf Softplus Round Mish"
    for op in unary.split():
        yield f"{op} f4", partial(on_matrices, op=op, dtype="f4", low=0.01, high=0.99)
    for dtype in "f2", "f8":
        for op in "Sqrt", "Tanh", "Relu", "Exp", "Sigmoid":
            yield f"{op} {dtype}", partial(on_matrices, op=op, dtype=dtype, high=9)
    binary = {
        "Add": "f2 f8 i1 u1 i2 i4 i8",
        "Mul": "f4 f8 u4",
        "Div": "f4 f8 i4 i8",
        "Max": "f8 i8 u1",
        "Mod": "i4 i8",
        "Less": "f4 f8 i8 i1",
        "And": "?",
        "BitwiseXor": "u1 u4",
    }
    for op, dtypes in binary.items():
        for dtype in dtypes.split():
            yield f"{op} {dtype}", partial(on_matrices, op=op, dtype=dtype, count=2)
    yield "Pow f4", partial(on_matrices, op="Pow", dtype="f4", count=2, high=3)
    yield "Mod f4", partial(on_matrices, op="Mod", dtype="f4", count=2, fmod=1)
    shift = partial(on_matrices, op="BitShift", count=2, high=7, direction="RIGHT")
    yield "BitShift u4", partial(shift, dtype="u4")
    yield "IsNaN f4", partial(on_matrices, op="IsNaN", dtype="f4")
    yield "Sign i8", partial(on_matrices, op="Sign", dtype="i8")
    for pair in "f4>f2", "f2>f4", "f8>f4", "f4>f8", "f4>i8", "f4>i4", "f4>u1", "i8>f4", "i2>f4":
        to = helper.np_dtype_to_tensor_dtype(np.dtype(pair[3:]))
        yield f"Cast {pair}", partial(on_matrices, op="Cast", dtype=pair[:2], to=to)
    for dtype in "f4", "f2", "i8":
        yield f"Where {dtype}", partial(where, dtype=dtype)


def reductions() -> Cases:
    for place, axes in ("rows", [3]), ("channels", [1]):
        for op in "Sum", "Max", "L2", "LogSumExp":
            yield f"Reduce{op} {place} f4", on_image(f"Reduce{op}", axes)
        for dtype in "i4", "i8", "f8", "f2":
            yield f"ReduceSum {place} {dtype}", on_image("ReduceSum", axes, dtype=dtype)
        yield f"ReduceMax {place} i8", on_image("ReduceMax", axes, dtype="i8")
        for dtype in "f4", "i4", "u1":
            yield f"ArgMax {place} {dtype}", on_image("ArgMax", dtype=dtype, axis=axes[0])
        for dtype in "f4", "i8":
            yield f"CumSum {place} {dtype}", on_image("CumSum", axes[0], dtype=dtype)
        for op in "Softmax", "LogSoftmax", "Hardmax", "LpNormalization":
            yield f"{op} {place}", on_image(op, axis=axes[0])
        yield f"TopK {place}", on_image("TopK", [3], axis=axes[0], results=2)
    yield (
        "TopK long",
        lambda g: g.op("TopK", g.input(g.extent(900, 90000)), g.constant([300]), results=2),
    )
    yield "NonZero", partial(on_matrices, op="NonZero", dtype="?")
    yield "Unique", lambda g: g.op("Unique", g.input(g.extent(200, 9000), "i8", 0, 99))


def indexed(g: Graph, op: str, dtype: str = "f4", **attributes: Any) -> str:
    rows, columns = g.matrix()
    indices = g.input((rows, 1) if op.endswith("ND") else (rows, columns), "i8", 0, rows)
    updates = [g.input((rows, columns), dtype, 0, 9)] if op.startswith("Scatter") else []
    return g.op(op, g.input((rows, columns), dtype, 0, 9), indices, *updates, **attributes)


def channel_shuffle(g: Graph) -> str:
    _, channels, height, width = g.image()
    x = g.input((1, 4, channels, height, width))
    return g.op("Transpose", x, perm=[0, 2, 1, 3, 4])


def joined(g: Graph, axis: int) -> str:
    shape = g.image()
    return g.op("Concat", g.input(shape), g.input(shape), axis=axis)


def one_hot(g: Graph) -> str:
    rows, depth = g.matrix()
    return g.op(
        "OneHot", g.input(rows, "i8", 0, depth), g.constant(depth), g.constant([0, 1], "f4")
    )


def counted(g: Graph) -> str:
    return g.op("Range", g.constant(0), g.given(np.array(g.extent(200, 50000))), g.constant(1))


def compress(g: Graph) -> str:
    shape = g.matrix()
    return g.op("Compress", g.input(shape), g.input(shape[0], "?"), axis=0)


def movement() -> Cases:
    for dtype in "f4", "u1", "i8":
        yield f"Transpose {dtype}", on_image("Transpose", dtype=dtype, perm=[0, 2, 3, 1])
    yield "Transpose shuffle", channel_shuffle
    for axis in 1, 3:
        yield f"Slice reversed {axis}", on_image("Slice", [-1], [-999], [axis], [-1])
        yield f"Slice strided {axis}", on_image("Slice", [0], [999], [axis], [2])
        yield f"Gather {axis}", on_image("Gather", [3, 1, 2, 0, 4], axis=axis)
    for mode in "constant", "reflect", "edge":
        yield f"Pad {mode}", on_image("Pad", [0, 0, 2, 2, 0, 0, 2, 2], mode=mode)
    for axis in 1, 3:
        yield f"Concat {axis}", partial(joined, axis=axis)
        yield f"Split {axis}", on_image("Split", axis=axis, results=2, num_outputs=2)
    yield "Expand", on_image("Expand", [3, 1, 1, 1])
    yield "Tile", on_image("Tile", [1, 1, 2, 2])
    yield "Trilu", on_image("Trilu")
    yield (
        "DepthToSpace",
        lambda g: g.op("DepthToSpace", g.input((1, 16, *g.image()[2:])), blocksize=2),
    )
    yield "OneHot", one_hot
    yield "Range", counted
    yield "Compress", compress
    for op in "GatherElements", "GatherND":
        yield op, partial(indexed, op=op)
    for op in "ScatterElements", "ScatterND":
        for reduction, dtype in ("add", "f4"), ("max", "f4"), ("add", "i8"):
            yield (
                f"{op} {reduction} {dtype}",
                partial(indexed, op=op, dtype=dtype, reduction=reduction),
            )


def boxes(g: Graph, count: int, side: float) -> Any:
    corners = g.random.uniform(0, side * 0.7, (count, 2))
    return np.hstack([corners, corners + g.random.uniform(1, side * 0.3, (count, 2))]).astype("f4")


def suppression(g: Graph) -> str:
    count = g.extent(100, 2000)
    operands = g.given(boxes(g, count, 200)[None]), g.input((1, 3, count), low=0)
    limits = g.constant([200]), g.constant([0.5], "f4"), g.constant([0.3], "f4")
    return g.op("NonMaxSuppression", *operands, *limits)


def roi_align(g: Graph, **attributes: Any) -> str:
    shape, count = g.image(), g.extent(8, 50)
    operands = g.input(shape), g.given(boxes(g, count, shape[2])), g.constant([0] * count)
    return g.op("RoiAlign", *operands, output_height=7, output_width=7, **attributes)


def grid_sample(g: Graph, channels: int, **attributes: Any) -> str:
    sides = g.image()[2:]
    return g.op("GridSample", g.input((1, channels, *sides)), g.input((1, *sides, 2)), **attributes)


def normalized(g: Graph, op: str, count: int, axis: int = 1) -> str:
    shape = g.image()
    return g.op(op, g.input(shape), *(g.weights(shape[axis], low=1) for _ in range(count)))


def images() -> Cases:
    for mode in "nearest", "linear", "cubic":
        for scale in 2.0, 0.6:
            yield (
                f"Resize {mode} {scale}",
                on_image("Resize", None, [1, 1, scale, scale], mode=mode),
            )
        yield f"GridSample {mode}", partial(grid_sample, channels=32, mode=mode)
    yield "GridSample rgb", partial(grid_sample, channels=3, padding_mode="border")
    yield "Resize nearest u1", on_image("Resize", None, [1, 1, 1.5, 1.5], dtype="u1")
    for op in "MaxPool", "AveragePool", "LpPool":
        for side in 3, 9:
            yield f"{op} {side}", on_image(op, kernel_shape=[side] * 2, pads=[side // 2] * 4)
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield "MaxPool u1", on_image("MaxPool", dtype="u1", **halving)
    yield "MaxPool indices", on_image("MaxPool", results=2, dtype="f4", **halving)
    yield "LRN", on_image("LRN", size=5)
    yield "BatchNormalization", partial(normalized, op="BatchNormalization", count=4)
    yield "InstanceNormalization", partial(normalized, op="InstanceNormalization", count=2)
    yield "LayerNormalization", partial(normalized, op="LayerNormalization", count=2, axis=-1)
    yield "NonMaxSuppression", suppression
    yield "RoiAlign", partial(roi_align, sampling_ratio=2)
    yield "RoiAlign adaptive", roi_align


def dense(g: Graph, dtype: str) -> str:
    rows, depth = g.matrix()
    return g.op(
        "MatMul", g.input((rows // 4, depth), dtype, -3, 3), g.weights((depth, depth), dtype, 1)
    )


def convolution(g: Graph, dtype: str) -> str:
    shape = g.image()
    x = g.op("Conv", g.input(shape, dtype), g.weights((32, shape[1], 3, 3), dtype))
    return g.op("MaxPool", g.op("Relu", x), kernel_shape=[2, 2])


def layer(g: Graph) -> str:
    rows, depth = g.matrix()
    weights = g.weights((depth, depth), "f8"), g.weights(depth, "f8")
    return g.op("Relu", g.op("Gemm", g.input((rows // 4, depth), "f8"), *weights, transB=1))


def depthwise(g: Graph) -> str:
    shape = g.image()
    return g.op("Conv", g.input(shape), g.weights((shape[1], 1, 3, 3)), group=shape[1])


def transposed(g: Graph) -> str:
    shape = g.image()
    return g.op("ConvTranspose", g.input(shape), g.weights((shape[1], 8, 4, 4)), strides=[2, 2])


def recurrent(g: Graph, op: str, gates: int) -> str:
    cells = g.extent(16, 128)
    weights = (g.weights((1, gates * cells, cells)) for _ in range(2))
    return g.op(op, g.input((g.extent(4, 32), 1, cells)), *weights, hidden_size=cells)


def einsum(g: Graph, equation: str) -> str:
    sizes = {letter: g.extent(6, 32) for letter in sorted(set(equation))}
    terms = equation.partition("->")[0].split(",")
    return g.op("Einsum", *(g.input([sizes[i] for i in term]) for term in terms), equation=equation)


def fourier(g: Graph, length: int, parts: int) -> str:
    return g.op("DFT", g.input((g.extent(2, 32), length, parts)))


def spectrogram(g: Graph) -> str:
    window = g.constant(np.hanning(512), "f4")
    return g.op("STFT", g.input((1, g.extent(1000, 16000), 1)), g.constant(160), window)


def products() -> Cases:
    for dtype in "f4", "f2", "f8", "i4", "i8":
        yield f"MatMul {dtype}", partial(dense, dtype=dtype)
    yield "Gemm f8", layer
    for dtype in "f4", "f2":
        yield f"Conv {dtype}", partial(convolution, dtype=dtype)
    yield "Conv depthwise", depthwise
    yield "ConvTranspose", transposed
    for op, gates in ("RNN", 1), ("GRU", 3), ("LSTM", 4):
        yield op, partial(recurrent, op=op, gates=gates)
    for equation in (
        "bhid,bhjd->bhij",
        "bchw,bkc->bkhw",
        "bij,bij->bi",
        "bi,bj->bij",
        "ibh,hnd->ibnd",
    ):
        yield f"Einsum {equation}", partial(einsum, equation=equation)
    for length, parts in (256, 1), (256, 2), (100, 1):
        yield f"DFT {length}x{parts}", partial(fourier, length=length, parts=parts)
    yield "STFT", spectrogram


def scaling(g: Graph, scale: float = 1 / 64) -> tuple[str, str]:
    return g.constant(scale, "f4"), g.constant(128, "u1")


def conversion(g: Graph, op: str, dtype: str) -> str:
    return g.op(op, g.input(g.matrix(), dtype, 0, 3), *scaling(g))


def integer_product(g: Graph) -> str:
    rows, depth = g.matrix()
    weights = g.constant(g.random.integers(-63, 64, (depth, depth)), "i1")
    return g.op("MatMulInteger", g.input((rows // 4, depth), "u1", 0, 255), weights)


def integer_convolution(g: Graph) -> str:
    shape = g.image()
    weights = g.constant(g.random.integers(-63, 64, (32, shape[1], 3, 3)), "i1")
    filters = weights, g.constant(1 / 64, "f4"), g.constant(0, "i1")
    return g.op("QLinearConv", g.input(shape, "u1", 0, 255), *scaling(g), *filters, *scaling(g, 1))


def quantized() -> Cases:
    yield "QuantizeLinear", partial(conversion, op="QuantizeLinear", dtype="f4")
    yield "DequantizeLinear", partial(conversion, op="DequantizeLinear", dtype="u1")
    yield "DynamicQuantizeLinear", on_image("DynamicQuantizeLinear", results=3)
    yield "MatMulInteger", integer_product
    yield "QLinearConv", integer_convolution


def all_cases() -> Cases:
    for family in elementwise, reductions, movement, images, products, quantized:
        for name, case in family():
            yield f"{family.__name__}/{name}", case
