"""All of ONNX's numeric node tests on PoCL.

PoCL takes half a second over any program, so many cases go side by side into one model.
"""

from collections import defaultdict
from itertools import islice

import onnx
import onnx.compose
import pytest

from opencl.drivers import pocl
from tests.onnx.batch import Batch
from tests.onnx.node_cases import numeric_cases
from tests.onnx.test_nodes import DISPUTED, RANDOM, REFUSED

SHARDS = 4
CASES_IN_A_MODEL = 100


def bundles():
    by_opsets = defaultdict(list)
    for case in sorted(numeric_cases(), key=lambda case: case.name):
        if not (REFUSED.match(case.name) or RANDOM.match(case.name) or case.name in DISPUTED):
            # Random operators of one model share a stream, so each of these is a model by itself.
            draws = case.name.startswith("test_training_dropout")
            by_opsets[case.name if draws else str(case.model.opset_import)].append(case)
    return [
        cases[start : start + CASES_IN_A_MODEL]
        for cases in by_opsets.values()
        for start in range(0, len(cases), CASES_IN_A_MODEL)
    ]


def side_by_side(cases):
    graph = onnx.GraphProto()
    for index, case in enumerate(cases):
        graph.MergeFrom(onnx.compose.add_prefix_graph(case.model.graph, f"{index}/"))
    return onnx.helper.make_model(graph, opset_imports=cases[0].model.opset_import)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_node_cases(monkeypatch, shard):
    for name, value in (pocl() | {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}).items():
        monkeypatch.setenv(name, value)
    batch = Batch()
    faults, kernels = [], []
    for cases in bundles()[shard::SHARDS]:
        inputs = [array for case in cases for array in case.inputs]
        result = batch.run(side_by_side(cases), inputs, "opencl")
        kernels += [kernel for _, kernel in result.steps]
        outputs = iter(result.outputs)
        for case in cases:
            try:
                case.check(list(islice(outputs, len(case.outputs))))
            except AssertionError as error:
                faults.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    batch.close()
    assert not faults, "\n".join(faults)
    assert sum(kernel.startswith("cl ") for kernel in kernels) > 200
