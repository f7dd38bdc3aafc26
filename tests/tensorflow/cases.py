"""A small graph or several for each operator."""

from dataclasses import replace

import numpy as np

from tests.tensorflow.graphs import (
    case,
    complexes,
    f32,
    floats,
    i32,
    integers,
    positive,
    raw,
    tf,
    truths,
)

CASES = {}


def call(name, *operands, **attributes):
    return getattr(raw, name).__wrapped__(*operands, **attributes)


def register(name, made):
    CASES[f"{name}-{sum(key.startswith(name + '-') for key in CASES)}"] = made


def add(names, *operands, keep=None, opens=True, producer=None, tolerance=1e-5, **attributes):
    """Arrays become inputs of the model, and other operands constants."""
    for name in names.split():

        def build(*inputs, name=name):
            given = iter(inputs)
            values = [next(given) if isinstance(x, np.ndarray) else x for x in operands]
            results = tf.nest.flatten(call(name, *values, **attributes))
            return results[:keep]

        arrays = [x for x in operands if isinstance(x, np.ndarray)]
        register(name, case(build, *arrays, opens=opens, producer=producer, tolerance=tolerance))


def weights(*shape):
    return floats(*shape).tolist()


def arithmetic():
    special = f32([0, -0.5, 0.5, 1.5, 2.5, -7, np.inf, -np.inf, np.nan])
    add("Abs Asinh Atan Cos Cosh Elu Erf Erfc Exp Expm1 LeakyRelu Neg Relu Selu", floats(3, 5))
    add("Sigmoid Sign Sin Sinh Softplus Softsign Square Tanh Softmax LogSoftmax", floats(3, 5))
    add("Acos Asin Atanh Tan", floats(3, 5, low=-0.9, high=0.9))
    add("Inv Log Log1p Reciprocal Rsqrt Sqrt Acosh", positive(3, 5) + 1)
    add("Ceil Floor Rint Round IsFinite IsInf IsNan", special)
    add("Relu6", floats(20) * 5)
    add("LeakyRelu", floats(7), alpha=1.5)
    add("Abs Neg Sign Square Invert", integers(7))
    add("LogicalNot", truths(7))
    add("LogicalAnd LogicalOr", truths(3, 1), truths(5))
    compare = "Equal NotEqual Less LessEqual Greater GreaterEqual "
    ring = "Add AddV2 Sub Mul Maximum Minimum SquaredDifference "
    divide = "Div FloorDiv FloorMod Mod TruncateDiv TruncateMod"
    add(compare + ring + divide + " RealDiv Atan2", floats(3, 1, 5), floats(2, 1))
    add(compare + ring + divide, integers(5, 4), i32([3, -3, 1, -7]))
    add("BitwiseAnd BitwiseOr BitwiseXor", integers(3, 5), integers(5))
    add("LeftShift RightShift", integers(3, 4), i32([0, 3, 40, -1]))
    add("Pow", positive(3, 5), floats(5))
    add("DivNoNan MulNoNan", f32([1, np.inf, 3]), f32([0, 0, 2]))
    add("Xdivy Xlogy Xlog1py", f32([0, 0, 3]), f32([0, -1, 2]))
    register(
        "ApproximateEqual", case(lambda x: raw.ApproximateEqual(x=x, y=-x, tolerance=2), floats(9))
    )
    register("AddN", case(lambda *x: raw.AddN(inputs=x), floats(4), floats(4), floats(4)))
    add("BiasAdd BiasAddV1", floats(2, 3, 5), floats(5))
    add("BiasAdd", floats(2, 3, 5, 7), floats(3), data_format="NCHW")
    add("ClipByValue", floats(3, 5), -0.5, 1.0)
    add("Select", truths(3), floats(3, 5), floats(3, 5))
    add("SelectV2", truths(5), floats(3, 5), floats(3, 1))
    for dtype in (tf.int32, tf.bool, tf.float16, tf.float64, tf.complex64):
        add("Cast", floats(9) * 3, DstT=dtype)
    add("Cast", complexes(5), DstT=tf.float32)
    add("Bitcast", floats(3), type=tf.uint8)


