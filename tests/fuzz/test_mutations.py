"""Damaged files, and failed allocations, must give an error or an answer: no crash, hang or leak.

ACLC_FUZZ_ROUNDS=FIRST:END picks the mutations. Findings are kept in the test's folder.
"""

import os

import pytest
from onnx import helper

from harness import execute, find_program
from tests.fuzz import seeds

ROUNDS = os.environ.get("ACLC_FUZZ_ROUNDS", "0:500").split(":")


@pytest.fixture
def fuzz(tools, monkeypatch):
    monkeypatch.chdir(tools.folder)

    def run(*words, files):
        names = [f"seed{i}" for i in range(len(files))]
        for name, contents in zip(names, files, strict=True):
            (tools.folder / name).write_bytes(contents)
        command = [find_program("fuzz"), *words, *names]
        return int(execute(command, env={"ACLC_FUZZ_SAVED_MODEL": "saved"}).stdout)

    return run


@pytest.mark.parametrize("kind", seeds.KINDS)
def test_mutations(tools, fuzz, kind):
    accepted = fuzz("mutate", *ROUNDS, files=seeds.KINDS[kind](tools))
    # Some get all the way through, and some are refused.
    assert 0 < accepted < int(ROUNDS[1]) - int(ROUNDS[0])


def test_each_allocation_fails_in_turn(fuzz):
    text = b"""
    input %x: f32[n,6,6,4]
    %a = conv(%x, f32[4,4,3,3] random(1)) {window={pads=[1, 1, 1, 1]}}
    %b = relu(%a)
    %y, %all = loop(2, _, %b) do (%i, %sum) {
      %next = add(%sum, %x)
      yield(true, %next, %next)
    }
    output %y
    output %all"""
    files = [text, *seeds.onnx_models()[::300]]
    assert fuzz("replay", files=files) == len(files)
    assert fuzz("starve", files=files) > 100


def test_each_allocation_fails_while_a_file_is_refused(fuzz):
    node = helper.make_node("Unheard", ["x"], ["y"], name="long" * 5000)
    ports = [[helper.make_tensor_value_info(name, 1, [2])] for name in "xy"]
    files = [
        b"%m = f32[100000]",
        b"input %x: f32[2]\n%y = add(%x, f32[3] 1)\n%z = f32[100000] 1",
        helper.make_model(helper.make_graph([node], "g", *ports)).SerializeToString(),
    ]
    assert fuzz("replay", files=files) == 0
    assert fuzz("starve", files=files) > 10
