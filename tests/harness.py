"""Drives the built tools. Tests get a Tools from the `tools` fixture."""

import itertools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ACLC_BUILD", ROOT / "build")).resolve()
CORPUS = ROOT.parent / "shared" / "corpus"
ERROR_BUDGET = 1e-4
RUNTIME_BYTES = {"x86_64": 2_000_000, "aarch64": 1_000_000}  # libaclrun stays under, stripped


def relative_error(actual, expected):
    """Relative L2 error, the measure of the error budget."""
    assert np.shape(actual) == np.shape(expected)
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def assert_same_outputs(actual, expected, tolerance):
    """Compares outputs by name. Integers, infinities and NaNs must be exactly the same."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        inexact = np.isfinite(wanted) & (wanted.dtype.kind == "f")
        np.testing.assert_array_equal(got[~inexact], wanted[~inexact], name)
        assert relative_error(got[inexact], wanted[inexact]) <= tolerance, name


def find_program(name, build=BUILD):
    """A program that meson built, in whichever folder."""
    found = [path for path in build.glob(f"t*/**/{name}") if path.is_file()]
    assert found, f"{name} is not built in {build}"
    return found[0]


def assert_operator_table(frontend, table):
    """docs/operators.md has this table for the frontend. ACLC_UPDATE_EXPECTED=1 puts it there."""
    page = ROOT / "docs" / "operators.md"
    place = re.compile(f"(?<=<!-- {frontend} operators -->\n).*?(?=<!-- end -->)", re.DOTALL)
    if os.environ.get("ACLC_UPDATE_EXPECTED"):
        page.write_text(place.sub(table, page.read_text()))
    assert place.search(page.read_text()).group() == table


def meson_tests(build):
    """The commands of a build's C test programs, by name."""
    listing = build / "meson-info/intro-tests.json"
    tests = json.loads(listing.read_text()) if listing.exists() else []
    return {test["name"]: test["cmd"] for test in tests}


def execute(command, status=0, env=None, stdin=None):
    """Runs a command, and asserts its exit status; None allows the tools' own 0, 1 and 2."""
    sanitizers = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "halt_on_error=1:exitcode=99"}
    result = subprocess.run(
        [str(word) for word in command],
        env=sanitizers | os.environ | (env or {}),
        input=stdin or "",
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
    )
    allowed = (0, 1, 2) if status is None else (status,)
    assert result.returncode in allowed, (
        f"exit status {result.returncode}\n{result.stdout[-3000:]}{result.stderr}"
    )
    return result


class Tools:
    """aclc and aclrun, with their files in one test's folder."""

    def __init__(self, folder):
        self.folder = folder
        self.aclrun_command = [BUILD / "tools/aclrun"]
        self._serial = itertools.count()

    def path(self, suffix):
        """A new file name."""
        return self.folder / f"file{next(self._serial)}{suffix}"

    def aclc(self, *arguments, **options):
        return execute([find_program("aclc"), *arguments], **options)

    def aclrun(self, *arguments, **options):
        return execute([*self.aclrun_command, *arguments], **options)

    def save(self, model):
        """The path of a model given as a path, text IR or an ONNX ModelProto."""
        if isinstance(model, Path):
            return model
        is_text = isinstance(model, str)
        path = self.path(".aclir" if is_text else ".onnx")
        path.write_bytes(model.encode() if is_text else model.SerializeToString())
        return path

    def compile(self, model, *flags):
        """Compiles anything that `save` takes, and returns the path of the model.bin."""
        binary = self.path(".bin")
        self.aclc(self.save(model), "-o", binary, *flags)
        return binary

    def input_flags(self, inputs):
        """The -i flags for a dictionary of arrays."""
        flags = []
        for name, array in inputs.items():
            path = self.path(".npy")
            np.save(path, array)
            flags += ["-i", f"{name}={path}"]
        return flags

    def run(self, binary, inputs=None, *flags, **options):
        """Runs a model.bin on arrays by name (seeded random ones if None); gives them by name."""
        outputs = self.path(".npz")
        self.aclrun(binary, *self.input_flags(inputs or {}), "-o", outputs, *flags, **options)
        with np.load(outputs) as archive:
            return dict(archive)