def signals():
    add("Angle ComplexAbs Conj Imag Real FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", complexes(2, 3, 4, 5))
    add("Add Sub Mul RealDiv", complexes(3, 5), complexes(5))
    add("Complex", floats(3, 5), floats(3, 5))
    for suffix, lengths in (("", [6]), ("2D", [3, 8]), ("3D", [2, 4, 5])):
        add("RFFT" + suffix, floats(2, 4, 9), lengths)
        spectrum = np.fft.rfftn(floats(2, 2, 4, 9), lengths, range(-len(lengths), 0))
        add("IRFFT" + suffix, spectrum.astype(np.complex64), lengths)
    register("stft", case(lambda x: tf.abs(tf.signal.stft(x, 12, 5, 16)), floats(2, 50)))
    for size, step in ((2, 1), (3, 2), (8, 8), (25, 7), (64, 30), (400, 9)):
        add("AudioSpectrogram", floats(200, 2), window_size=size, stride=step)
    add("AudioSpectrogram", floats(700, 1), window_size=480, stride=9, magnitude_squared=True)
    for rate in (16000, 22050, i32(16000), i32(8000)):
        add("Mfcc", positive(2, 3, 257), rate)
    limits = {"lower_frequency_limit": 300, "upper_frequency_limit": 7000}
    counts = {"filterbank_channel_count": 20, "dct_coefficient_count": 20}
    add("Mfcc", positive(1, 2, 129), 16000, **limits, **counts)


def movement():
    x = floats(2, 3, 5)
    add("Shape Size Rank ZerosLike OnesLike Identity Snapshot StopGradient PreventGradient", x)
    add("Shape Size", x, out_type=tf.int64)
    add("CheckNumerics CheckNumericsV2", x, message="x")
    add("EnsureShape", x, shape=[2, None, 5])
    register("ShapeN", case(lambda *x: raw.ShapeN(input=x), x, floats(7)))
    register("IdentityN", case(lambda *x: raw.IdentityN(input=x), x, integers(7)))
    register("Print", case(lambda x: raw.Print(input=x, data=["text"], first_n=0), x))
    add("PlaceholderWithDefault", x, shape=None)
    add("BroadcastArgs", i32([3, 1]), i32([2, 1, 5]))
    add("BroadcastTo", floats(3, 1), [2, 3, 5])
    add("Reshape", x, [5, -1])
    add("Reshape", x, i32([-1, 2]))
    add("Reshape", floats(0, 3), [3, 0])
    add("ExpandDims", x, -2)
    add("Squeeze", floats(1, 3, 1))
    add("Squeeze", floats(1, 3, 1), axis=[-1])
    add("Fill", i32([2, 3]), f32(1.5))
    add("Empty", i32([2, 3]), dtype=tf.int32, init=True)
    add("Range", i32(9), i32(-2), i32(-3))
    add("Range", f32(0.5), 3.0, 0.75)
    add("LinSpace", f32(1), f32(3), 5)
    add("Tile", x, [2, 1, 3])
    add("Transpose ConjugateTranspose", x, [2, 0, 1])
    add("ConjugateTranspose", complexes(2, 3), [1, 0])
    register("Concat", case(lambda *x: raw.Concat(concat_dim=1, values=x), x, floats(2, 1, 5)))
    register("ConcatV2", case(lambda *x: tf.concat(x, -1), x, floats(2, 3, 0), floats(2, 3, 2)))
    register("Pack", case(lambda *x: tf.stack(x, -2), x, -x))
    add("Unpack", x, num=3, axis=-2)
    add("Split", -1, floats(2, 6), num_split=3)
    add("SplitV", x, [1, -1, 2], 2, num_split=3)
    add("Slice", x, [0, 1, 2], [-1, 1, 2])
    add("Slice", x, i32([1, 0, 2]), i32([1, -1, 3]))
    for index in (np.s_[1], np.s_[..., None, ::-2], np.s_[-1, 1:, None, 4:0:-3], np.s_[:, 5:1]):
        register("StridedSlice", case(lambda x, index=index: x[index], x))
    register("StridedSlice", case(lambda x, i: x[:, i, i:], x, i32(-2)))
    add("TensorStridedSliceUpdate", x, [0, 2], [2, 0], [1, -1], floats(2, 2, 5))
    pads = [[0, 1], [2, 0], [1, 3]]
    add("Pad", x, pads)
    add("PadV2", x, i32(pads), 2.5)
    for mode in ("REFLECT", "SYMMETRIC"):
        add("MirrorPad", x, pads, mode=mode)
    add("Reverse", x, [True, False, True])
    add("ReverseV2", x, [-1, 1])
    add("ReverseSequence", x, i32([2, 5]), seq_dim=2)
    add("Roll", x, i32([1, -7, 0]), [1, -1, 0])
    add("DepthToSpace SpaceToDepth", floats(2, 4, 6, 8), block_size=2)
    add("SpaceToBatch BatchToSpace", floats(4, 3, 5, 2), [[1, 0], [2, 1]], block_size=2)
    add("SpaceToBatchND BatchToSpaceND", floats(6, 3, 6, 2), [2, 3], [[1, 0], [2, 1]])


