"""Small valid files of each kind, taken from the other tests.

As a program, this writes those of one kind into a folder: seeds.py KIND FOLDER
"""

import io
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, Tools

PADS = "window={pads=[1, 1, 1, 1]}"
# Large enough for the packings that small cases never get, with the flags that bring them about.
PACKED = [
    ("f32[1,12,12,16]", f"conv(%x, f32[16,16,3,3] random(1), f32[16] 1) {{{PADS}}}", []),
    ("f32[1,40,16]", "conv(%x, f32[16,16,7] random(1)) {window={strides=[2]}}", []),
    ("f32[1,5,5,16]", "conv(%x, f32[16,4,3,3] random(1)) {groups=4}", []),
    ("f32[1,5,5,8]", "conv(%x, f32[8,1,3,3] random(1)) {groups=8}", []),
    ("f32[192,256]", "matmul(%x, f32[256,128] random(1))", []),
    ("f32[n,128]", "matmul(%x, f32[128,64] random(1))", ["--precision", "w8"]),
    ("f32[n,128]", "matmul(%x, f32[128,64] random(1))", ["--precision", "fp16"]),
    ("f32[1,5,5,32]", "conv(%x, f32[32,32,3,3] random(1))", ["--precision", "bf16"]),
]


def handmade_packings():
    """Text with packings that the compiler would not choose, on each operator that takes one."""
    padded = f"{PADS}, activation=relu"
    layers = [
        ("f32[n,6]", "matmul(%x, f32[6,5] {w})", "order=[1, 0], groups=1, columns=5"),
        ("f32[9,6]", "matmul(%x, f32[6,3] {w}, f32[3] 1)", "order=[1, 0], groups=1, columns=3"),
        ("f32[2,3,7]", "matmul(%x, f32[2,7,5] {w})", "order=[0, 2, 1], groups=2, columns=5"),
        *[
            (f"f32[1,5,4,{channels}]", f"{op}(%x, f32[{shape}] {{w}}) {{{more}}}", layout)
            for channels, op, shape, more, layout in [
                (3, "conv", "2,3,3,3", padded, "order=[0, 2, 3, 1], groups=1, columns=2"),
                (5, "conv", "17,5,1,1", "", "order=[0, 2, 3, 1], groups=1, columns=17"),
                (6, "conv", "4,3,2,2", "groups=2", "order=[0, 2, 3, 1], groups=2, columns=2"),
                (3, "conv_transpose", "5,3,2,2", "", "order=[0, 2, 3, 1], groups=1, columns=5"),
            ]
        ],
    ]
    extras = ["norms", "storage=i4", "storage=i4, block_depth=3", "storage=i8, block_depth=2"]
    extras += ["storage=f16", "storage=bf16, block_depth=1", "depth_unit=2"]
    extras += ["storage=bf16, depth_unit=2, depth_multiple=32, rounds_input"]
    return [
        f"input %x: {x}\n%y = {y}\noutput %y\n".replace(
            "{w}", f"random(1) packed {{{layout}, panel_width=16, {extra}}}"
        ).encode()
        for x, y, layout in layers
        for extra in extras
    ]


def texts():
    files = sorted((ROOT / "tests/passes").glob("*/*.aclir"))
    sections = r"^## (?:case .*|expect)\n((?:(?!## ).*\n)+)"
    found = (text for path in files for text in re.findall(sections, path.read_text(), re.M))
    return [text.encode() for text in found if "..." not in text]


def compiled(tools, step):
    """model.bin of each packing and of every `step`th text, and the frozen ones."""
    models = [(f"input %x: {x}\n%y = {y}\noutput %y", flags) for x, y, flags in PACKED]
    models += [(text.decode(), []) for text in texts()[::step]]
    files = [tools.compile(text, *flags).read_bytes() for text, flags in models]
    return files + [path.read_bytes() for path in sorted(ROOT.glob("tests/format/files/**/*.bin"))]


def arrays():
    files = []
    for dtype in ("<f4", ">f8", "u1", "?", "<c8"):
        for array in (np.zeros((), dtype), np.zeros((2, 0), dtype), np.ones((2, 3, 4), dtype).T):
            np.save(stream := io.BytesIO(), array)
            files.append(stream.getvalue())
    return files


def onnx_models():
    from tests.onnx.node_cases import numeric_cases

    cases = [case for case in numeric_cases() if len(case.model.graph.node) == 1]
    return [case.with_constants().model.SerializeToString() for case in cases]


def tflite_models():
    pytest.importorskip("ai_edge_litert")
    from tests.tflite.cases import CASES

    return [bytes(case.model) for case in CASES]


def graph_defs():
    from tests.tensorflow.cases import CASES

    return [case.graph_def().SerializeToString() for case in CASES.values()]


def saved_model(folder):
    """Saves one in the folder, and gives its index of variables."""
    from tests.tensorflow.graphs import tf

    module = tf.Module()
    module.terms = [tf.Variable(np.ones((2, 3), np.float32)) for _ in range(3)]
    add = tf.function(lambda x: tf.add_n([x, *module.terms]))
    tf.saved_model.save(module, str(folder), add.get_concrete_function(tf.TensorSpec([2, 3])))
    return [(folder / "variables/variables.index").read_bytes()]


def tunings():
    """Files of up to three empty records, whose checksum is that of no bytes."""
    record = struct.pack("<4Q", 0, 0, 0, 0x2D06800538D394C2)
    return [b"aclc opencl 1\n\0\0" + record * count for count in range(4)]


KINDS = {
    "onnx": lambda tools: onnx_models()[::3],
    "tflite": lambda tools: tflite_models(),
    "graph_def": lambda tools: graph_defs(),
    "variables": lambda tools: saved_model(tools.folder / "saved"),
    "text": lambda tools: texts(),
    "packings": lambda tools: handmade_packings(),
    "model_file": lambda tools: compiled(tools, step=12),
    "npy": lambda tools: arrays(),
    "tuning": lambda tools: tunings(),
}


if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2])
    (folder / kind).mkdir(parents=True, exist_ok=True)
    for index, contents in enumerate(KINDS[kind](Tools(folder))):
        (folder / kind / f"seed{index}").write_bytes(contents)
