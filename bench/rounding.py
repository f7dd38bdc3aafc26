"""Judges the outputs of quantised models.

One sum that rounds the other way changes others in the next layer, so two right runs of a deep
network differ by about its quantisation noise. The budget is therefore measured: it is a multiple
of how far a reference with exact sums moves when only its roundings change.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import Arrays
from bench.peers import load_litert

NOISE_MULTIPLE = 2
NUDGES = 3
STEPS_IN_RANGE = 255
QUANTIZERS = {
    "QuantizeLinear",
    "DynamicQuantizeLinear",
    "DynamicQuantizeLSTM",
    "QLinearConv",
    "QLinearMatMul",
}


def is_quantized(path: Path) -> bool:
    if path.suffix == ".onnx":
        import onnx

        nodes = onnx.load(path, load_external_data=False).graph.node
        return any(node.op_type in QUANTIZERS for node in nodes)
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        tensors = Interpreter(model_path=str(path)).get_tensor_details()
        return any(len(tensor["quantization_parameters"]["scales"]) for tensor in tensors)
    return False


def nudged(inputs: Arrays, seed: int) -> Arrays:
    """Moves a tenth of the floats and bytes by one step of eight bits."""
    random = np.random.default_rng(seed)
    moved = dict(inputs)
    for name, array in inputs.items():
        signs = random.choice([-1, 0, 1], array.shape, p=[0.05, 0.9, 0.05])
        if array.dtype.kind == "f" and array.size:
            moved[name] = (array + signs * np.ptp(array) / STEPS_IN_RANGE).astype(array.dtype)
        elif array.dtype in (np.int8, np.uint8):
            limits = np.iinfo(array.dtype.name)
            moved[name] = np.clip(array + signs, limits.min, limits.max).astype(array.dtype)
    return moved


def onnx_runs(path: Path, cases: list[Arrays]) -> Iterator[Arrays]:
    import onnxruntime

    levels = onnxruntime.GraphOptimizationLevel
    # Fusing operators changes their roundings too, even where the inputs are tokens.
    for level, given in ((levels.ORT_DISABLE_ALL, cases), (levels.ORT_ENABLE_ALL, cases[:1])):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.add_session_config_entry("session.x64quantprecision", "1")  # or AVX2 saturates
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        for inputs in given:
            yield dict(zip(names, session.run(names, inputs), strict=True))


def reference_runs(path: Path, inputs: Arrays) -> list[Arrays]:
    """The reference's outputs, and then those that it gives with other roundings."""
    cases = [inputs, *(nudged(inputs, seed) for seed in range(NUDGES))]
    if path.suffix == ".onnx":
        return list(onnx_runs(path, cases))
    return [load_litert(str(path), case, 1)[1]() for case in cases]
