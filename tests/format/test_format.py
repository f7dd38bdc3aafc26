"""Files that a release wrote must run, with the same results, in every later one.

Each files/NAME.bin was compiled once from NAME.aclir, and is never rewritten. NAME.npz holds its
inputs and the outputs that it gave then. To freeze a new layout, add its .aclir and run these tests
with ACLC_UPDATE_EXPECTED=1, which also adds new names to names.txt.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from harness import assert_same_outputs, execute, find_program

FOLDER = Path(__file__).parent
SOURCES = sorted(FOLDER.glob("files/*.aclir"))
UPDATING = os.environ.get("ACLC_UPDATE_EXPECTED")


def seeded_inputs(text):
    generator = np.random.default_rng(0)
    inputs = {}
    for name, dtype, dims in re.findall(r"^input %(\w+): (\w+)\[(.*)\]$", text, re.MULTILINE):
        shape = [int(dim) if dim.isdigit() else 3 for dim in dims.split(",")]
        if dtype == "f32":
            inputs[name] = generator.uniform(-1, 1, shape).astype(np.float32)
        else:
            inputs[name] = generator.integers(0, 256, shape).astype(f"{dtype[0]}1")
    return inputs


def freeze(tools, source):
    text = source.read_text()
    inputs = seeded_inputs(text)
    np.savez(tools.folder / "inputs.npz", **inputs)
    flags = "".join(re.findall(r"^# flags: (.*)$", text, re.MULTILINE))
    flags = flags.replace("INPUTS", str(tools.folder / "inputs.npz")).split()
    tools.aclc(source, "-o", source.with_suffix(".bin"), *flags)
    outputs = tools.run(source.with_suffix(".bin"), inputs, "--interp")
    arrays = {f"input {name}": array for name, array in inputs.items()}
    arrays |= {f"output {name}": array for name, array in outputs.items()}
    np.savez_compressed(source.with_suffix(".npz"), **arrays)


def read_arrays(source, kind):
    with np.load(source.with_suffix(".npz")) as archive:
        return {key.split()[1]: archive[key] for key in archive if key.startswith(kind)}


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_a_released_file_gives_its_results(tools, source):
    binary = source.with_suffix(".bin")
    if UPDATING and not binary.exists():
        freeze(tools, source)
    inputs, expected = read_arrays(source, "input"), read_arrays(source, "output")
    assert_same_outputs(tools.run(binary, inputs, "--interp"), expected, 1e-6)
    # A CPU with 16-bit arithmetic rounds the inputs of a file that allows it.
    budget = 1e-2 if source.stem.endswith("16_arithmetic") else 1e-4
    assert_same_outputs(tools.run(binary, inputs), expected, budget)


def names_in(text):
    return {(line.split()[0], name) for line in text.splitlines() for name in line.split()}


def test_released_names_are_still_known():
    current = execute([find_program("stored_names")]).stdout
    assert names_in((FOLDER / "names.txt").read_text()) - names_in(current) == set()
    if UPDATING:
        (FOLDER / "names.txt").write_text(current)