def indexing():
    x = floats(4, 3, 5)
    add("Gather", x, i32([[3, 0]]))
    add("GatherV2", x, i32(2), -1)
    add("GatherV2", x, integers(4, 2, low=0, high=5), 2, batch_dims=1)
    places = i32([[0, 1], [3, 2], [1, 1]])
    add("GatherNd", x, places)
    add("ScatterNd", i32([[1], [0], [1]]), floats(3, 2), [4, 2])
    modes = ("Update", "Add", "Sub", "Max", "Min")
    add(" ".join("TensorScatter" + mode for mode in modes), x, places, floats(3, 5))
    add("SparseToDense", places, [4, 3], floats(3), 0.5, validate_indices=False)
    add("Where", truths(3, 5))
    add("OneHot", i32([[0, 3, -1, 9]]), 4, 2.0, -1.0, axis=1)
    add("TopKV2", x, 2)
    old = case(lambda x: raw.TopK(input=x, k=3), x, producer=6)
    register("TopK", replace(old, reference=lambda x: tf.math.top_k(x, 3)))
    add("InTopKV2", f32([[1, 2, 2], [3, 2, 1], [1, np.inf, 0]]), i32([2, 1, 1]), 1)
    add("CTCGreedyDecoder", floats(9, 2, 3), i32([9, 6]))
    add("CTCGreedyDecoder", floats(9, 2, 3), i32([4, 9]), merge_repeated=True, blank_index=0)
    add("LowerBound UpperBound", i32([[1, 3, 3, 7]]), i32([[0, 3, 8]]))
    add("Bucketize", f32([-1, 0, 0.5, 9]), boundaries=[0, 1, 2])
    add("Unique UniqueWithCounts InvertPermutation", i32([2, 0, 3, 1]))
    add("Unique UniqueWithCounts", integers(20, low=0, high=5))
    add("ListDiff", integers(9), integers(9))
    add("DynamicPartition", x, i32([0, 2, 0, 2]), num_partitions=3)
    for name in ("DynamicStitch", "ParallelDynamicStitch"):

        def stitch(a, b, name=name):
            return call(name, [[[3, 0]], [1, 2]], [a, b])

        register(name, case(stitch, floats(1, 2, 3), floats(2, 3)))
    add("MatrixBandPart", x, 1, 2)
    add("MatrixDiag MatrixDiagPart", x)
    add("MatrixDiagV2 MatrixDiagV3", x, 0, -1, -1, 0.0)
    add("MatrixDiagPartV2 MatrixDiagPartV3", x, 0, 0.0)
    add("MatrixSetDiag", x, floats(4, 3))
    add("MatrixSetDiagV2 MatrixSetDiagV3", x, floats(4, 3), 0)


