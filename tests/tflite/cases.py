"""Models of one operator each, with unequal sizes, in float and in the integer types."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from flatbuffers import flexbuffers

from tests.tflite.models import (
    RANDOM,
    Model,
    Tensor,
    const,
    floats,
    integers,
    per_axis,
    quantized,
    reseed,
    result,
    single,
    table,
)

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
BOOL, INT32, INT64 = result("BOOL"), result("INT32"), result("INT64")
# Each integer type with a zero point for inputs and one for outputs.
INTEGER_TYPES = [(np.int8, -7, 11), (np.uint8, 120, 99), (np.int16, 0, 0)]


@dataclass
class Case:
    name: str
    model: Model
    steps: int = 0  # that an integer result may be from LiteRT's


def like(x):
    """A result of x's type and quantisation."""
    x = x if isinstance(x, Tensor) else Tensor(np.asarray(x))
    return result(x.data.dtype.name.upper(), x.scale, x.zero)


def case(name, inputs, outputs=None, options=None, steps=0):
    """By default the result is like the first input."""
    return Case(name, single(name, inputs, outputs or [like(inputs[0])], options), steps)


def spanning(dtype, zero, width):
    """A result whose integers cover a range of this width."""
    return [result(np.dtype(dtype).name.upper(), width / 256 ** np.dtype(dtype).itemsize, zero)]


def flags(*shape):
    return floats(*shape) > 0


def unary():
    names = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
    for name in (names + " SIGN SIN SQUARE TANH ZEROS_LIKE").split():
        yield case(name, [floats(3, 7, low=-8, high=8)])
    for name in ["LOG", "RSQRT", "SQRT"]:
        yield case(name, [floats(3, 7, low=0.1, high=8)])
    yield case("ROUND", [np.arange(-3, 3, 0.25, np.float32)])
    yield case("LOGICAL_NOT", [flags(3, 7)])
    yield case("LEAKY_RELU", [floats(3, 7)], None, table("LeakyReluOptions", alpha=0.3))
    for approximate in [False, True]:
        yield case("GELU", [floats(3, 7) * 3], None, table("GeluOptions", approximate=approximate))
    for low, high, bits, narrow in [
        (-0.7, 0.9, 8, False),
        (0.1, 0.6, 4, False),
        (-1, -0.2, 5, False),
    ]:
        options = table("FakeQuantOptions", min=low, max=high, numBits=bits, narrowRange=narrow)
        yield case("FAKE_QUANT", [floats(5, 7)], None, options)
    options = table("BucketizeOptions", boundaries=[-3, 0, 2.5])
    yield case("BUCKETIZE", [integers(3, 7).astype(np.float32)], [INT32], options)


def binary():
    for name, options in [("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul"), ("DIV", "Div")]:
        for activation in [0, RELU, RELU_N1_TO_1, RELU6]:
            chosen = table(options + "Options", fusedActivationFunction=activation)
            yield case(name, [floats(3, 1, 7) * 5, floats(5, 7, low=0.5, high=2)], None, chosen)
        yield case(name, [integers(3, 7), integers(7, low=1)], None, chosen)
    for name in ["MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"]:
        yield case(name, [floats(2, 3, 5, 7), floats(1, 5, 7)])
    for name in ["ATAN2", *("STABLEHLO_" + op for op in ["ADD", "MAXIMUM", "MINIMUM", "MULTIPLY"])]:
        yield case(name, [floats(3, 7), floats(3, 7)])
    divisors = np.array([-4, -3, -1, 1, 2, 5, 7], np.int32)
    for name, dtype in itertools.product(["FLOOR_DIV", "FLOOR_MOD"], [np.int32, np.float32]):
        yield case(name, [integers(5, 7).astype(dtype), divisors.astype(dtype)])
    yield case("FLOOR_DIV", [np.int32([-(2**31), 2**31 - 1]), np.int32([3, -3])])
    for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield case(name, [integers(5, 7, low=0, high=2), integers(7, low=0, high=2)], [BOOL])
        yield case(name, [quantized(5, 7, scale=0.5, zero=3), quantized(7, scale=0.25)], [BOOL])
    for name in ["LOGICAL_AND", "LOGICAL_OR", "STABLEHLO_AND"]:
        yield case(name, [flags(3, 7), flags(3, 7)])
    yield case("POW", [floats(3, 7, low=0.1), floats(7)])
    yield case("BITWISE_XOR", [integers(3, 7), integers(7)])
    yield case("RIGHT_SHIFT", [integers(3, 7) * 99, np.array([-1, 0, 1, 3, 31, 32, 50], np.int32)])
    yield case("ADD_N", [floats(3, 7) for _ in range(3)])
    for name, shape in [("SELECT", (3, 3)), ("SELECT", (3,)), ("SELECT_V2", (3,))]:
        condition = np.resize([True, False], shape)
        yield case(name, [condition, floats(3, 3), floats(3, 3)], [result()])


