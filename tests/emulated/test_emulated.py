"""Other CPUs, under QEMU: a file compiled on this machine must run on them all."""

import json
import platform
import re
import shutil

import numpy as np
import pytest

from harness import ERROR_BUDGET, ROOT, RUNTIME_BYTES, assert_same_outputs, execute, meson_tests
from small_networks import SMALL_NETWORKS, reference_case, small_network

CROSS_BUILD = ROOT / "build-aarch64"
RUN_AARCH64 = ROOT / "scripts/run-aarch64"
CROSS_PROGRAMS = meson_tests(CROSS_BUILD)

needs_cross_build = pytest.mark.skipif(not CROSS_PROGRAMS, reason="run scripts/cross-build first")
needs_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs an x86-64 build and qemu-x86_64",
)


def check_network(tools, name, backend):
    model = small_network(name)
    inputs, expected = reference_case(model)
    binary = tools.compile(model)
    assert_same_outputs(tools.run(binary, inputs, "--threads", 2), expected, ERROR_BUDGET)
    probe = tools.compile("input %x: f32[2] output %x")
    assert json.loads(tools.aclrun(probe, "--json").stdout)["backend"] == backend


@pytest.mark.parametrize("name", CROSS_PROGRAMS)
def test_program_on_arm(name):
    assert "0 failed" in execute([RUN_AARCH64, *CROSS_PROGRAMS[name]]).stdout


@needs_cross_build
@pytest.mark.parametrize(
    ("cpu", "kernels"), [("cortex-a53", "neon"), ("cortex-a76", "neon_dot"), ("max", "neon_i8mm")]
)
def test_integers_on_arm_are_those_of_this_machine(tools, cpu, kernels):
    model = small_network("mobilenet_v2")
    inputs, _ = reference_case(model)
    samples = tools.path(".npz")
    np.savez(samples, **inputs)
    binary = tools.compile(model, "--precision", "int8", "--calibrate", samples)
    expected = tools.run(binary, inputs)
    tools.aclrun_command = [RUN_AARCH64, "-cpu", cpu, CROSS_BUILD / "tools/aclrun"]
    assert_same_outputs(tools.run(binary, inputs), expected, 0)
    assert f"integer_conv {kernels} " in tools.aclrun(binary, "--profile").stdout


@needs_cross_build
@pytest.mark.parametrize(
    ("cpu", "precision", "variant", "error"),
    [
        ("cortex-a53", "fp16", "f16 weights", 2e-3),
        ("cortex-a76", "fp16", "neon_fp16", 1e-2),
        ("cortex-a76", "bf16", "bf16 weights", 2e-2),
        ("max", "bf16", "neon_bf16", 2e-2),
    ],
)
def test_16_bits_on_arm(tools, cpu, precision, variant, error):
    model = small_network("bert")
    inputs, expected = reference_case(model)
    binary = tools.compile(model, "--precision", precision)
    tools.aclrun_command = [RUN_AARCH64, "-cpu", cpu, CROSS_BUILD / "tools/aclrun"]
    assert_same_outputs(tools.run(binary, inputs), expected, error)
    assert f" {variant} " in tools.aclrun(binary, "--profile").stdout


@needs_cross_build
@pytest.mark.parametrize("cpu", ["cortex-a53", "max"])
@pytest.mark.parametrize("name", SMALL_NETWORKS)
def test_network_on_arm(tools, name, cpu):
    tools.aclrun_command = [RUN_AARCH64, "-cpu", cpu, CROSS_BUILD / "tools/aclrun"]
    check_network(tools, name, "neon")


@needs_cross_build
def test_arm_compiles_a_file_for_this_machine(tools):
    model = small_network("mobilenet_v2")
    inputs, expected = reference_case(model)
    binary = tools.path(".bin")
    execute([RUN_AARCH64, CROSS_BUILD / "tools/aclc", tools.save(model), "-o", binary])
    assert_same_outputs(tools.run(binary, inputs), expected, ERROR_BUDGET)


@needs_cross_build
def test_the_runtime_is_small_on_arm(tools):
    """A cross build makes only the archive, which is linked here as the shared library is."""
    archive, shared = CROSS_BUILD / "scripts/packaging/libaclrun.a", tools.path(".so")
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    execute(["aarch64-linux-gnu-gcc", "-shared", "-s", "-Wl,--gc-sections", *whole, "-o", shared])
    assert shared.stat().st_size < RUNTIME_BYTES["aarch64"]


@needs_cross_build
def test_the_manuals_link_command(tools):
    manual = (ROOT / "docs/arm.md").read_text()
    command = re.search(r"^aarch64-linux-gnu-gcc .*? -o app$", manual, re.M | re.S)[0]
    shutil.copy(ROOT / "examples/digits/classify.c", tools.folder / "app.c")
    for name in ("include", CROSS_BUILD.name):
        (tools.folder / name).symlink_to(ROOT / name)
    execute(["env", "-C", tools.folder, "sh", "-c", command])
    binary = tools.compile(ROOT / "examples/digits/digits.onnx")
    assert execute([RUN_AARCH64, tools.folder / "app", binary]).stdout == "7\n"


@needs_x86
@pytest.mark.parametrize(("cpu", "backend"), [("Haswell", "avx2"), ("qemu64", "generic")])
@pytest.mark.parametrize("name", ["inception_v3", "deepspeech_unrolled", "bert"])
def test_network_on_older_x86(tools, name, cpu, backend):
    tools.aclrun_command = ["qemu-x86_64", "-cpu", cpu, *tools.aclrun_command]
    check_network(tools, name, backend)
