"""The operators of the com.microsoft domain, against ONNX Runtime, which defines them."""

import numpy as np
import pytest
from onnx import helper

from tests.onnx import models
from tests.onnx.models import MICROSOFT, floats, integers, positive, run_onnxruntime, single

cases = pytest.mark.parametrize


def check(batch, op, operands, **options):
    models.check(batch, op, operands, domain=MICROSOFT, **options)


def quantized(*shape, dtype=np.uint8, channels=()):
    """Values, their scale and their zero point."""
    zero_point = integers(dtype, *channels, below=20) + dtype(110 if dtype == np.uint8 else 0)
    return [integers(dtype, *shape), positive(*channels), zero_point]


OUTPUT = [np.float32(0.11), np.uint8(120)]


@cases(
    ("op", "shapes", "attributes"),
    [
        ("Gelu", [(2, 5)], {}),
        ("FastGelu", [(2, 5), (5,)], {}),
        ("BiasGelu", [(2, 5), (5,)], {}),
        ("QuickGelu", [(2, 5)], {}),
        ("FusedMatMul", [(2, 5, 3), (2, 7, 5)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        (
            "FusedMatMul",
            [(5, 2, 3, 4), (7, 2, 3, 4)],
            {"transBatchA": 1, "transBatchB": 1, "transB": 1},
        ),
        ("FusedGemm", [(2, 5), (5, 3), (3,)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
        ("FusedConv", [(1, 2, 5, 7), (3, 2, 1, 1), (3,), (1, 3, 5, 7)], {"activation": "Relu"}),
        (
            "FusedConv",
            [(1, 2, 5, 7), (3, 2, 3, 3)],
            {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        ),
        (
            "FusedConv",
            [(1, 2, 5, 7), (3, 2, 3, 3)],
            {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]},
        ),
        (
            "SkipLayerNormalization",
            [(2, 3, 5), (2, 3, 5), (5,), (5,), (5,)],
            {"outputs": ["y", "", "", "sum"]},
        ),
        ("SkipSimplifiedLayerNormalization", [(2, 3, 5), (2, 3, 5), (5,), (5,)], {"epsilon": 0.1}),
    ],
)
def test_fused(batch, op, shapes, attributes):
    check(batch, op, [floats(*shape) for shape in shapes], **attributes)


def test_simplified_layer_norm(batch):
    models.check(batch, "SimplifiedLayerNormalization", [floats(2, 3, 5), floats(5)], epsilon=0.1)


def test_embedding_with_layer_norm(batch):
    tokens = [integers(np.int32, 2, 5, below=limit) for limit in (11, 2)]
    tables = [floats(rows, 6) for rows in (11, 9, 2)]
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    check(
        batch, "EmbedLayerNormalization", [*tokens, *tables, floats(6), floats(6), mask], outputs=3
    )


PADDINGS = {
    "none": None,
    "lengths": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 0, 1]),
    "keys": np.int32([[1, 1, 1, 1, 1], [1, 0, 1, 1, 0]]),
    "pairs": np.tile(np.int32([[1, 0, 1, 1, 0]]), (2, 5, 1)) | np.eye(5, dtype=np.int32),
}


@cases("padding", PADDINGS)
def test_attention_masks(batch, padding):
    operands = [
        floats(2, 5, 6),
        floats(6, 20),
        floats(20),
        PADDINGS[padding],
        None,
        floats(1, 2, 5, 5),
    ]
    check(batch, "Attention", operands, num_heads=2, qkv_hidden_sizes=[6, 6, 8])


@cases("steps", [1, 3])
def test_attention_with_a_past(batch, steps):
    operands = [floats(2, steps, 6), floats(6, 18), floats(18), None, floats(2, 2, 2, 4, 3)]
    check(batch, "Attention", operands, outputs=2, num_heads=2, unidirectional=1, scale=0.3)


@cases("padding", ["none", "lengths", "keys"])
def test_multi_head_attention(batch, padding):
    operands = [floats(2, 3, 6), floats(2, 5, 6), floats(2, 5, 8), floats(20), PADDINGS[padding]]
    check(batch, "MultiHeadAttention", [*operands, floats(2, 2, 3, 5)], num_heads=2)


def test_multi_head_attention_with_caches(batch):
    new, cache = [floats(2, 3, 8) for _ in range(3)], [floats(2, 2, 5, 4) for _ in range(2)]
    operands = [*new, floats(24), None, None, *cache]
    check(batch, "MultiHeadAttention", operands, outputs=3, num_heads=2, unidirectional=1)
    check(batch, "MultiHeadAttention", [new[0], *cache, floats(24)], num_heads=2)


def test_multi_head_attention_with_packed_operands(batch):
    packed = floats(2, 5, 2, 3, 4)
    parts = [packed[:, :, :, i].reshape(2, 5, 8) for i in range(3)]
    apart = single("MultiHeadAttention", parts, domain=MICROSOFT, num_heads=2)
    expected = run_onnxruntime(apart, parts[:1])
    check(batch, "MultiHeadAttention", [packed], expected=expected, num_heads=2)
    check(
        batch, "MultiHeadAttention", [parts[0], packed[:, :, :, 1:]], expected=expected, num_heads=2
    )


@cases("interleaved", [0, 1])
@cases("shape", [(2, 3, 12), (2, 2, 3, 6)])
def test_rotary_embedding(batch, interleaved, shape):
    for positions in (np.int64([2]), integers(np.int64, 2, 3, below=9)):
        operands = [floats(*shape), positions, floats(9, 3), floats(9, 3)]
        check(batch, "RotaryEmbedding", operands, interleaved=interleaved)


@cases(
    ("op", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", {"channels_last": 0}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [2, 3], "channels_last": 1}),
    ],
)
def test_quantized_unary(batch, op, attributes):
    check(
        batch, op, [*quantized(2, 3, 5, 7), np.float32(0.02), np.uint8(120)], steps=1, **attributes
    )


@cases("opset", [11, 13])
def test_quantized_softmax(batch, opset):
    operands = [*quantized(2, 3, 5), np.float32(1 / 256), np.uint8(0)]
    model = single("QLinearSoftmax", operands, domain=MICROSOFT, axis=1)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    models.assert_agrees(batch, model, operands[:1], steps=1)


@cases("op", ["QLinearAdd", "QLinearMul"])
def test_quantized_binary(batch, op):
    check(batch, op, [*quantized(2, 3, 5), *quantized(3, 1), *OUTPUT], steps=1)


def test_quantized_concat_and_where(batch):
    operands = [np.asarray(OUTPUT[0]), OUTPUT[1], *quantized(2, 3), *quantized(2, 5)]
    check(batch, "QLinearConcat", operands, steps=1, axis=1)
    check(
        batch, "QLinearWhere", [floats(2, 3) > 0, *quantized(2, 3), *quantized(3), *OUTPUT], steps=1
    )


def test_quantized_convolutions(batch):
    weights = quantized(4, 3, 3, 2, dtype=np.int8, channels=(4,))
    weights[0] //= 2  # ONNX Runtime saturates pairs of products on some CPUs
    weights[2][:] = 0
    rest = [*weights, *OUTPUT, integers(np.int32, 4, below=5000)]
    models.check(batch, "QLinearConv", [*quantized(2, 3, 5, 7), *rest], steps=1, pads=[1, 1, 1, 1])
    check(batch, "QLinearConv", [*quantized(2, 5, 7, 3), *rest], steps=1, channels_last=1)


def test_quantized_matrix_products(batch):
    a, b = quantized(3, 7), quantized(7, 5, channels=(5,))
    bias = integers(np.int32, 5, below=5000)
    check(batch, "QGemm", [*a, b[0].T, *b[1:], bias, *OUTPUT], steps=1, transB=1, alpha=0.5)
    check(batch, "QGemm", [*a, *b, bias])
    check(batch, "DynamicQuantizeMatMul", [floats(2, 3, 7), *b, floats(5)])
    check(batch, "MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], a[2], b[2], floats(5)])
    models.check(batch, "MatMulInteger", [a[0], b[0], a[2], b[2]])


def test_quantized_attention(batch):
    x, weights = quantized(2, 5, 6), quantized(6, 18)
    operands = [
        x[0],
        weights[0],
        floats(18),
        x[1] / 8,
        weights[1],
        PADDINGS["keys"],
        x[2],
        weights[2],
    ]
    check(batch, "QAttention", operands, num_heads=2)


@cases("bits", [2, 4, 8])
@cases("with_zero_points", [False, True])
def test_matrix_product_with_few_bits(batch, bits, with_zero_points):
    zero_points = integers(np.uint8, 5, -(-3 * bits // 8)) if with_zero_points else None
    operands = [floats(2, 3, 40), integers(np.uint8, 5, 3, 2 * bits), positive(5, 3), zero_points]
    check(batch, "MatMulNBits", [*operands, None, floats(5)], K=40, N=5, bits=bits, block_size=16)


def test_few_bits_in_shuffled_blocks(batch):
    """With g_idx, ONNX Runtime honours zero points only as floats, so it is given those."""
    operands = [floats(3, 64), integers(np.uint8, 5, 4, 8), positive(5, 4)]
    groups, packed = integers(np.int32, 64, below=4), integers(np.uint8, 5, 2)
    unpacked = np.stack([packed & 15, packed >> 4], -1).reshape(5, 4).astype(np.float32)
    sizes = {"K": 64, "N": 5, "bits": 4, "block_size": 16}
    check(batch, "MatMulNBits", [*operands, None, groups], **sizes)
    plain = single("MatMulNBits", [*operands, unpacked, groups], domain=MICROSOFT, **sizes)
    expected = run_onnxruntime(plain, operands[:1])
    for zero_points in (packed, unpacked):
        check(batch, "MatMulNBits", [*operands, zero_points, groups], expected=expected, **sizes)


@cases("cells", [5, 130])
@cases("by_gate", [False, True])
def test_quantized_lstm_is_the_float_lstm_on_a_rounded_input(batch, by_gate, cells):
    channels = (2, 4 * cells) if by_gate else (2,)
    x, bias = floats(4, 3, 7), floats(2, 8 * cells)
    stored = [
        quantized(2, rows, 4 * cells, dtype=np.int8, channels=channels) for rows in (7, cells)
    ]
    # Sums over many cells would saturate the gates, and magnify rounding from step to step.
    stored[1][1][...] /= np.sqrt(cells)
    real = [
        ((codes - zero.reshape(2, 1, -1).astype(np.float32)) * scale.reshape(2, 1, -1)).swapaxes(
            1, 2
        )
        for codes, scale, zero in stored
    ]
    options = {"outputs": 3, "direction": "bidirectional", "hidden_size": cells}
    codes, scale, zero = run_onnxruntime(single("DynamicQuantizeLinear", [x], outputs=3), [x])
    rounded = (codes.astype(np.float32) - zero) * scale
    expected = run_onnxruntime(single("LSTM", [rounded, *real, bias], **options), [rounded])
    operands = [x, stored[0][0], stored[1][0], bias, *[None] * 4, *stored[0][1:], *stored[1][1:]]
    check(batch, "DynamicQuantizeLSTM", operands, expected=expected, **options)