def conversions():
    z = (floats(3, 7) + 1j * floats(3, 7)).astype(np.complex64)
    for x, kind in [(floats(3, 7) * 9, "INT32"), (integers(3, 7), "BOOL"), (z, "FLOAT32")]:
        yield case("CAST", [x], [result(kind)])
    yield case("CAST", [floats(3, 7)], [result("COMPLEX64")])
    yield case("BITCAST", [integers(3, 7)], [result("INT8")])
    for name in ["REAL", "IMAG", "COMPLEX_ABS"]:
        yield case(name, [z], [result()])
    for shape, lengths in [((3, 1, 13), [1, 16]), ((2, 5, 11), [4, 8])]:
        yield case("RFFT2D", [floats(*shape), const(lengths)], [result("COMPLEX64")])
    yield case("DEQUANTIZE", [floats(3, 7).astype(np.float16)], [result()])
    yield case("DEQUANTIZE", [replace(per_axis(3, 7, axis=1), constant=False)], [result()])
    for dtype, zero, other in INTEGER_TYPES:
        yield case("DEQUANTIZE", [quantized(3, 7, dtype=dtype, zero=zero)], [result()])
        yield case("QUANTIZE", [floats(3, 7)], spanning(dtype, other, 1.5))
        yield case("QUANTIZE", [quantized(3, 7, zero=5)], spanning(dtype, other, 1.5), steps=1)


def strided_slices():
    def strided(shape, begin, end, strides, fed=False, **masks):
        bounds = [np.array(bound, np.int32) for bound in [begin, end, strides]]
        inputs = [floats(*shape), *(bounds if fed else map(const, bounds))]
        return case("STRIDED_SLICE", inputs, None, table("StridedSliceOptions", **masks))

    shape = (3, 5, 7)
    for fed in [False, True]:
        yield strided(shape, [1, -4, 0], [3, 99, -1], [1, 2, 3], fed)
        yield strided(shape, [1, 3, 5], [2, 0, 2], [-1, -2, 1], fed, beginMask=5, endMask=3)
        yield strided(shape, [-1, 1, 2], [0, 4, 3], [1, 1, 1], fed, shrinkAxisMask=5)
        yield strided(shape, [0, 2, 0], [0, 3, 0], [1] * 3, fed, ellipsisMask=1, newAxisMask=4)
    masks = {"newAxisMask": 1, "shrinkAxisMask": 10, "ellipsisMask": 4}
    yield strided(shape, [0, 1, 0, 4], [0, 2, 0, 5], [1] * 4, **masks)
    yield strided(shape, [1], [3], [1])
    yield strided(shape, [1, 1, 2], [2, 3, 4], [1, 1, 1], offset=True)
    yield strided(shape, [2, 0, 0], [1, 5, 7], [1, 1, 1])


