"""Runs the cases in tests/passes/<pass>/*.aclir, whose format docs/testing.md describes.

With ACLC_UPDATE_EXPECTED=1, each expected dump is rewritten instead of compared.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness import assert_same_outputs

FOLDER = Path(__file__).parent
CASE = re.compile(
    r"^## case (?P<name>.*)\n(?P<source>(?s:.*?))"
    r"^## (?P<kind>expect|unchanged)\n(?P<expected>(?:(?!## case).+\n)*)",
    re.MULTILINE,
)
INPUT = re.compile(r"^input %(\S+): (\w+)\[([^]]*)\]$", re.MULTILINE)
OPEN_SIZES = [(2, 5, 7, 3, 11), (3, 11, 2, 7, 5)]


@dataclass
class Case:
    path: Path
    name: str
    source: str
    expected: str | None  # None if the passes must change nothing

    def setting(self, key, default):
        found = re.search(rf"^# {key}: (.*)$", self.source, re.MULTILINE)
        return found[1] if found else default

    @property
    def passes(self):
        return self.setting("passes", self.path.parent.name)

    def inputs(self, run):
        """Seeded inputs. Open dimensions are primes by name; booleans alternate between runs."""
        generator = np.random.default_rng(run)
        pinned = re.findall(r"(\w+)=(\d+)", self.setting("dims", ""))
        sizes = {name: int(size) for name, size in pinned}

        def size_of(dim):
            if dim.isdigit():
                return int(dim)
            return sizes.setdefault(dim, OPEN_SIZES[run][len(sizes) % len(OPEN_SIZES[run])])

        arrays = {}
        for name, dtype, dims in INPUT.findall(self.source):
            dims = dims.replace("*", "2,3,5").split(",") if dims else []
            shape = [size_of(dim.strip()) for dim in dims]
            if dtype == "bool":
                values = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 2 == run
            elif dtype[0] == "f":
                values = generator.uniform(-4, 4, shape).astype("float" + dtype[1:])
            else:
                kind = "int" if dtype[0] == "i" else "uint"
                values = generator.integers(0, 3, shape).astype(kind + dtype[1:]) * run
            arrays[name] = np.asarray(values)
        return arrays


def read_cases():
    for path in sorted(FOLDER.glob("*/*.aclir")):
        text = path.read_text()
        matches = list(CASE.finditer(text))
        assert len(matches) == text.count("## case") > 0, f"{path}: a case has no expectation"
        for match in matches:
            expected = match["expected"] if match["kind"] == "expect" else None
            case = Case(path, match["name"], match["source"], expected)
            yield pytest.param(case, id=f"{path.parent.name}/{path.stem}: {case.name}")


def dump(tools, model, passes):
    """The IR after the passes, without origins or the elements of long constants."""
    text = tools.aclc(model, "--passes", passes, "--emit", "ir", "-o", "-").stdout
    text = re.sub(r" from\(.*\)$", "", text, flags=re.MULTILINE)
    return re.sub(r"(?<=\]) \[(?:[^],]+,\s+){6,}[^]]+\]", " ...", text)


def rewrite_expected(case, actual):
    def replace(match):
        if match["name"] != case.name:
            return match[0]
        return match[0].removesuffix(match["expected"]) + actual

    case.path.write_text(CASE.sub(replace, case.path.read_text()))


@pytest.mark.parametrize("case", list(read_cases()))
def test_case(tools, case):
    model = tools.save(case.source)
    before, after = dump(tools, model, ""), dump(tools, model, case.passes)
    if case.expected is None:
        assert after == before
    elif os.environ.get("ACLC_UPDATE_EXPECTED"):
        assert after != before
        rewrite_expected(case, after)
    else:
        assert after == case.expected

    reference = tools.compile(model, "--target", "interp", "--passes", "")
    rewritten = tools.compile(model, "--target", "interp", "--passes", case.passes)
    compiled = tools.compile(model)
    for run in range(len(OPEN_SIZES)):
        inputs = case.inputs(run)
        expected = tools.run(reference, inputs)
        assert_same_outputs(tools.run(rewritten, inputs), expected, 1e-5)
        assert_same_outputs(tools.run(compiled, inputs), expected, 1e-4)
