"""Times single operators beside ONNX Runtime on one thread, and lists the worst ratios.

Both are called from Python, so each time includes a call's overhead. See docs/benchmarks.md.
"""

import argparse
import re
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any

import aclc
import numpy as np
import onnxruntime

from bench.operators import Case, Graph, all_cases

SECONDS_PER_ROUND = 0.001
ROUNDS = 3
FEWEST_RUNS = 2


def shortest_us(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < FEWEST_RUNS or sum(times) < SECONDS_PER_ROUND:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def agree(ours: Any, theirs: Any) -> bool:
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    if theirs.dtype.kind != "f":
        return bool(np.array_equal(ours, theirs))
    tolerance = 2e-3 if theirs.dtype == np.float16 else 1e-4
    return bool(np.allclose(ours, theirs, rtol=0, atol=tolerance * float(np.abs(theirs).max())))


def measure(case: Case, graph: Graph) -> tuple[float, float, bool]:
    """Our time, the peer's, and whether the outputs agree."""
    case(graph)
    model = graph.model().SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    compiled = aclc.compile(model, threads=1)
    runs = lambda: compiled.run_in_order(graph.inputs), lambda: peer.run(None, graph.inputs)
    right = all(map(agree, runs[0](), runs[1]()))
    ours, theirs = np.min([list(map(shortest_us, runs)) for _ in range(ROUNDS)], axis=0)
    return ours, theirs, right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--seed", type=int, default=0, help="draws other shapes")
    parser.add_argument("--worst", type=int, default=30, help="how many cases to list")
    arguments = parser.parse_args()
    rows = []
    for name, case in all_cases():
        for large in (False, True) if re.search(arguments.filter, name) else ():
            graph = Graph(zlib.crc32(name.encode()) + arguments.seed, large)
            ours, theirs, right = measure(case, graph)
            shape = "x".join(map(str, next(iter(graph.inputs.values())).shape))
            rows.append((not right, ours / theirs, ours, theirs, f"{name} [{shape}]"))
    print(f"{'ratio':>7} {'aclc us':>9} {'peer us':>9}")
    for wrong, ratio, ours, theirs, title in sorted(rows, reverse=True)[: arguments.worst]:
        print(f"{ratio:7.2f} {ours:9.1f} {theirs:9.1f}  {title}{'  DIFFERS' if wrong else ''}")
    print(f"{sum(row[1] > 1 for row in rows)} of {len(rows)} cases are slower than the peer")
    return int(any(row[0] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
