"""Whole models on PoCL, and the ways between the host and the device on Oclgrind."""

import numpy as np
import pytest

from harness import ERROR_BUDGET, assert_same_outputs
from opencl.drivers import TRANSFERS, check, host_operators, oclgrind, pocl, run_on_device
from small_networks import reference_case, small_network


@pytest.mark.parametrize(
    "name", ["inception_v3", "deepspeech_unrolled", "resnet50", "mobilenet_v2", "bert"]
)
def test_network(tools, name):
    inputs, expected = reference_case(small_network(name))
    binary = tools.compile(small_network(name), "--target", "opencl")
    outputs, report = run_on_device(tools, binary, pocl(), inputs)
    assert_same_outputs(outputs, expected, ERROR_BUDGET)
    assert host_operators(report["steps"]) == []
    kernels = [step["kernel"] for step in report["steps"]]
    assert (kernels.count("upload"), kernels.count("download")) == (len(inputs), len(expected))


def test_host_steps_branches_and_loops_between_device_steps(tools):
    source = """
        input %x: f32[rows,40]
        %curved = tanh(%x)
        %best, %where = top_k(%curved, [35]) {axis=1}
        %last, %all = loop(3, _, %best) do (%i, %sum) {
          %next = mul(%sum, %best)
          yield(true, %next, %next)
        }
        %turned = transpose(%last)
        output %turned
        output %all
        output %where
        output %curved
    """
    x = np.random.default_rng(0).uniform(-1, 1, (3, 40)).astype("f4")
    steps = check(tools, source, oclgrind(), {"x": x})
    assert host_operators(steps) == ["top_k", "loop"]


def transfers(steps):
    return [step["kernel"] for step in steps if step["kernel"] in TRANSFERS]


def test_values_stay_on_the_device_through_branches_and_loops(tools):
    source = """
        input %x: f32[rows,40]
        input %flag: bool[]
        %curved = tanh(%x)
        %last = loop(3, _, %curved) do (%i, %sum) {
          %next = add(%sum, %x)
          yield(true, %next)
        }
        %chosen = if(%flag) then {
          %wave = sin(%last)
          yield(%wave)
        } else {
          yield(%curved)
        }
        %y = mul(%chosen, %last)
        output %y
    """
    x = np.random.default_rng(0).uniform(-1, 1, (3, 40)).astype("f4")
    for flag in (True, False):
        steps = check(tools, source, oclgrind(), {"x": x, "flag": np.array(flag)})
        assert transfers(steps) == ["upload", "download"]


def test_the_host_gets_what_a_loop_left_on_the_device(tools):
    source = """
        input %x: f32[40]
        input %count: i64[]
        %curved = tanh(%x)
        %last, %earlier = loop(%count, _, %curved, %x) do (%i, %sum, %before) {
          %next = add(%sum, %before)
          yield(true, %next, %sum)
        }
        %best, %where = top_k(%last, [35]) {axis=0}
        output %best
        output %earlier
    """
    x = np.linspace(-1, 1, 40, dtype="f4")
    for count in (0, 1, 4):
        check(tools, source, oclgrind(), {"x": x, "count": np.array(count)})


def test_state_stays_on_the_device_from_chunk_to_chunk(tools):
    source = """
        input %x: f32[4]
        input %sum: f32[4]
        %next = add(%sum, %x)
        %y = tanh(%next)
        output %y
        output %next
        state "next" -> "sum"
    """
    binary = tools.compile(source, "--target", "opencl")
    x = np.linspace(-1, 1, 20, dtype="f4")
    outputs = tools.run(binary, {"x": x}, "--stream", env=oclgrind())
    assert_same_outputs(outputs, tools.run(binary, {"x": x}, "--stream", "--interp"), 1e-6)
    np.testing.assert_allclose(
        outputs["y"].reshape(5, 4), np.tanh(x.reshape(5, 4).cumsum(0)), atol=1e-6
    )
    _, report = run_on_device(tools, binary, oclgrind(), None, "--bench", "2")
    assert transfers(report["steps"]) == ["upload", "download"]
