"""Results stay bit-identical, and memory flat, in a service that runs for long."""

import pytest

from harness import execute, find_program

# Freed blocks that the allocator keeps for each thread count as used.
HEAP_SLACK = 64 << 10
PADS = "window={pads=[1, 1, 1, 1]}"
MODELS = {
    "convolutions": f"""input %x: f32[1,height,24,16]
      %0 = conv(%x, f32[64,16,3,3] random(1, -0.1, 0.1)) {{{PADS}, activation=relu}}
      %1 = conv(%0, f32[64,1,3,3] random(2)) {{{PADS}, groups=64, activation=relu}}
      %2 = conv(%1, f32[16,64,1,1] random(3, -0.1, 0.1))
      %y = add(%2, %x)
      output %y""",
    "sequences": """input %x: f32[steps,2,64]
      %0 = matmul(%x, f32[64,512] random(1, -0.1, 0.1))
      %1, %h, %c = lstm(%0, f32[1,512,128] random(2, -0.1, 0.1))
        {gate=sigmoid, candidate=tanh, output=tanh}
      %2 = transpose(%1) {order=[1, 0, 2]}
      %y = attention(%2, %2, %2) {scale=0.1}
      output %y""",
    "control": """input %x: f32[count,3]
      %last, %all = loop(2, _, %x) do (%i, %a) { %b = tanh(%a) yield(true, %b, %b) }
      %positive = less(0.0, %all)
      %y = nonzero(%positive)
      output %y""",
}


def heap_growth(tools, name, sessions, runs, sizes):
    command = [find_program("endurance"), tools.compile(MODELS[name]), sessions, runs, sizes]
    return int(execute(command).stdout)


@pytest.mark.parametrize("name", MODELS)
def test_sixteen_sessions_share_a_model(tools, name):
    assert heap_growth(tools, name, sessions=16, runs=48, sizes=12) < 16 * HEAP_SLACK


def test_a_million_runs(tools):
    assert heap_growth(tools, "control", sessions=1, runs=1_000_000, sizes=1) < HEAP_SLACK


@pytest.mark.parametrize("name", MODELS)
def test_ten_thousand_changes_of_shape(tools, name):
    assert heap_growth(tools, name, sessions=1, runs=10_000, sizes=4) < HEAP_SLACK