def movement():
    for x in [floats(2, 3, 5, 4), quantized(2, 3, 5, 4, zero=-9)]:
        pads = const([[0, 1], [2, 1], [1, 3], [0, 0]])
        yield case("RESHAPE", [x, const([5, -1, 2])])
        yield case("EXPAND_DIMS", [x, const(-2)])
        yield case("TRANSPOSE", [x, const([2, 0, 3, 1])])
        yield case("REVERSE_V2", [x, const([1, 2])])
        yield case("TILE", [x, const([2, 1, 3, 1])])
        yield case("BROADCAST_TO", [x, const([3, 2, 3, 5, 4])])
        yield case("SLICE", [x, const([1, 0, 2, 1]), const([1, -1, 2, -1])])
        yield case("PAD", [x, pads])
        for mode in [0, 1]:
            yield case("MIRROR_PAD", [x, pads], None, table("MirrorPadOptions", mode=mode))
        yield case("CONCATENATION", [x, x], None, table("ConcatenationOptions", axis=-2))
        yield case("PACK", [x, x, x], None, table("PackOptions", valuesCount=3, axis=-1))
        yield case("UNPACK", [x], [like(x)] * 3, table("UnpackOptions", num=3, axis=1))
        yield case("SPLIT", [const(-1), x], [like(x)] * 2, table("SplitOptions", numSplits=2))
        options = table("SplitVOptions", numSplits=3)
        yield case("SPLIT_V", [x, const([1, -1, 2]), const(2)], [like(x)] * 3, options)
        yield case("DEPTH_TO_SPACE", [x], None, table("DepthToSpaceOptions", blockSize=2))
        yield case("SPACE_TO_BATCH_ND", [x, const([2, 3]), const([[1, 2], [0, 1]])])
        yield case("SHAPE", [x], [INT32], table("ShapeOptions", outType=2))
        yield case("RANK", [x], [INT32])
    x = floats(3, 5, 7)
    yield case("RESHAPE", [x], None, table("ReshapeOptions", newShape=[7, 15]))
    yield case("RESHAPE", [floats(1, 1)], None, table("ReshapeOptions", newShape=[0]))
    yield case("RESHAPE", [x, np.array([-1, 3], np.int32)])
    for axes in [[], [-2], [0, 2]]:
        yield case("SQUEEZE", [floats(1, 3, 1, 5)], None, table("SqueezeOptions", squeezeDims=axes))
    yield case("SLICE", [x, np.array([1, 2, 0], np.int32), np.array([2, -1, 3], np.int32)])
    yield case("PADV2", [x, np.array([[1, 0], [0, 2], [3, 1]], np.int32), const([0.5])])
    parts = [quantized(3, 2, dtype=np.uint8, zero=zero, scale=zero / 999) for zero in [90, 130]]
    yield case("CONCATENATION", parts, None, table("ConcatenationOptions", axis=1), steps=1)
    options = table("SpaceToDepthOptions", blockSize=2)
    yield case("SPACE_TO_DEPTH", [floats(2, 6, 10, 3)], None, options)
    yield case("BATCH_TO_SPACE_ND", [floats(12, 3, 5, 2), const([2, 3]), const([[1, 0], [2, 1]])])
    yield case("BATCH_TO_SPACE_ND", [floats(6, 5, 2), const([3]), const([[1, 2]])])
    for shape, start in [((3, 2, 7), [0, 1, 0]), ((2, 2, 3), [9, 1, -2])]:
        yield case("DYNAMIC_UPDATE_SLICE", [x, floats(*shape), np.array(start, np.int32)])
    yield case("DILATE", [x, const([2, 1, 3]), const(0.5)])
    yield case("FILL", [np.array([3, 5], np.int32), np.float32(2.5)], [result()])
    yield case("RANGE", [np.int32(9), np.int32(-2), np.int32(-3)])
    yield case("BROADCAST_ARGS", [np.array([3, 1, 7], np.int32), np.array([5, 1], np.int32)])
    yield from strided_slices()


