"""Measures for a model whose output rounding decides, so that no two runtimes agree on it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench import Array, Arrays
from bench.engines import Compiled
from bench.trained import Stage

FRAME, HOP = 1024, 256
QUIETEST = 1e-3  # of the loudest bin


def distance(actual: Array, expected: Array) -> float:
    """Relative L2 error."""
    if actual.shape != expected.shape:
        return float("nan")
    wanted = expected.astype(np.float64)
    return float(np.linalg.norm(actual.astype(np.float64) - wanted) / np.linalg.norm(wanted))


def spectral_distance(actual: Array, expected: Array) -> float:
    """The root mean square difference of two sounds' spectrograms, in decibels."""
    sounds = np.stack([actual.ravel(), expected.ravel()]).astype(np.float64)
    frames = np.lib.stride_tricks.sliding_window_view(sounds, FRAME, axis=1)[:, ::HOP]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(FRAME)))
    levels = 20 * np.log10(np.maximum(magnitudes, QUIETEST * magnitudes[1].max()))
    return float(np.sqrt(np.mean((levels[0] - levels[1]) ** 2)))


def run_unoptimised(path: Path, inputs: Arrays, inner: list[str]) -> Arrays:
    """ONNX Runtime's outputs, and the inner tensors named."""
    model = onnx.load(path)
    known = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(inner) - known)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def stage_errors(
    build: Path, path: Path, stages: tuple[Stage, ...], tensors: Arrays
) -> Iterator[float]:
    """Runs each stage by itself, from another runtime's `tensors`, and compares with those."""
    for stage in stages:
        flags = [f"--input={name}" for name in stage.given]
        flags += [f"--output={name}" for name in stage.compared]
        with tempfile.TemporaryDirectory() as scratch:
            inputs, outputs = Path(scratch) / "in.npz", Path(scratch) / "out.npz"
            compiled = Compiled(build, path, Path(scratch), flags)
            names = [port["name"] for port in compiled.aclrun("--info")["inputs"]]
            np.savez(inputs, allow_pickle=False, **{name: tensors[name] for name in names})
            compiled.aclrun("-i", inputs, "-o", outputs)
            with np.load(outputs) as ours:
                yield float(np.max([distance(ours[name], tensors[name]) for name in ours]))
