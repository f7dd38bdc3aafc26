"""Every kernel against the interpreter: on Oclgrind as planned for a GPU, and on PoCL."""

import re

import numpy as np
import pytest

from harness import assert_same_outputs
from opencl.cases import CASES, GRU, LSTM, model
from opencl.drivers import check, host_operators, oclgrind, pocl, run_on_device

AS_WRITTEN = ("--passes", "fuse-elementwise")
WINOGRAD = model(
    {"x": "f32[1,3,7,16]"},
    "conv(%x, R[18,16,3,3], R[18], R[18]) {window={pads=[1,1,1,0]}, activation=relu}",
    "conv(%x, R[16,16,1,7]) {window={pads=[0,3,0,3]}}",
)


@pytest.mark.parametrize("name", [name for name in CASES if name != "quantize"])
def test_on_oclgrind(tools, name):
    assert host_operators(check(tools, CASES[name], oclgrind(), flags=AS_WRITTEN)) == []


@pytest.mark.parametrize("name", ["window", "lstm", "quantize"])
def test_on_pocl(tools, name):
    assert host_operators(check(tools, CASES[name], pocl(), flags=AS_WRITTEN)) == []


@pytest.mark.parametrize("name", ["matmul", "lines", "gru"])
def test_a_device_with_low_limits(tools, name):
    check(tools, CASES[name], oclgrind(max_wgsize=24, local_mem_size=4096), flags=AS_WRITTEN)


@pytest.mark.parametrize("precision", ["w8", "int8", "fp16", "bf16"])
def test_narrow_weights(tools, precision):
    source = model(
        {"x": "f32[1,4,4,12]", "gates": "f32[3,2,120]"},
        "conv(%x, R[40,6,3,3], R[40]) {groups=2}",
        "matmul(%x, R[21,12]) {transpose_weights}",
        f"2 gru(%gates, R[2,60,20]) {{{GRU}, direction=both}}",
        f"3 lstm(%gates, R[2,60,8], _, _, _, _, _, _, R[2,8,20]) "
        f"{{{LSTM}, direction=both, coupling=forget_from_input}}",
    )
    assert host_operators(check(tools, source, oclgrind(), flags=["--precision", precision])) == []


def test_long_sums_of_like_terms(tools):
    source = model(
        {"x": "f32[2,256,256,4]"},
        "reduce(%x, [1, 2]) {reduction=mean}",
        "average_pool(%x) {kernel=[256, 256]}",
        "%flat = reshape(%x, [2, -1])",
        "softmax(%flat) {axis=1}",
        "normalize(%flat) {axes=[1], rms}",
        "matmul(%flat, %flat) {transpose_weights}",
    )
    x = np.full((2, 256, 256, 4), 0.7, "f4")
    x[:, 0, 0] = 1
    x[1, 9, 9, 3] = -np.inf
    assert host_operators(check(tools, source, pocl(), {"x": x}, AS_WRITTEN, 3e-5)) == []


def test_calibration_is_refused(tools):
    source = tools.save(model({"x": "f32[2,8]"}, "matmul(%x, R[8,4])"))
    samples = tools.path(".npz")
    np.savez(samples, x=np.ones((2, 8), "f4"))
    flags = ["--target", "opencl", "--precision", "int8", "--calibrate", samples]
    result = tools.aclc(source, "-o", tools.path(".bin"), *flags, status=1)
    assert "calibration needs --target cpu" in result.stderr


def test_weights_of_four_bits_in_blocks(tools):
    source = model(
        {"x": "f32[3,64]", "gates": "f32[3,1,128]"},
        "%w = dequantize(i4[64,20] random(1, -8, 8), R[2,20]) {to=f32, axis=0, block_size=32}",
        "matmul(%x, %w)",
        "%r = dequantize(i4[1,128,32] random(2, -8, 8), R[1,128,2]) "
        "{to=f32, axis=2, block_size=16}",
        f"3 lstm(%gates, %r) {{{LSTM}}}",
    )
    assert host_operators(check(tools, source, oclgrind())) == []


def test_few_rows_read_their_weights_into_registers(tools):
    source = model({"x": "f32[15,300]"}, "matmul(%x, R[300,62])")
    _, product, _ = check(tools, source, oclgrind())
    assert re.match(r"tile (\d+)x\d+x\d+ by \1x", product["detail"])


def test_winograd_keeps_an_infinity_to_its_windows(tools):
    x = np.random.default_rng(1).uniform(-1, 1, (1, 3, 7, 16)).astype("f4")
    x[0, 2, 3, 5] = np.inf
    steps = check(tools, WINOGRAD, oclgrind() | {"ACLC_OPENCL_PREFER": "winograd"}, {"x": x})
    assert sum("winograd" in step["detail"] for step in steps) == 2


def test_winograd_gives_way_where_channels_cancel(tools):
    source = model(
        {"x": "f32[2,6,6,16]"},
        "%w = R[16,16,3,3]",
        "%mean = reduce(%w, [1]) {reduction=mean, keep_dims}",
        "%differences = sub(%w, %mean)",
        "conv(%x, %differences)",
    )
    generator = np.random.default_rng(1)
    x = generator.normal(size=(2, 6, 6, 16)).astype("f4")
    x[1] += generator.choice([-200, 200], (6, 6, 1))
    env = oclgrind() | {"ACLC_OPENCL_PREFER": "winograd"}
    steps = check(tools, source, env, {"x": x}, tolerance=5e-5)
    assert any("winograd" in step["detail"] for step in steps)


def test_winograd_holds_its_weights_once(tools):
    layers = [
        f"%x{i + 1} = conv(%x{i}, R[16,16,3,3]) {{window={{pads=[1,1,1,1]}}}}" for i in range(12)
    ]
    binary = tools.compile(
        model({"x0": "f32[1,2,2,16]"}, *layers, "tanh(%x12)"), "--target", "opencl"
    )
    _, report = run_on_device(
        tools, binary, oclgrind(data_races=0) | {"ACLC_OPENCL_PREFER": "winograd"}
    )
    assert sum("winograd 4x4" in step["detail"] for step in report["steps"]) == 12
    weights, points_of_one_layer = 12 * 16 * 16 * 9 * 4, 36 * 16 * (16 + 2) * 4
    assert report["device_memory_bytes"] <= weights + points_of_one_layer + 1024


def test_strict_math_rules_out_winograd(tools):
    env = oclgrind() | {"ACLC_OPENCL_PREFER": "winograd"}
    steps = check(tools, WINOGRAD, env, flags=["--math", "strict"])
    assert not any("winograd" in step["detail"] for step in steps)


def test_the_tuner_finds_no_tile_that_disagrees(tools):
    source = model({"x": "f32[1,4,5,12]"}, "conv(%x, R[10,12,2,2], R[10]) {activation=relu}")
    binary = tools.compile(source, "--target", "opencl")
    outputs, _ = run_on_device(tools, binary, oclgrind(), None, "--tune", tools.path(".tuning"))
    assert_same_outputs(outputs, tools.run(binary, None, "--interp"), 1e-5)
