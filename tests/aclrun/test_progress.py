"""Long work shows its progress on a terminal. Each job here is stopped as soon as it does."""

import os
import pty
import re
import subprocess

import numpy as np
import pytest

from harness import find_program

SLOW = """
input %x: f32[1,1000]
%square = mul(%x, f32[1000,1] random(1))
%y = matmul(%square, f32[1000,1000] random(2))
output %y
"""
FILES = 3000


def first_progress(*command):
    """What the command has written to its terminal by the end of its first progress line."""
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        try:
            while b" left" not in shown:
                shown += os.read(screen, 1000)
        except OSError:
            pytest.fail(f"it ended after showing {shown}")
        finally:
            process.kill()
            os.close(screen)
    return shown.decode()


@pytest.fixture
def folder(tools):
    sample = tools.path(".npy")
    np.save(sample, np.ones((1, 1000), np.float32))
    folder = tools.folder / "inputs"
    folder.mkdir()
    for index in range(FILES):
        os.link(sample, folder / f"{index}.npy")
    return folder


def assert_counts(shown, unit):
    assert re.search(rf"\r\033\[K\d+ of {FILES} {unit}, \d+ s left", shown)


def test_bench(tools):
    command = (find_program("aclrun"), tools.compile(SLOW), "--bench", str(FILES))
    assert_counts(first_progress(*command), "runs")


def test_each(tools, folder):
    command = (find_program("aclrun"), tools.compile(SLOW), "--each", folder)
    assert_counts(first_progress(*command), "files")


def test_calibration(tools, folder):
    command = (find_program("aclc"), tools.save(SLOW), "--precision", "int8", "--calibrate", folder)
    assert_counts(first_progress(*command), "samples")


def test_none_away_from_a_terminal(tools):
    inputs = tools.input_flags({"x": np.ones((1, 1000))})
    assert tools.aclrun(tools.compile(SLOW), *inputs, "--bench", 15, "--threads", 1).stderr == ""