def reductions():
    x = floats(4, 3, 5)
    add("Sum Mean Prod Max Min EuclideanNorm", x, [0, -1])
    add("Sum Mean Max", x, 1, keep_dims=True)
    add("Sum", x, i32([2]))
    add("Mean", integers(3, 5), 1)
    add("All Any", truths(5, 2), 1)
    add("ArgMax ArgMin", x, -2, output_type=tf.int32)
    add("ArgMax", i32([1, 5, 5]), 0)
    add("Cumsum Cumprod", x, 1)
    add("Cumsum Cumprod", x, -1, exclusive=True, reverse=True)
    add("L2Loss", x)
    add("SoftmaxCrossEntropyWithLogits", floats(3, 5), positive(3, 5), keep=1)
    add("SparseSoftmaxCrossEntropyWithLogits", floats(3, 5), i32([0, 4, 2]), keep=1)
    add("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", x, i32([0, 0, 2, 3]))
    for kind in ("Sum", "Max", "Min", "Prod"):
        add("UnsortedSegment" + kind, x, i32([2, -1, 0, 2]), 4)

    def with_an_empty_segment(x):
        largest = call("UnsortedSegmentMax", tf.cast(x, tf.bfloat16), [0, 0], 2)
        return [tf.cast(largest, tf.float32)]

    register("UnsortedSegmentMax", case(with_an_empty_segment, f32([1, 2])))
    for kind in ("Sum", "Mean", "SqrtN"):
        add("SparseSegment" + kind, x, i32([3, 1, 1]), i32([0, 0, 2]))
        add(f"SparseSegment{kind}WithNumSegments", x, i32([3, 1, 1]), i32([0, 0, 2]), 5)
    add("Bincount DenseBincount", integers(9, low=0), 6, floats(9))
    add("Bincount", integers(9, low=0), 6, floats(0))
    add("DenseBincount", integers(20, low=0), 6, floats(0), binary_output=True)


def products():
    add("MatMul", floats(3, 5), weights(5, 7))
    add("MatMul", floats(5, 3), floats(7, 5), transpose_a=True, transpose_b=True)
    add("BatchMatMul", floats(2, 5, 3), floats(2, 5, 7), adj_x=True)
    add("BatchMatMulV2", floats(2, 1, 3, 5), floats(3, 7, 5), adj_y=True)
    small = integers(2, 3, 3).astype(np.int8) * np.int8(13)
    add("BatchMatMulV3", small, small, Tout=tf.int32)
    add("MatrixDeterminant", floats(2, 3, 3))
    register(
        "Einsum", case(lambda *x: tf.einsum("...j,jkl->...lk", *x), floats(2, 3), floats(3, 4, 5))
    )


def channels_first(name, x, *operands, **attributes):
    """Against the same operator on channels-last data."""

    def build(x):
        moved = {
            key: [value[0], value[-1], *value[1:-1]] if isinstance(value, list) else value
            for key, value in attributes.items()
        }
        layout = "NCHW" if x.shape.rank == 4 else "NCDHW"
        return tf.nest.flatten(call(name, x, *operands, **moved, data_format=layout))[0]

    def reference(x):
        rank = x.shape.rank
        y = call(name, tf.transpose(x, [0, *range(2, rank), 1]), *operands, **attributes)
        return tf.transpose(tf.nest.flatten(y)[0], [0, rank - 1, *range(1, rank - 1)])

    register(name, case(build, x, reference=reference))


