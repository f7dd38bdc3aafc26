"""Weights in fewer bits under float arithmetic: --precision, and models that come that way."""

import json
import re

import numpy as np
import pytest

from harness import relative_error

NETWORK = """input %x: f32[{batch},6,5,24]
%0 = conv(%x, f32[90,24,3,3] random(1, -0.1, 0.1)) {{activation=relu}}
%1 = reshape(%0, [{batch}, 12, 90])
%gates = matmul(%1, f32[90,1040] random(2, -0.1, 0.1))
%y, %h, %c = lstm(%gates, f32[1,1040,260] random(3, -0.1, 0.1))
  {{batch_major, gate=sigmoid, candidate=tanh, output=tanh}}
output %y"""


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize(
    ("precision", "bytes_each", "error"), [("w8", 1, 1e-2), ("bf16", 2, 5e-3), ("fp16", 2, 1e-3)]
)
def test_precision(tools, precision, bytes_each, error, batch):
    text = NETWORK.format(batch=batch)
    full = tools.compile(text, "--math", "strict")
    narrow = tools.compile(text, "--precision", precision)
    assert narrow.stat().st_size < full.stat().st_size * (bytes_each + 0.1) / 4
    profile = tools.aclrun(narrow, "--profile", "--json").stdout
    assert "interp" not in [step["kernel"] for step in json.loads(profile)["steps"]]
    rounds_input = re.search(r"(amx|avx512|neon)_(bf|fp)16", profile)
    result = tools.run(narrow, None, "--threads", "1")["y"]
    assert 1e-5 < relative_error(result, tools.run(full)["y"]) < error
    interpreted = tools.run(narrow, None, "--interp")["y"]
    assert relative_error(result, interpreted) < (error if rounds_input else 1e-5)
    np.testing.assert_array_equal(result, tools.run(narrow, None, "--threads", "3")["y"])


@pytest.mark.parametrize("magnitude", [1e-20, 1e20])
def test_fp16_holds_weights_outside_its_range(tools, magnitude):
    text = f"""input %x: f32[1,40]
    %y = matmul(%x, f32[40,20] random(1, -{magnitude}, {magnitude})) output %y"""
    narrow = tools.run(tools.compile(text, "--precision", "fp16"))["y"]
    assert relative_error(narrow, tools.run(tools.compile(text))["y"]) < 1e-3


def test_rearranged_quantised_weights_stay_small_and_exact(tools):
    text = """input %x: f32[3,300]
    %w = dequantize(u8[400,300] random(1, 0, 256), f32[400] random(2, 1e-5, 1),
      u8[400] random(3, 0, 256))
      {to=f32}
    %part = slice(%w, [100], [400]) %t = transpose(%part) %y = matmul(%x, %t) output %y"""
    binary = tools.compile(text)
    assert binary.stat().st_size < 100_000
    expected = tools.run(tools.compile(text, "--target", "interp", "--passes", "remove-dead-code"))
    assert relative_error(tools.run(binary)["y"], expected["y"]) < 1e-6
    assert tools.compile(text, "--precision", "fp32").stat().st_size > 360_000


@pytest.mark.parametrize("precision", ["fp16", "bf16", "w8", "int8"])
def test_weights_that_do_not_fit_are_named_and_stay_fp32(tools, precision):
    weights = np.random.default_rng(1).uniform(-1, 1, (40, 20)).astype(np.float32)
    weights[3, 5] = np.inf
    path = tools.path(".npy")
    np.save(path, weights)
    source = tools.save(f"""input %x: f32[6,40]
    %odd = matmul(%x, npy("{path.name}")) output %odd""")
    binary = tools.path(".bin")
    notices = tools.aclc(source, "-o", binary, "--precision", precision).stderr
    assert notices.count("\n") == 1
    assert 'node "odd" (matmul): stays in fp32, since a weight is infinite or NaN' in notices
    np.testing.assert_array_equal(tools.run(binary)["odd"], tools.run(tools.compile(source))["odd"])
    assert not tools.aclc(source, "-o", binary).stderr
    kept = ["--precision", precision, "--keep-float", "odd"]
    assert not tools.aclc(source, "-o", binary, *kept).stderr


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_weight_that_would_round_to_infinity_stays_fp32(tools, precision):
    source = tools.save("input %x: f32[2,1] %y = matmul(%x, f32[1,2] [3.4028e38, 1]) output %y")
    binary = tools.path(".bin")
    assert "too large" in tools.aclc(source, "-o", binary, "--precision", precision).stderr
    assert np.isfinite(tools.run(binary, {"x": np.full((2, 1), 0.5, np.float32)})["y"]).all()


def test_transposed_convolutions_are_narrowed(tools):
    text = """input %x: f32[1,5,4,64]
    %y = conv_transpose(%x, f32[64,64,3,3] random(1, -0.1, 0.1))
      {window={strides=[2,2], dilations=[3,3]}}
    output %y"""
    full, narrow = tools.compile(text), tools.compile(text, "--precision", "fp16")
    assert narrow.stat().st_size < 0.55 * full.stat().st_size
    assert relative_error(tools.run(narrow)["y"], tools.run(full)["y"]) < 1e-3


def test_a_kept_layer_adds_no_error(tools):
    source = tools.save("""input %x: f32[8,64]
    %first = matmul(%x, f32[64,64] random(1, -1, 1)) %a = tanh(%first)
    %second = matmul(%a, f32[64,64] random(2, -1, 1)) %b = tanh(%second)
    %y = matmul(%b, f32[64,8] random(3, -1, 1)) output %y""")
    flags = ["--precision", "bf16", "--verify", "--keep-float", "first"]
    report = tools.aclc(source, "-o", tools.path(".bin"), *flags).stdout
    errors = [float(error) for error in re.findall(r"^ +(\S+e[-+]\d+)  ", report, re.MULTILINE)]
    assert errors[-2] < 1e-5 and 1e-3 < errors[-1] < 5e-2


@pytest.mark.parametrize("precision", ["bf16", "w8", "int8"])
@pytest.mark.parametrize("name", ["product", "shifted", "active"])
def test_a_kept_layer_survives_fusion_and_its_siblings(tools, precision, name):
    text = """input %x: f32[8,64]
    %sibling = matmul(%x, f32[64,32] random(1, -1, 1)) %other = relu(%sibling)
    %product = matmul(%x, f32[64,32] random(2, -1, 1))
    %shifted = add(%product, f32[32] random(3)) %active = relu(%shifted)
    %lowered = softmax(%other) {axis=1} %kept = softmax(%active) {axis=1}
    output %lowered output %kept"""
    expected = tools.run(tools.compile(text))
    found = tools.run(tools.compile(text, "--precision", precision, "--keep-float", name))
    assert relative_error(found["kept"], expected["kept"]) < 1e-5
    assert relative_error(found["lowered"], expected["lowered"]) > 1e-4