def indexing():
    x = floats(3, 5, 7)
    for axis, batch_dims in [(0, 0), (-1, 0), (2, 1), (1, -1)]:
        options = table("GatherOptions", axis=axis, batchDims=batch_dims)
        yield case("GATHER", [x, integers(3, 4, low=0, high=2)], None, options)
    yield case("GATHER_ND", [x, integers(4, 2, low=0, high=2)])
    yield case("EMBEDDING_LOOKUP", [integers(6, low=0, high=2), const(x)], [result()])
    yield case(
        "SCATTER_ND", [integers(9, 1, low=0, high=3), floats(9, 5), const([4, 5])], [like(x)]
    )
    for places, shape in [([[0, 1], [2, 4]], [3, 5]), ([1, 4], [7])]:
        inputs = [np.array(places, np.int32), const(shape), floats(2), const(0.5)]
        yield case("SPARSE_TO_DENSE", inputs, [result()], table("SparseToDenseOptions"))
    yield case("SEGMENT_SUM", [floats(5, 3), np.array([0, 0, 1, 2, 2], np.int32)])
    ids = np.array([[3, 0, -1, 3, 1], [0, 0, 1, 3, -1], [1, 1, 1, 0, 3]], np.int32)
    for kind, data in itertools.product(["MAX", "MIN", "PROD", "SUM"], [x, integers(3, 5, 2)]):
        yield case(f"UNSORTED_SEGMENT_{kind}", [data, ids, const([4])])
    yield case("WHERE", [flags(3, 5)], [INT64])
    for axis in [-1, 1]:
        inputs = [ids, const(3), const(2.0), const(-1.0)]
        yield case("ONE_HOT", inputs, [result()], table("OneHotOptions", axis=axis))
    options = table("ReverseSequenceOptions", seqDim=2, batchDim=0)
    yield case("REVERSE_SEQUENCE", [x, np.array([7, 2, 4], np.int32)], None, options)
    yield case("MATRIX_DIAG", [floats(3, 5)])
    yield case("MATRIX_SET_DIAG", [x, floats(3, 5)])
    yield case("MATRIX_SET_DIAG", [floats(7, 3), floats(3)])
    yield case("TOPK_V2", [integers(3, 11), const(4)], [INT32, INT32])
    yield case("UNIQUE", [integers(19)], [INT32, INT32], table("UniqueOptions", idxOutType=2))


def reductions():
    x = floats(3, 5, 7)
    for name in ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"]:
        for axes, keep in [([0, -1, 2], False), (1, True)]:
            yield case(name, [x, const(axes)], None, table("ReducerOptions", keepDims=keep))
    for name in ["REDUCE_ANY", "REDUCE_ALL"]:
        yield case(name, [flags(9, 2), const([1])], None, table("ReducerOptions"))
    yield case("ARG_MAX", [x, const(1)], [INT32], table("ArgMaxOptions", outputType=2))
    yield case(
        "ARG_MIN", [integers(5, 9), const([-1])], [INT64], table("ArgMinOptions", outputType=4)
    )
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        options = table("CumsumOptions", exclusive=exclusive, reverse=reverse)
        yield case("CUMSUM", [x, const(1)], None, options)
    for beta in [1, 0.4]:
        yield case("SOFTMAX", [x], None, table("SoftmaxOptions", beta=beta))
    yield case("LOG_SOFTMAX", [x])
    yield case("L2_NORMALIZATION", [x * flags(3, 5, 1)], None, table("L2NormOptions"))
    for radius in [2, 20]:
        options = table(
            "LocalResponseNormalizationOptions", radius=radius, bias=2, alpha=0.3, beta=0.75
        )
        yield case("LOCAL_RESPONSE_NORMALIZATION", [floats(2, 3, 5, 11)], None, options)


def conv_options(kind, padding=SAME, strides=(1, 1), **fields):
    return table(
        kind + "Options", padding=padding, strideH=strides[0], strideW=strides[1], **fields
    )


