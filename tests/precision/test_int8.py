"""Quantised models stay in integers, and --precision int8 makes them from float ones."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from harness import relative_error
from small_networks import reference_case, small_network

TWO_LAYERS = """
input %x: f32[n,5,7,40]
%first = conv(%x, f32[48,40,3,3] random(1))
%rectified = relu(%first)
%y = conv(%rectified, f32[9,48,1,1] random(2))
output %y
"""


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized_by_onnxruntime(tools, model, inputs, **options):
    path = tools.path(".onnx")
    quantization.quantize_static(
        tools.save(model), path, OneSample(inputs), per_channel=True, **options
    )
    return onnx.load(path)


def dynamically_quantized(tools, model):
    path = tools.path(".onnx")
    quantization.quantize_dynamic(
        tools.save(model), path, weight_type=quantization.QuantType.QUInt8
    )
    return onnx.load(path)


def operators(tools, model, *flags):
    text = tools.aclc(tools.save(model), "--emit", "ir", *flags).stdout
    return [line.split(" = ")[1].split("(")[0] for line in text.splitlines() if " = " in line]


def worst_error(actual, expected):
    return max(relative_error(actual[name], expected[name]) for name in expected)


def image(*shape):
    return np.random.default_rng(3).uniform(-1, 1, shape).astype("f4")


@pytest.mark.parametrize(
    ("name", "form", "activations"),
    [
        ("resnet50", quantization.QuantFormat.QDQ, quantization.QuantType.QInt8),
        ("mobilenet_v2", quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8),
    ],
)
def test_static_graph_stays_in_integers(tools, name, form, activations):
    inputs, exact = reference_case(small_network(name))
    model = quantized_by_onnxruntime(
        tools, small_network(name), inputs, quant_format=form, activation_type=activations
    )
    assert not {"conv", "matmul"} & set(operators(tools, model))
    binary = tools.compile(model)
    outputs = tools.run(binary, inputs)
    # A tie that falls the other way spreads, so the measure is the quantisation's own error.
    spelled_out = tools.run(tools.compile(model, "--passes", "simplify"), inputs, "--interp")
    assert worst_error(outputs, exact) < 1.5 * worst_error(spelled_out, exact)
    assert worst_error(outputs, spelled_out) < worst_error(spelled_out, exact)
    assert worst_error(tools.run(binary, inputs, env={"ACLC_ISA": "generic"}), outputs) == 0


@pytest.mark.parametrize("name", ["bert", "resnet50"])
def test_dynamic_graph_multiplies_integers(tools, name):
    inputs, exact = reference_case(small_network(name))
    model = dynamically_quantized(tools, small_network(name))
    assert not {"conv", "matmul"} & set(operators(tools, model))
    _, expected = reference_case(model)
    assert worst_error(tools.run(tools.compile(model), inputs), expected) < worst_error(
        expected, exact
    )


@pytest.mark.parametrize("name", ["resnet50", "inception_v3"])
def test_calibrated_model_is_close(tools, name):
    model = small_network(name)
    inputs, exact = reference_case(model)
    samples = tools.path(".npz")
    np.savez(samples, **inputs)
    flags = ["--precision", "int8", "--calibrate", samples]
    assert not {"conv", "matmul", "quantize_dynamic"} & set(operators(tools, model, *flags))
    _, theirs = reference_case(quantized_by_onnxruntime(tools, model, inputs))
    ours = tools.run(tools.compile(model, *flags), inputs)
    assert worst_error(ours, exact) < 1.25 * worst_error(theirs, exact)


def error_of_uneven_weights(tools, layer, weights, x, calibrates):
    """The first weight of each column is 127, so that the others round to whole numbers."""
    shape, dims, listed = (",".join(map(str, a)) for a in (x.shape, weights.shape, weights.flat))
    layer = layer.replace("W", f"f32[{dims}] [{listed}]")
    model = f"input %x: f32[{shape}]\n%y = {layer}\noutput %y\n"
    samples = tools.path(".npy")
    np.save(samples, x)
    flags = ["--precision", "int8", *(["--calibrate", samples] if calibrates else [])]
    ours = tools.run(tools.compile(model, *flags), {"x": x})["y"]
    return abs(ours - tools.run(tools.compile(model), {"x": x})["y"]).max()


@pytest.mark.parametrize(
    ("layer", "shape", "order"),
    [
        ("matmul(%x, W)", (3, 8), lambda w: w.T),
        ("conv(%x, W) {groups=2}", (1, 2, 2, 16), lambda w: w[:, :, None, None]),
    ],
)
def test_calibration_corrects_the_bias(tools, layer, shape, order):
    weights = np.c_[np.full(4, 127), np.outer([1, 2, 3, 4], np.full(7, 0.1))]
    x = np.zeros(shape, np.float32) + np.arange(255, 0, -16, np.float32)[: shape[-1]]
    assert error_of_uneven_weights(tools, layer, order(weights), x, True) < 0.1


def test_rounding_keeps_the_sum_of_a_kernel(tools):
    weights = np.full((2, 4, 3, 3), 1 / 3)
    weights[:, 0] = 127
    x = np.ones((1, 4, 4, 4), np.float32)
    assert error_of_uneven_weights(tools, "conv(%x, W)", weights, x, False) < 0.01


@pytest.mark.parametrize("name", ["inception_v3", "bert", "deepspeech_unrolled"])
def test_uncalibrated_model_is_close(tools, name):
    model = small_network(name)
    inputs, exact = reference_case(model)
    assert "quantize_dynamic" in operators(tools, model, "--precision", "int8")
    _, theirs = reference_case(dynamically_quantized(tools, model))
    ours = tools.run(tools.compile(model, "--precision", "int8"), inputs)
    assert worst_error(ours, exact) < 1.25 * worst_error(theirs, exact)


def check_stays_in_integers(tools, model, inputs):
    assert not {"conv_transpose", "matmul", "quantize", "dequantize"} & set(operators(tools, model))
    expected = tools.run(tools.compile(model, "--passes", "simplify"), inputs, "--interp")["y"]
    assert abs(tools.run(tools.compile(model), inputs)["y"].astype(int) - expected).max() <= 1


@pytest.mark.parametrize("shape", [(2, 5, 7, 6), (2, 30, 6)])
def test_unfolded_batch_norm_runs_in_integers(tools, shape):
    model = f"""
    input %x: u8[{",".join(map(str, shape))}]
    %a = dequantize(%x, 0.03, u8[] [100]) {{to=f32}}
    %scale = dequantize(i8[6] [127, -90, 0, 1, 30, -5], 0.01) {{to=f32}}
    %shift = dequantize(i32[6] [0, 900, 2000, -700, 1, 5000], 0.0003) {{to=f32}}
    %variance = add(f32[6] [1, 0.5, 2, 1e12, 1e-4, 3], 0.0)
    %b = batch_norm(%a, %scale, %shift, f32[6] random(1), %variance) {{axis={len(shape) - 1}}}
    %c = relu(%b)
    %y = quantize(%c, 0.02, u8[] [10]) {{to=u8}}
    output %y
    """
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    check_stays_in_integers(tools, model, {"x": x})


@pytest.mark.parametrize(
    ("kernel", "strides"), [("4,4", "2, 2"), ("3,3", "2, 2"), ("5,2", "3, 1"), ("3,2", "1, 1")]
)
def test_transposed_convolution_runs_in_integers(tools, kernel, strides):
    model = """
    input %x: u8[1,5,7,6]
    %a = dequantize(%x, 0.03, u8[] [100]) {to=f32}
    %bytes = quantize(f32[3,6,KERNEL] random(1), 0.01) {to=i8}
    %w = dequantize(%bytes, f32[3] [0.01, 0.02, 0.005], i8[3] [4, 0, -9]) {to=f32}
    %c = conv_transpose(%a, %w, f32[3] [1, -2, 3]) {window={strides=[STRIDES], pads=[1, 1, 0, 1]}}
    %y = quantize(%c, 0.2, u8[] [128]) {to=u8}
    output %y
    """
    model = model.replace("KERNEL", kernel).replace("STRIDES", strides)
    check_stays_in_integers(tools, model, {"x": (image(1, 5, 7, 6) * 127 + 128).astype("u1")})


def test_product_of_two_activations_runs_in_integers(tools):
    model = """
    input %x: u8[2,3,19,24]
    input %k: i8[3,37,24]
    %a = dequantize(%x, 0.03, u8[] [100]) {to=f32}
    %b = dequantize(%k, 0.01, i8[] [-7]) {to=f32}
    %c = matmul(%a, %b) {transpose_weights=true}
    %y = quantize(%c, 0.3, u8[] [128]) {to=u8}
    output %y
    """
    x, k = (image(2, 3, 19, 24) * 127 + 128).astype("u1"), (image(3, 37, 24) * 127).astype("i1")
    check_stays_in_integers(tools, model, {"x": x, "k": k})


def test_result_does_not_depend_on_the_batch(tools):
    binary = tools.compile(TWO_LAYERS, "--precision", "int8")
    x = image(2, 5, 7, 40) * np.float32([1, 1000]).reshape(2, 1, 1, 1)
    together = tools.run(binary, {"x": x})["y"]
    np.testing.assert_array_equal(tools.run(binary, {"x": x[:1]})["y"], together[:1])


def test_named_layer_stays_in_float(tools):
    found = operators(tools, TWO_LAYERS, "--precision", "int8", "--keep-float", "y")
    assert [name for name in found if name.endswith("conv")] == ["integer_conv", "conv"]
    refusal = tools.aclc(tools.save(TWO_LAYERS), "--check", "--keep-float", "z", status=1)
    assert 'no layer "z"' in refusal.stderr


@pytest.mark.parametrize("name", ["first", "second"])
def test_summed_branches_stay_in_float_if_either_is_named(tools, name):
    model = """input %x: f32[4,64]
    %first = matmul(%x, f32[64,8] random(1)) %second = matmul(%x, f32[64,8] random(2))
    %y = add(%first, %second) output %y"""
    found = operators(tools, model, "--precision", "int8", "--keep-float", name)
    assert [operator for operator in found if operator.endswith("matmul")] == ["matmul"]


def lstm_step(n, product):
    return f"""%in{n} = concat(%x{n}, %h{n}) {{axis=1}} %{product} = matmul(%in{n}, %w)
    %zi{n}, %zg{n}, %zf{n}, %zo{n} = split(%{product}) {{axis=1}}
    %i{n} = sigmoid(%zi{n}) %g{n} = tanh(%zg{n}) %f{n} = sigmoid(%zf{n}) %o{n} = sigmoid(%zo{n})
    %old{n} = mul(%f{n}, %c{n}) %new{n} = mul(%i{n}, %g{n}) %c{n + 1} = add(%old{n}, %new{n})
    %t{n} = tanh(%c{n + 1}) %h{n + 1} = mul(%o{n}, %t{n})"""


RECURRENT_FORMS = {
    "unrolled": f"""input %x: f32[2,128] input %h0: f32[1,128] input %c0: f32[1,128]
    %w = f32[256,512] random(1, -0.1, 0.1) %x0, %x1 = split(%x)
    {lstm_step(0, "first")} {lstm_step(1, "named")}
    output %h2""",
    "loop": """input %x: f32[2,1,256] input %h0: f32[1,256]
    %y = loop(2, _, %h0) do (%i, %h) {
      %step = gather(%x, %i) %named = matmul(%step, f32[256,256] random(1, -0.1, 0.1))
      %back = matmul(%h, f32[256,256] random(2, -0.1, 0.1)) %z = add(%named, %back) %next = tanh(%z)
      yield(true, %next)
    }
    output %y""",
    "steps": """input %x: f32[2,1,256] input %h0: f32[1,1,256]
    %r = f32[1,256,256] random(2, -0.1, 0.1)
    %x1, %x2 = split(%x)
    %y1, %h1 = rnn(%x1, %r, _, %h0) {candidate=tanh}
    %named, %y = rnn(%x2, %r, _, %h1) {candidate=tanh}
    output %y""",
}


@pytest.mark.parametrize("form", RECURRENT_FORMS)
def test_recurrent_layer_stays_in_float_if_a_part_is_named(tools, form):
    model = RECURRENT_FORMS[form]
    assert sum(name in ("lstm", "rnn") for name in operators(tools, model)) == 1

    def result(*flags):
        return tools.run(tools.compile(model, *flags))

    exact = result()
    assert worst_error(result("--precision", "w8"), exact) > 1e-4
    assert worst_error(result("--precision", "w8", "--keep-float", "named"), exact) == 0


def test_verify_lists_layers(tools):
    listing = tools.aclc(tools.save(TWO_LAYERS), "--check", "--precision", "int8", "--verify")
    lines = [line.split() for line in listing.stdout.splitlines() if line.endswith("rectified")]
    assert 1e-4 < float(lines[0][0]) < 0.03


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (None, "no files"),
        (image(0, 5, 7, 40), "is empty"),
        (image(1, 5, 7, 41), "[1,5,7,41]"),
        (image(1, 5, 7, 40) * np.float32("nan"), "not finite"),
    ],
)
def test_bad_calibration_data_is_refused(tools, array, cause):
    folder = tools.path(".samples")
    folder.mkdir()
    if array is not None:
        np.save(folder / "first.npy", image(1, 5, 7, 40))
        np.save(folder / "second.npy", array)
    output = tools.path(".bin")
    flags = ["--precision", "int8", "--calibrate", folder, "-o", output]
    message = tools.aclc(tools.save(TWO_LAYERS), *flags, status=1).stderr
    assert cause in message
    assert str(folder if array is None else folder / "second.npy") in message
    assert not output.exists()