def windows():
    image, volume = floats(2, 7, 10, 3), floats(1, 5, 6, 7, 2)
    for padding in ("SAME", "VALID"):
        strided = {"strides": [1, 2, 3, 1], "padding": padding}
        deep = {"strides": [1, 2, 1, 3, 1], "padding": padding}
        dense = {"strides": [1, 1, 1, 1], "padding": padding}
        add("Conv2D Conv", image, weights(2, 3, 3, 5), **strided)
        add("Conv2D", image, floats(3, 2, 3, 5), dilations=[1, 2, 3, 1], **dense)
        add("Conv3D", volume, weights(2, 3, 2, 2, 3), **deep)
        add(
            "DepthwiseConv2dNative",
            image,
            weights(3, 2, 3, 2),
            strides=[1, 2, 2, 1],
            padding=padding,
        )
        add("MaxPool AvgPool", image, ksize=[1, 3, 2, 1], **strided)
        add("MaxPool3D AvgPool3D", volume, ksize=[1, 2, 3, 2, 1], **deep)
        add("MaxPoolV2", image, [1, 3, 2, 1], [1, 2, 1, 1], padding=padding)
        add(
            "MaxPoolWithArgmax",
            image,
            ksize=[1, 3, 2, 1],
            include_batch_in_index=padding == "SAME",
            **strided,
        )
        add("ExtractImagePatches", image, ksizes=[1, 2, 3, 1], rates=[1, 3, 1, 1], **strided)
        add("Dilation2D", image, weights(2, 3, 3), rates=[1, 1, 2, 1], **strided)
        same = padding == "SAME"
        for sizes in ([2, 7, 10, 3], i32([2, 7, 10, 3])):
            back = floats(2, 4, 4, 5) if same else floats(2, 3, 3, 5)
            add("Conv2DBackpropInput", sizes, weights(2, 3, 3, 5), back, **strided)
        back = floats(1, 3, 6, 3, 3) if same else floats(1, 2, 4, 2, 3)
        add("Conv3DBackpropInputV2", [1, 5, 6, 7, 2], weights(2, 3, 2, 2, 3), back, **deep)
        back = floats(2, 4, 5, 6) if same else floats(2, 3, 5, 6)
        add(
            "DepthwiseConv2dNativeBackpropInput",
            [2, 7, 10, 3],
            weights(3, 2, 3, 2),
            back,
            strides=[1, 2, 2, 1],
            padding=padding,
        )
        kernel = weights(3, 2, 3, 4)
        register(
            "dilation", case(lambda x, k=kernel, p=padding: tf.nn.atrous_conv2d(x, k, 2, p), image)
        )
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}
    add("Conv2D", image, weights(2, 3, 3, 5), strides=[1, 2, 1, 1], **explicit)
    add("MaxPool", image, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], **explicit)
    add("Conv2D", floats(1, 4, 5, 6), weights(2, 2, 2, 9), opens=False, **dense)
    first = floats(2, 4, 6, 10)
    channels_first("Conv2D", first, weights(2, 3, 4, 5), **strided)
    channels_first("Conv3D", volume, weights(2, 3, 2, 5, 3), **deep)
    channels_first("DepthwiseConv2dNative", first, weights(2, 3, 4, 1), **dense)
    for name in ("MaxPool", "AvgPool"):
        channels_first(name, first, ksize=[1, 3, 2, 1], **strided)
    for name in ("DepthToSpace", "SpaceToDepth"):
        channels_first(name, first, block_size=2)


def norms():
    image = floats(2, 5, 7, 3)
    statistics = [weights(3), weights(3), weights(3), positive(3).tolist()]
    names = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
    add(names, image, *statistics, keep=1, is_training=False, epsilon=0.1)
    add(names, image, *statistics[:2], [], [], keep=1)
    for training in (False, True):
        channels_first("FusedBatchNormV3", floats(2, 3, 5, 7), *statistics, is_training=training)
    for scaled in (False, True):
        settings = {"variance_epsilon": 0.1, "scale_after_normalization": scaled}
        add(
            "BatchNormWithGlobalNormalization",
            image,
            *statistics[2:],
            *statistics[:2],
            producer=8,
            **settings,
        )
    add("LRN", floats(1, 2, 3, 13))
    add("LRN", floats(1, 2, 3, 13), depth_radius=2, bias=2, alpha=0.3, beta=0.75)