def windows():
    x = floats(2, 11, 13, 6)
    for padding, strides in itertools.product([SAME, VALID], [(1, 1), (2, 3)]):
        more = {"dilationHFactor": 3, "dilationWFactor": 2, "fusedActivationFunction": RELU6}
        options = conv_options("Conv2D", padding, strides, **more)
        for depth in [6, 2]:
            yield case(
                "CONV_2D", [x, const(floats(9, 2, 3, depth)), const(floats(9))], None, options
            )
        options = conv_options("DepthwiseConv2D", padding, strides, depthMultiplier=2, **more)
        yield case("DEPTHWISE_CONV_2D", [x, floats(1, 2, 3, 12), floats(12)], None, options)
        options = conv_options("Conv3D", padding, strides, strideD=2, dilationDFactor=2, **more)
        inputs = [floats(2, 5, 7, 11, 3), const(floats(2, 2, 3, 3, 5)), const(floats(5))]
        yield case("CONV_3D", inputs, None, options)
        options = conv_options(
            "Pool2D", padding, strides, filterHeight=2, filterWidth=5, fusedActivationFunction=RELU
        )
        for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]:
            yield case(name, [x], None, options)
    for padding, size in [(SAME, [10, 21]), (SAME, [9, 19]), (VALID, [11, 22]), (VALID, [12, 24])]:
        weights, bias = const(floats(5, 3, 4, 3)), const(floats(5))
        options = conv_options("TransposeConv", padding, (2, 3), fusedActivationFunction=RELU)
        for shape in [const([2, *size, 5]), np.array([2, *size, 5], np.int32)]:
            yield case(
                "TRANSPOSE_CONV", [shape, weights, floats(2, 5, 7, 3), bias], [like(x)], options
            )
        inputs = [
            const([2, 3, *size, 5]),
            const(floats(1, 3, 4, 5, 3)),
            floats(2, 3, 5, 7, 3),
            bias,
        ]
        options = conv_options("Conv3D", padding, (2, 3), strideD=1)
        yield case("CONV_3D_TRANSPOSE", inputs, [like(x)], options)
    for corners, centres in [(False, False), (True, False), (False, True)]:
        modes = {"alignCorners": corners, "halfPixelCenters": centres}
        for size in [[22, 26], [7, 30], [1, 5]]:
            options = table("ResizeBilinearOptions", **modes)
            yield case("RESIZE_BILINEAR", [x, const(size)], None, options)
            options = table("ResizeNearestNeighborOptions", **modes)
            yield case("RESIZE_NEAREST_NEIGHBOR", [x, const(size)], None, options)


def products():
    for shape, keep in [((3, 10), False), ((3, 2, 10), True), ((3, 4, 5), False), ((10,), False)]:
        options = table("FullyConnectedOptions", keepNumDims=keep, fusedActivationFunction=RELU)
        for bias in [const(floats(7)), None]:
            yield case(
                "FULLY_CONNECTED", [floats(*shape), const(floats(7, 10)), bias], None, options
            )
    for a, b in itertools.product([False, True], repeat=2):
        inputs = [floats(2, 1, *(5, 3)[:: 1 if a else -1]), floats(4, *(7, 5)[:: 1 if b else -1])]
        yield case("BATCH_MATMUL", inputs, None, table("BatchMatMulOptions", adjX=a, adjY=b))


def bias_for(x, weights, count):
    dtype = np.int64 if x.data.dtype == np.int16 else np.int32
    scale = x.scale * np.asarray(weights.scale)
    data = (floats(count) / 4 * np.max(scale) ** -1).astype(dtype)
    return Tensor(data, True, scale=scale, zero=np.zeros_like(scale, int))


def integer_linear(dtype, zero, other):
    def weights(*shape, axis=0):
        if dtype == np.uint8:
            return quantized(*shape, dtype=dtype, zero=135, constant=True)
        return per_axis(*shape, axis=axis, spread=4)

    x, out = quantized(2, 5, 7, 6, dtype=dtype, zero=zero), spanning(dtype, other, 8)
    for activation in [0, RELU6]:
        w = weights(9, 3, 2, 6)
        options = conv_options("Conv2D", SAME, (1, 2), fusedActivationFunction=activation)
        yield case("CONV_2D", [x, w, bias_for(x, w, 9)], out, options, 1)
    w = weights(1, 3, 2, 12, axis=3)
    options = conv_options("DepthwiseConv2D", depthMultiplier=2)
    yield case("DEPTHWISE_CONV_2D", [x, w, bias_for(x, w, 12)], out, options, 1)
    w = weights(5, 3, 3, 6)
    options = conv_options("TransposeConv", SAME, (2, 2))
    yield case("TRANSPOSE_CONV", [const([2, 10, 14, 5]), w, x, bias_for(x, w, 5)], out, options, 1)
    w = weights(11, 42)
    yield case(
        "FULLY_CONNECTED", [x, w, bias_for(x, w, 11)], out, table("FullyConnectedOptions"), 1
    )


