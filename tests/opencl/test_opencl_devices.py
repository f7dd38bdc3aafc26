"""Choosing a device, the cache of programs, tuning files, and what goes wrong with them."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import assert_same_outputs
from opencl.cases import CASES, model
from opencl.drivers import check, environment, host_operators, oclgrind, pocl

# With one work-item to a group there are few candidates.
SMALL_DEVICE = {"max_wgsize": 1}
SOURCE = model({"x": "f32[3,8]"}, "matmul(%x, R[8,4])")


@pytest.fixture
def binary(tools):
    return tools.compile(SOURCE, "--target", "opencl")


@pytest.fixture
def no_driver(tmp_path):
    (tmp_path / "vendors").mkdir()
    return environment(tmp_path / "vendors")


@pytest.mark.parametrize("name", ["conv", "window", "matmul", "lstm"])
def test_with_no_driver_the_cpu_runs_it_and_says_so(tools, no_driver, name):
    binary = tools.compile(CASES[name], "--target", "opencl")
    result = tools.aclrun(binary, "--json", env=no_driver)
    assert "there is no OpenCL device, so the model runs on the CPU" in result.stderr
    assert json.loads(result.stdout)["backend"] != "opencl"
    outputs = tools.run(binary, env=no_driver)
    assert_same_outputs(outputs, tools.run(binary, None, "--interp"), 1e-5)


def test_a_gpu_comes_before_a_cpu(tools, tmp_path, binary):
    vendors = tmp_path / "both"
    vendors.mkdir()
    (vendors / "a.icd").symlink_to(pocl()["OCL_ICD_VENDORS"])
    (vendors / "b.icd").write_text(oclgrind()["OCL_ICD_VENDORS"])
    env = pocl() | environment(vendors)
    devices = json.loads(tools.aclrun("--list-devices", "--json", env=env).stdout)["devices"]
    assert [device["gpu"] for device in devices] == [True, False]
    report = json.loads(tools.aclrun(binary, "--device", "oclGRIND", "--json", env=env).stdout)
    assert report["device"] == devices[0]


@pytest.mark.parametrize("wanted", ["7", "mali"])
def test_a_device_that_does_not_exist(tools, binary, no_driver, wanted):
    for env, known in ((oclgrind(), "0 (Oclgrind"), (no_driver, "none")):
        message = tools.aclrun(binary, "--device", wanted, env=env, status=1).stderr
        assert f'there is no OpenCL device "{wanted}"; this machine has {known}' in message


def test_a_model_for_the_cpu_takes_no_device(tools):
    assert (
        "--target opencl" in tools.aclrun(tools.compile(SOURCE), "--device", "0", status=1).stderr
    )


def test_a_failed_build(tools, binary):
    result = tools.aclrun(binary, env=oclgrind(build_options="-Dfloat4=broken"), status=1)
    assert "OpenCL failed to build a program" in result.stderr


def test_a_workspace_beyond_the_largest_allocation_is_split(tools):
    source = model({"x": "f32[1000]"}, "%a = tanh(%x)", "concat(%a, %x)", "exp(%x)", "sin(%a)")
    steps = check(tools, source, oclgrind(global_mem_size=9000))
    assert host_operators(steps) == []


def test_a_failed_allocation(tools):
    source = model({"q": "f32[40,3]"}, "attention(%q, %q, %q) {scale=1}")
    binary = tools.compile(source, "--target", "opencl")
    result = tools.aclrun(binary, env=oclgrind(global_mem_size=9000), status=1)
    assert "in one piece, but Oclgrind Simulator gives at most 8960" in result.stderr


def test_an_index_out_of_range(tools):
    source = model({"i": "i64[3]"}, "gather(R[5,4], %i)")
    binary = tools.compile(source, "--target", "opencl")
    flags = tools.input_flags({"i": np.array([0, 9, 1])})
    on_device = tools.aclrun(binary, *flags, env=oclgrind(), status=1).stderr
    assert on_device == tools.aclrun(binary, *flags, "--interp", status=1).stderr


def test_the_cache_survives_writers_and_damage(tools, binary, tmp_path):
    cache = tmp_path / "new/cache"
    env = oclgrind() | {"ACLC_CACHE_DIR": str(cache)}
    with ThreadPoolExecutor(3) as pool:
        (expected,) = set(pool.map(lambda _: tools.aclrun(binary, env=env).stdout, range(3)))
    (entry,) = cache.iterdir()
    no_compiler = env | {"OCLGRIND_BUILD_OPTIONS": "-Dfloat4=broken"}
    assert tools.aclrun(binary, env=no_compiler).stdout == expected
    whole = entry.read_bytes()
    for damaged in (whole[:-9], whole[:100] + b"????" + whole[104:]):
        entry.write_bytes(damaged)
        assert tools.aclrun(binary, env=env).stdout == expected
        assert tools.aclrun(binary, env=no_compiler).stdout == expected
    assert tools.aclrun(binary, env=env | {"ACLC_CACHE_DIR": f"{entry}/no"}).stdout == expected


def test_a_prepared_file_needs_no_compiler_and_is_only_read(tools, binary):
    path = tools.path(".prepared")
    expected = tools.aclrun(binary, "--prepare", path, env=oclgrind(**SMALL_DEVICE)).stdout
    written = path.stat().st_ino
    env = oclgrind(**SMALL_DEVICE, build_options="-Dfloat4=broken")
    assert tools.aclrun(binary, "--tune", path, env=env).stdout == expected
    assert path.stat().st_ino == written


def test_another_devices_tuning_is_neither_applied_nor_lost(tools, binary):
    path = tools.path(".tuning")
    tools.aclrun(binary, "--tune", path, env=oclgrind(**SMALL_DEVICE))
    first = path.read_bytes()
    result = tools.aclrun(binary, "--tune", path, env=pocl() | {"POCL_MAX_WORK_GROUP_SIZE": "1"})
    assert "was tuned for another device or driver" in result.stderr
    assert path.read_bytes().startswith(first)
    assert len(path.read_bytes()) > len(first)


def test_a_file_that_is_no_tuning_file_is_left_alone(tools, binary):
    before = binary.read_bytes()
    result = tools.aclrun(binary, "--tune", binary, env=oclgrind(), status=1)
    assert "this is not a tuning file" in result.stderr
    assert binary.read_bytes() == before
