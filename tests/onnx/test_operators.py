"""What ONNX's own tests leave out: older opsets, rarer options, and shapes that are not square."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.onnx.batch import Refused
from tests.onnx.models import assert_agrees, check, floats, integers, parse, single

cases = pytest.mark.parametrize


@cases("op", ["Softmax", "LogSoftmax", "Hardmax"])
@cases("opset", [9, 11, 13])
@cases("attributes", [{}, {"axis": 0}, {"axis": 2}])
def test_softmax_axis_changes_meaning_at_opset_13(batch, op, opset, attributes):
    check(batch, op, [floats(2, 3, 5, 7)], opset=opset, **attributes)


@cases(
    ("op", "opset", "attributes"),
    [
        ("Clip", 9, {"min": -0.5}),
        ("Pad", 9, {"pads": [0, 0, 1, 2, 0, 0, 3, -1], "value": 2.5}),
        ("Pad", 9, {"pads": [0, 0, 1, 2, 0, 0, 3, 1], "mode": "reflect"}),
        ("Slice", 9, {"starts": [1, -4], "ends": [99, -1], "axes": [3, 2]}),
        ("Split", 11, {"axis": 2, "split": [1, 4], "outputs": 2}),
        ("ReduceSum", 11, {"axes": [0, -1], "keepdims": 0}),
        ("ReduceLogSumExp", 13, {"axes": [1, 3]}),
        ("Unsqueeze", 11, {"axes": [0, -1]}),
        ("TopK", 9, {"k": 2, "axis": 2, "outputs": 2}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("Dropout", 9, {"ratio": 0.3}),
        ("MaxPool", 12, {"kernel_shape": [2, 3], "strides": [2, 2], "outputs": 2}),
        ("MaxPool", 12, {"kernel_shape": [2, 3], "storage_order": 1, "outputs": 2}),
        ("LpPool", 18, {"kernel_shape": [2, 3], "strides": [2, 3], "ceil_mode": 1, "p": 3}),
        ("GlobalLpPool", 18, {"p": 3}),
        ("LRN", 13, {"size": 3, "alpha": 0.5}),
        ("LRN", 13, {"size": 19, "alpha": 0.5}),
    ],
)
def test_attributes(batch, op, opset, attributes):
    check(batch, op, [floats(2, 3, 5, 7)], opset=opset, **attributes)


@cases("mode", ["nearest", "linear"])
@cases("scales", [(2, 3), (0.6, 0.75), (1.7, 0.4)])
def test_resize_of_opset_10(batch, mode, scales):
    check(batch, "Resize", [floats(1, 2, 5, 7), np.float32([1, 1, *scales])], opset=10, mode=mode)


@cases(
    "attributes",
    [
        {"group": 2, "strides": [2, 3], "pads": [1, 0, 0, 2], "output_padding": [1, 2]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "output_shape": [10, 13]},
        {"group": 4, "dilations": [2, 1]},
    ],
)
def test_transposed_convolution(batch, attributes):
    bias = floats(3 * attributes.get("group", 1))
    check(batch, "ConvTranspose", [floats(2, 4, 5, 7), floats(4, 3, 3, 2), bias], **attributes)


@cases(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@cases("direction", ["forward", "reverse", "bidirectional"])
@cases("variant", ["plain", "clip", "special", "activations"])
def test_recurrent_layers(batch, op, gates, direction, variant):
    count = 2 if direction == "bidirectional" else 1
    weights = [floats(count, gates * 5, size) / 2 for size in (7, 5)]
    operands = [floats(4, 3, 7), *weights, floats(count, 2 * gates * 5), np.int32([4, 1, 3])]
    operands += [floats(count, 3, 5)] + [floats(count, 3, 5), floats(count, 15)] * (op == "LSTM")
    names = {
        "LSTM": [["HardSigmoid", "Softsign", "Tanh"], ["Sigmoid", "LeakyRelu", "Softsign"]],
        "GRU": [["HardSigmoid", "Softsign"], ["Sigmoid", "LeakyRelu"]],
        "RNN": [["Softsign"], ["Relu"]],
    }[op]
    attributes = {
        "plain": {},
        "clip": {"clip": 0.7},
        "special": {"LSTM": {"input_forget": 1}, "GRU": {"linear_before_reset": 1}}.get(op, {}),
        "activations": {
            "activations": [name for each in names[:count] for name in each],
            "activation_alpha": [0.3, 0.1],
            "activation_beta": [0.4, 0.4],
        },
    }[variant]
    outputs = 3 if op == "LSTM" else 2
    check(batch, op, operands, outputs=outputs, direction=direction, hidden_size=5, **attributes)


@cases(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 7), (2, 3, 4, 7)]),
        ("b i j, j k, k l -> l b", [(2, 3, 5), (5, 7), (7, 4)]),
        ("...ij,...jk", [(2, 1, 3, 5), (4, 5, 7)]),
        ("i...j->j...", [(2, 3, 5, 7)]),
        ("iji,jj->i", [(3, 5, 3), (5, 5)]),
        ("iii", [(3, 3, 3)]),
        ("Ba,aC", [(2, 3), (3, 5)]),
        ("ij,jk->ik", [(2, 1), (3, 5)]),
        (",i->i", [(), (3,)]),
        ("abc,cd,bd->da", [(2, 3, 5), (5, 7), (3, 7)]),
    ],
)
def test_einsum(batch, equation, shapes):
    operands = [np.asarray(floats(*shape)) for shape in shapes]
    check(
        batch, "Einsum", operands, [np.asarray(np.einsum(equation, *operands))], equation=equation
    )


@cases("equation", ["ij,jk->ik", "ijk->i", "ij->ii", "ij->k", "i.j", "......", "ij->i,j", "ij-"])
def test_bad_einsum(batch, equation):
    with pytest.raises(Refused, match="is not valid for its operands"):
        batch.run(single("Einsum", [floats(2, 3)], equation=equation))


def as_pairs(spectrum):
    return np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)


@cases("length", [1, 2, 7, 16, 30, 401])
def test_fourier_transforms_of_any_length(batch, length):
    x = floats(2, 21, 3, 2)
    signal = x[..., 0] + 1j * x[..., 1].astype(np.float64)
    size = np.int64(length)
    check(batch, "DFT", [x, size], [as_pairs(np.fft.fft(signal, length, 1))])
    check(batch, "DFT", [x, size], [as_pairs(np.fft.ifft(signal, length, 1))], inverse=1)
    check(
        batch,
        "DFT",
        [x[..., :1], size],
        [as_pairs(np.fft.rfft(signal.real, length, 1))],
        onesided=1,
    )
    real = np.fft.irfft(signal, length, 1)[..., None].astype(np.float32)
    check(batch, "DFT", [x, size], [real], inverse=1, onesided=1)


@cases(("frame", "step"), [(20, 5), (64, 48), (2048, 500)])
@cases("onesided", [0, 1])
def test_short_time_fourier_transform(batch, frame, step, onesided):
    x, window = floats(2, 3 * frame + 7), floats(frame)
    frames = np.lib.stride_tricks.sliding_window_view(x, frame, 1)[:, ::step] * np.float64(window)
    expected = as_pairs((np.fft.rfft if onesided else np.fft.fft)(frames))
    for signal in (x, x[..., None]):
        check(batch, "STFT", [signal, np.int64(step), window], [expected], onesided=onesided)


@cases("frame", [20, 2048])
def test_negative_real_bins_have_a_phase_of_plus_pi(batch, frame):
    x = floats(1, 20 * frame)
    model = single("STFT", [x, np.int64(frame), np.ones(frame, np.float32)])
    bins = batch.run(model, [x]).outputs[0][0, :, [0, -1]]
    np.testing.assert_array_equal(bins[..., 1] > 0, bins[..., 0] < 0)


@cases("mode", ["linear", "nearest", "cubic"])
@cases("padding", ["zeros", "border", "reflection"])
@cases("align", [0, 1])
def test_grid_sample_outside_the_image(batch, mode, padding, align):
    operands = [floats(2, 3, 5, 7), floats(2, 4, 6, 2)]
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
    check(batch, "GridSample", operands, opset=20, **attributes)


def test_regions(batch):
    x = floats(2, 3, 11, 13)
    boxes = np.float32([[1, 2, 17, 9], [-5, 3.3, 40, 30], [4, 4, 4, 4]])
    images = np.int64([1, 0, 1])
    sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for opset in (10, 16):
        check(batch, "RoiAlign", [x, boxes, images], opset=opset, **sizes)
    rois = np.column_stack([images, boxes]).astype(np.float32)
    check(batch, "MaxRoiPool", [x, rois], pooled_shape=[2, 3], spatial_scale=0.5)
    with pytest.raises(Refused, match="index 2 is"):
        batch.run(single("RoiAlign", [x, boxes, images + 1], **sizes), [x])


def test_suppression_of_many_boxes(batch):
    operands = [
        floats(2, 200, 4),
        floats(2, 3, 200),
        np.int64([20]),
        np.float32([0.3]),
        np.float32([0.1]),
    ]
    check(batch, "NonMaxSuppression", operands)


def test_determinants(batch):
    x = floats(4, 5, 5)
    x[0, 0, 0], x[1, 2] = 0, 0
    check(batch, "Det", [x], [np.linalg.det(x)])


def test_deformable_convolution(batch):
    operands = [
        floats(2, 4, 5, 7),
        floats(6, 2, 2, 3),
        floats(2, 24, 3, 5),
        floats(6),
        floats(2, 12, 3, 5),
    ]
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2]}
    check(batch, "DeformConv", operands, opset=19, pads=[1, 0, 0, 2], **attributes)


@cases(
    ("name", "elements", "size"),
    [("q1_0", 128, 18), ("q2_0", 64, 18), ("q4_0", 32, 18), ("q4_1", 32, 20), ("q5_0", 32, 22),
     ("q5_1", 32, 24), ("q8_0", 32, 34), ("q8_1", 32, 36), ("q2_k", 256, 84), ("q3_k", 256, 110),
     ("q4_k", 256, 144), ("q5_k", 256, 176), ("q6_k", 256, 210), ("q8_k", 256, 292),
     ("tq1_0", 256, 54), ("tq2_0", 256, 66), ("iq4_nl", 32, 18), ("iq4_xs", 256, 136),
     ("mxfp4", 32, 17), ("nvfp4", 64, 36)],
)  # fmt: skip
def test_block_formats(batch, name, elements, size):
    x = integers(np.uint8, 400 * size)
    shape = [200, 2 * elements]
    model = single("DequantizePacked", [x], opset=29, format=f"gguf:{name}", shape=shape)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, {"x0": x})
    np.testing.assert_array_equal(batch.run(model, [x]).outputs[0], expected)


@cases("dtype", [onnx.TensorProto.FLOAT6E2M3, onnx.TensorProto.FLOAT6E3M2])
def test_six_bit_floats(batch, dtype):
    x = np.r_[np.arange(-32, 32, 1 / 32), np.inf, -1e9, 0.1].astype(np.float32)
    narrow = x.astype(onnx.helper.tensor_dtype_to_np_dtype(dtype))
    (result,) = batch.run(single("Cast", [x], opset=29, to=dtype), [x]).outputs
    np.testing.assert_array_equal(result.view(np.uint8), narrow.view(np.uint8))
    typed = onnx.TensorProto(data_type=dtype, dims=x.shape, int32_data=narrow.view(np.uint8))
    for stored in (onnx.numpy_helper.from_array(narrow), typed):
        model = parse("(float s) => (float[] y) { y = DequantizeLinear(w, s) }", opset=29)
        stored.name = "w"
        model.graph.initializer.append(stored)
        assert_agrees(batch, model, [np.float32(3)], [3 * narrow.astype(np.float32)])


def test_random_distributions(batch):
    model = parse("""(float[40000] p) => (float[] u, float[] v, float[] n, float[] b, int32[] m) {
        u = RandomUniformLike<low = 2.0, high = 4.0>(p)
        v = RandomUniformLike<low = 2.0, high = 4.0>(p)
        n = RandomNormal<shape = [200, 200], mean = 1.0, scale = 3.0>()
        b = Bernoulli(p)
        logits = Constant<value = float[1, 3] {0, -100, 1.0986123}>()
        m = Multinomial<sample_size = 40000>(logits)
    }""")
    uniform, other, normal, hits, classes = batch.run(model, [np.full(40000, 0.3, "f")]).outputs
    assert 2 <= uniform.min() < 2.01 < 3.99 < uniform.max() <= 4
    assert abs(np.corrcoef(uniform, other)[0, 1]) < 0.02
    assert (normal.mean(), normal.std()) == pytest.approx((1, 3), abs=0.05)
    assert np.mean(np.abs(normal - 1) < 3) == pytest.approx(0.683, abs=0.01)
    assert hits.mean() == pytest.approx(0.3, abs=0.01)
    assert np.bincount(classes[0]) / 40000 == pytest.approx([0.25, 0, 0.75], abs=0.01)


def test_dropout_in_training_mode(batch):
    x = floats(200, 200)
    model = single("Dropout", [x, np.float32(0.75), np.True_], outputs=2)
    result, mask = batch.run(model, [x]).outputs
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_array_equal(result, np.where(mask, 4 * x, 0))


def test_seeded_dropout(batch):
    """The first mask is that of ONNX's reference implementation, and the next is another."""
    model = parse("""(float[2000] x) => (float[] a, float[] b) <float r = {0.5}, bool t = {1}> {
        a = Dropout<seed = 77>(x, r, t)
        b = Dropout<seed = 77>(a, r, t)
    }""")
    first, second = batch.run(model, [np.ones(2000, "f")]).outputs
    np.testing.assert_array_equal(first != 0, np.random.RandomState(77).rand(2000) >= 0.5)
    assert np.mean(second != 0) == pytest.approx(0.25, abs=0.03)