def integer_operators():
    for dtype, zero, other in INTEGER_TYPES:
        yield from integer_linear(dtype, zero, other)
        x, y = (quantized(2, 5, 7, 6, dtype=dtype, zero=zero) for _ in range(2))
        y, out = replace(y, scale=y.scale * 0.7), spanning(dtype, other, 2.5)
        for name, kind in [("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul")]:
            yield case(name, [x, y], out, table(kind + "Options", fusedActivationFunction=RELU), 1)
        for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]:
            options = conv_options("Pool2D", SAME, (2, 1), filterHeight=3, filterWidth=2)
            yield case(name, [x], None, options, name == "AVERAGE_POOL_2D")
        yield case("MEAN", [x, const([1, 2])], out, table("ReducerOptions"), 1)
        yield case("RELU", [x], out, steps=1)
        yield case("LEAKY_RELU", [x], out, table("LeakyReluOptions", alpha=0.2), 1)
        yield case("MAXIMUM", [x, replace(y, scale=x.scale)])
        yield case("RESIZE_NEAREST_NEIGHBOR", [x, const([9, 4])])
    x = quantized(2, 5, 7, 6, scale=0.04, zero=-7)
    unit, signed = [result("INT8", 1 / 256, -128)], [result("INT8", 1 / 128)]
    yield case("LOGISTIC", [x], unit, steps=1)
    yield case("SOFTMAX", [x], unit, table("SoftmaxOptions", beta=1), 1)
    yield case("LOG_SOFTMAX", [x], [result("INT8", 1 / 16, 127)], steps=1)
    yield case("TANH", [x], signed, steps=1)
    yield case("L2_NORMALIZATION", [x], signed, table("L2NormOptions"), 1)
    for name in ["ABS", "ELU", "GELU", "HARD_SWISH"]:
        yield case(name, [x], spanning(np.int8, -60, 8), steps=1)
    yield case("PRELU", [x, quantized(6, constant=True)], spanning(np.int8, 3, 9), steps=1)
    yield case("SUM", [x, const([1])], spanning(np.int8, 3, 40), table("ReducerOptions"), 1)
    yield case("RESIZE_BILINEAR", [x, const([9, 11])], None, table("ResizeBilinearOptions"), 1)
    options, y = table("BatchMatMulOptions"), quantized(6, 3, zero=4)
    yield case("BATCH_MATMUL", [x, y], spanning(np.int8, 3, 20), options, 1)


def boxes(count):
    corners = floats(count, 2, low=0)
    return np.concatenate([corners, corners + floats(count, 2, low=0.2, high=0.6)], 1)


def suppressions():
    for most in [5, 40]:
        inputs = [boxes(30), floats(30, low=0), const(most), const(0.4), const(0.2)]
        yield case("NON_MAX_SUPPRESSION_V4", inputs, [INT32, INT32])
        for sigma in [0.0, 0.3]:
            yield case("NON_MAX_SUPPRESSION_V5", [*inputs, const(sigma)], [INT32, result(), INT32])


def detection(regular, classes_per_box=1, threshold=0.5, integer=False):
    options = {
        **{"max_detections": 6, "max_classes_per_detection": classes_per_box, "num_classes": 4},
        **{"use_regular_nms": regular, "detections_per_class": 3, "nms_iou_threshold": 0.3},
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
        "nms_score_threshold": threshold,
    }
    anchors = np.concatenate([floats(40, 2), floats(40, 2, low=0.3)], 1)
    inputs = [floats(1, 40, 6), floats(1, 40, 5, low=0), const(anchors)]
    if integer:
        scores = RANDOM.permutation(200).astype(np.uint8).reshape(1, 40, 5)
        inputs[:2] = quantized(1, 40, 4, dtype=np.uint8, zero=128), Tensor(scores, scale=1 / 200)
        inputs[2] = Tensor((np.abs(anchors) * 250).astype(np.uint8), True, scale=1 / 250)
    encoded = bytes(flexbuffers.Dumps(options))
    return case("TFLite_Detection_PostProcess", inputs, [result()] * 4, encoded)


reseed()
CASES = [
    *itertools.chain(unary(), binary(), conversions(), movement(), indexing(), reductions()),
    *itertools.chain(windows(), products(), integer_operators(), suppressions()),
    *(detection(False), detection(True), detection(False, 3), detection(False, integer=True)),
    detection(True, threshold=0.98),
]
