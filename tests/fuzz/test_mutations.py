"""Damaged files, and failed allocations, must give an error or an answer: no crash, hang or leak.

ACLC_FUZZ_ROUNDS=FIRST:END picks the mutations. Findings are kept in the test's folder.
"""

import os

import pytest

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
    assert fuzz("starve", files=[text, *seeds.onnx_models()[::300]]) > 100