def images():
    image = floats(2, 5, 7, 3)
    for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        add("ResizeBilinear ResizeNearestNeighbor", image, [8, 4], **mode)
        # TensorFlow takes its cubic weights from a table of 1,024 positions, which these sizes hit.
        add("ResizeBicubic", image, [9, 5] if "align_corners" in mode else [8, 4], **mode)
    add("ResizeBilinear", integers(1, 3, 4, 2, low=0).astype(np.uint8), i32([5, 1]))
    add("AdjustContrastv2", image, 1.5)
    crops = f32([[0.1, 0.2, 0.7, 0.9], [0.8, 0.9, 0.1, 0.3], [-0.3, 0.4, 1.2, 1.3], [0, 0, 1, 1]])
    for size in ([3, 5], [1, 4]):
        for method in ("bilinear", "nearest"):
            add(
                "CropAndResize",
                image,
                crops,
                i32([1, 0, 1, 0]),
                size,
                method=method,
                extrapolation_value=7,
            )
    corners = floats(2, 20, 3, 2, low=0, high=0.6)
    every = np.concatenate([corners, corners + floats(2, 20, 3, 2, low=0.2, high=0.6)], -1)
    boxes, scores = every[0, :, 0], positive(20)
    add("NonMaxSuppression", boxes, scores, 9, iou_threshold=0.3)
    add("NonMaxSuppressionV2", boxes, scores, 3, 0.3)
    add("NonMaxSuppressionV3 NonMaxSuppressionV4", boxes, scores, i32(9), 0.3, 0.8)
    add("NonMaxSuppressionV4", boxes, scores, 15, 0.3, 0.8, pad_to_max_output_size=True)
    for sigma in (0.0, 0.5):
        add("NonMaxSuppressionV5", boxes, scores, 15, 0.3, 0.4, sigma)
    add("CombinedNonMaxSuppression", every, positive(2, 20, 3), 4, 15, 0.3, 0.9)
    add(
        "CombinedNonMaxSuppression",
        every[:, :, :1],
        positive(2, 20, 3),
        2,
        9,
        0.3,
        0.9,
        pad_per_class=True,
        clip_boxes=False,
    )


def quantization():
    x = floats(7, 3) * 2
    add("FakeQuantWithMinMaxArgs", x)
    add("FakeQuantWithMinMaxArgs", x, min=-1.1, max=2, num_bits=4, narrow_range=True)
    add("FakeQuantWithMinMaxVars", x, f32(0.3), f32(3))
    add("FakeQuantWithMinMaxVarsPerChannel", x, [-1.0, -2.0, 0.0], [1.5, -0.5, 3.0], num_bits=5)
    add("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", x, 0.0, 0.0, num_bits=4)
    add(
        "QuantizeAndDequantizeV2",
        x,
        0.0,
        2.0,
        range_given=True,
        signed_input=False,
        round_mode="HALF_UP",
    )
    add(
        "QuantizeAndDequantizeV3",
        x,
        [-1.0, -2.0, -3.0],
        [3.0, 2.0, 1.0],
        5,
        axis=1,
        narrow_range=True,
    )
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        for dtype in (tf.quint8, tf.qint8):

            def restore(x, mode=mode, dtype=dtype):
                return call("Dequantize", tf.bitcast(x, dtype), -1.3, 2.0, mode=mode)

            register("Dequantize", case(restore, integers(20, low=0, high=256).astype(np.uint8)))


def cells():
    x, states = floats(4, 2, 3), (floats(2, 5), floats(2, 5))
    layer = [weights(8, 20), weights(5), weights(5), weights(5), weights(20)]
    for options in ({}, {"use_peephole": True, "cell_clip": 0.7}):
        add("LSTMBlockCell", x[0], *states, *layer, **options)
        add("BlockLSTM BlockLSTMV2", 4, x, *states, *layer, **options)
    add("BlockLSTM", 4, x, *states, *layer, forget_bias=0.3, cell_clip=-1)

    def shorter(steps, *inputs):
        results = call("BlockLSTM", steps, *inputs, *layer)
        return results.cs, results.h

    register("BlockLSTM", case(shorter, np.int64(3), x, *states))
    add("GRUBlockCell", x[0], states[0], weights(8, 10), weights(8, 5), weights(10), weights(5))


for family in (arithmetic, signals, movement, indexing, reductions, products):
    family()
for family in (windows, norms, images, quantization, cells):
    family()
