"""Shows how the time and memory of compiling, and of a first run, grow with a model's size."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench import ROOT, Array, BenchError
from bench.networks.builder import make_model

WIDTH = 16


class Graph:
    """An ONNX graph on one input, `x`. Unlike the scoreboard's builder, it evaluates nothing."""

    def __init__(self, *shape: int) -> None:
        port = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        self.graph = onnx.GraphProto(name="scaling", input=[port])
        self.random = np.random.default_rng(0)

    def constant(self, array: Array) -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.uniform(-0.1, 0.1, shape).astype(np.float32))

    def results(self, op: str, count: int, *operands: str, **attributes: Any) -> list[str]:
        names = [f"v{len(self.graph.node)}_{index}" for index in range(count)]
        self.graph.node.append(helper.make_node(op, operands, names, **attributes))
        return names

    def add(self, op: str, *operands: str, **attributes: Any) -> str:
        return self.results(op, 1, *operands, **attributes)[0]

    def finish(self, output: str) -> onnx.ModelProto:
        self.graph.output.append(helper.make_empty_tensor_value_info(output))
        return make_model(self.graph)


def residual_chain(nodes: int) -> onnx.ModelProto:
    net, x = Graph(1, WIDTH, 4, 4), "x"
    for _ in range(nodes // 3):
        x = net.add("Relu", net.add("Add", x, net.add("Conv", x, net.weights(WIDTH, WIDTH, 1, 1))))
    return net.finish(x)


def skip_connections(nodes: int) -> onnx.ModelProto:
    """Half of all tensors are live at once."""
    net, layers = Graph(4, WIDTH), ["x"]
    for _ in range(nodes // 3):
        layers.append(net.add("Softmax", layers[-1]))
    x = layers.pop()
    for skipped in reversed(layers):
        x = net.add("Softmax", net.add("Add", x, skipped))
    return net.finish(x)


def siblings(nodes: int) -> onnx.ModelProto:
    net = Graph(4, WIDTH)
    heads = [net.add("MatMul", "x", net.weights(WIDTH, 2)) for _ in range(nodes // 2)]
    return net.finish(net.add("Concat", *(net.add("Softmax", head) for head in heads), axis=1))


def unrolled_lstm(steps: int) -> onnx.ModelProto:
    net = Graph(steps, WIDTH)
    matrix, bias = net.weights(2 * WIDTH, 4 * WIDTH), net.weights(4 * WIDTH)
    h, c, states = net.weights(1, WIDTH), net.weights(1, WIDTH), []
    for row in net.results("Split", steps, "x", axis=0):
        gates = net.add("Add", net.add("MatMul", net.add("Concat", row, h, axis=1), matrix), bias)
        admit, candidate, forget, emit = net.results("Split", 4, gates, axis=1)
        added = net.add("Mul", net.add("Sigmoid", admit), net.add("Tanh", candidate))
        c = net.add("Add", net.add("Mul", c, net.add("Sigmoid", forget)), added)
        h = net.add("Mul", net.add("Tanh", c), net.add("Sigmoid", emit))
        states.append(h)
    return net.finish(net.add("Concat", *states, axis=0))


NODES = (10_000, 100_000)
FAMILIES: list[tuple[Callable[[int], onnx.ModelProto], tuple[int, int]]] = [
    (residual_chain, NODES),
    (skip_connections, NODES),
    (siblings, NODES),
    (unrolled_lstm, (160, 1600)),
]


def cost(*command: str | Path) -> str:
    """A command's processor time and peak memory."""
    timed = ["/usr/bin/time", "--format", "%U %S %M", *command]
    result = subprocess.run(timed, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BenchError(result.stderr)
    user, system, kibibytes = map(float, result.stderr.splitlines()[-1].split())
    return f"{user + system:.2f} s, {kibibytes / 1024:.0f} MiB"


def main() -> None:
    tools = Path(os.environ.get("ACLC_BUILD", ROOT / "build")) / "tools"
    print("| graph | size | compile | load, bind and run |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "model.onnx"), Path(folder, "model.bin")
        for make, sizes in FAMILIES:
            for size in sizes:
                onnx.save(make(size), source)
                compiling = cost(tools / "aclc", source, "-o", binary)
                running = cost(tools / "aclrun", binary, "--threads", "1")
                name = make.__name__.replace("_", " ")
                print(f"| {name} | {size:,} | {compiling} | {running} |", flush=True)


if __name__ == "__main__":
    main()
