"""ONNX's own tests of single operators."""

import re
from pathlib import Path

import onnx
import pytest

from tests.onnx.batch import Refused
from tests.onnx.node_cases import Case, numeric_cases, stored_cases

# docs/operators.md gives the reasons.
REFUSED = re.compile(r"test_(adagrad|adam|(nesterov_)?momentum|ai_onnx_ml|gradient)")
RANDOM = re.compile("test_bernoulli")
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_dft_inverse",
    "test_dft_inverse_opset19",
}
DEBIAN_DATA = Path("/usr/share/libonnx-testdata/data")

# The IR operators whose f32 forms the interpreter must never have to run in these cases.
WITH_KERNELS = {
    "add", "attention", "average_pool", "conv", "conv_transpose", "fusion", "gru", "lstm", "matmul",
    "max_pool", "mul", "normalize", "relu", "rnn", "sigmoid", "softmax", "tanh", "transpose",
}  # fmt: skip


def fault_of(batch, case, target):
    """What is wrong with a case's outcome, or None."""
    try:
        outputs = batch.run(case.model, case.inputs, target).outputs
        assert not REFUSED.match(case.name), "was not refused"
        if RANDOM.match(case.name) or case.name in DISPUTED:
            types = [(output.dtype, output.shape) for output in case.outputs]
            assert [(output.dtype, output.shape) for output in outputs] == types
        else:
            case.check(outputs)
    except Refused as error:
        return None if REFUSED.match(case.name) and "is not supported" in str(error) else str(error)
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return None


def assert_all_pass(batch, cases, target="cpu"):
    faults = [f"{case.name}: {fault}" for case in cases if (fault := fault_of(batch, case, target))]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("target", ["interp", "cpu"])
def test_as_given(batch, target):
    assert len(numeric_cases()) > 1000
    assert_all_pass(batch, numeric_cases(), target)


def test_with_constant_weights(batch):
    assert_all_pass(batch, map(Case.with_constants, numeric_cases()))


def test_with_open_dimensions(batch):
    # Expanded functions in f16 round at every node, wherever a fusion does not spare them that.
    cases = [case for case in numeric_cases() if not case.name.endswith("fp16_expanded")]
    assert_all_pass(batch, [case.with_constants().with_open_dimensions() for case in cases])


def test_kernels_run(batch):
    ran, interpreted = set(), []
    for case in numeric_cases():
        arrays = [*case.inputs[:1], *case.outputs]
        plain = all(array.dtype == "float32" and array.size for array in arrays)
        if not plain or "_expanded" in case.name or REFUSED.match(case.name):
            continue
        if case.name == "test_flexattention_score_mod":  # its mask is one number for all keys
            continue
        case = case.with_constants()
        for op, kernel in batch.run(case.model, case.inputs).steps:
            ran.add(op)
            if op in WITH_KERNELS and kernel == "interp":
                interpreted.append(f"{case.name}: {op}")
    assert not interpreted, "\n".join(interpreted)
    assert ran >= WITH_KERNELS


@pytest.mark.parametrize("suite", ["pytorch-converted", "pytorch-operator", "simple"])
def test_old_opsets(batch, suite):
    cases = list(stored_cases(DEBIAN_DATA / suite))
    if not cases:
        pytest.skip("libonnx-testdata is not installed")
    assert_all_pass(batch, cases)


def test_one_run_finds_every_problem(batch):
    """Behind an unknown operator, each operator still reports an unknown attribute, and no more."""
    for case in numeric_cases():
        if len(case.model.graph.node) != 1 or not case.inputs or REFUSED.match(case.name):
            continue
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        node = model.graph.node[0]
        node.attribute.append(onnx.helper.make_attribute("surprise", 1))
        hidden = [name and f"{name}_hidden" for name in node.input]
        unknown = onnx.helper.make_node("Unknown", node.input, sorted(set(hidden)))
        node.input[:] = hidden
        model.graph.node.append(unknown)
        with pytest.raises(Refused) as refusal:
            batch.run(model)
        causes = [line.split("): ")[-1] for line in str(refusal.value).splitlines()]
        expected = ["operator Unknown is not supported", 'attribute "surprise" is not supported']
        assert causes == expected, case.name
